// Selecting things, with the mouse or the keyboard.
const timeline = new Timeline($('timeline'), buildLanes(), data.spans, {
  picked: item => select(item),
  moved: (from, to) => { $('range').textContent = `${seconds(Math.max(from, 0))} to ${seconds(to)}`; },
  hovered: (item, event) => {
    const tip = $('tooltip');
    tip.hidden = !item;
    if (!item) return;
    tip.textContent = item.tip;
    tip.style.left = Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 24)) + 'px';
    tip.style.top = Math.max(0, Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 8)) + 'px';
  },
});

// select describes an item, or nothing, and marks it with others that belong to it.
function select(item, others = []) {
  const panel = $('selection'), txn = item?.txn;
  panel.hidden = !item;
  if (item) {
    const [title, body] = detailsOf(item);
    $('selection-title').textContent = title;
    $('selection-body').replaceChildren(...body);
    $('selection-body').scrollTop = 0;
    panel.querySelector('.chosen')?.scrollIntoView({ block: 'nearest' });
  }
  // The panel covers the foot of the window, so the page must scroll that much further.
  document.documentElement.style.setProperty('--panel', panel.offsetHeight + 'px');
  if ($('txns')) $('txns').value = txn ? data.txns.indexOf(txn) : '';
  timeline.marked = new Set(txn ? [txn, ...txn.ops, ...txn.events] : [item, ...others]);
  timeline.draw();
  if (item) scrollToItem(item);
}

// scrollToItem shows as much of the timeline above the panel as fits, and the item for certain.
function scrollToItem(item) {
  const MARGIN = 24, room = innerHeight - $('selection').offsetHeight;
  const y = $('timeline').getBoundingClientRect().top + item.y;
  if (y >= MARGIN && y + item.height <= room - MARGIN) return;
  const sectionTop = $('timeline').parentElement.getBoundingClientRect().top;
  scrollBy(0, Math.max(sectionTop, y + item.height + MARGIN - room));
}

// frame moves the timeline to some items.
function frame(items) {
  const from = items.reduce((t, item) => Math.min(t, item.start), Infinity);
  const to = items.reduce((t, item) => Math.max(t, item.end), -Infinity);
  const pad = Math.max((to - from) * 0.15, 0.005);
  timeline.show(from - pad, to + pad);
}

function reveal(item, others = []) {
  frame(item.txn ? [item.txn, ...item.txn.events] : [item]);
  select(item, others);
}

const pinsOf = table => [...table?.rows ?? []].map(row => data.ops[row.dataset.op]);

// showEvidence frames the proof, without the final look if that is far off.
function showEvidence() {
  const pins = timeline.pins.filter(Boolean), early = pins.filter(op => !op.final);
  const framed = early.length > 1 ? early : pins;
  if (framed.length) frame(framed);
  else timeline.show(...(data.spans?.[0] ?? timeline.extent), 0.02);
}

// activatedRow gets the focus back when the panel closes.
let activatedRow = null;

function onActivate(row, act) {
  const activate = () => {
    act();
    activatedRow = row;
    $('timeline').focus({ preventScroll: true });
  };
  row.addEventListener('click', activate);
  row.addEventListener('keydown', event => {
    if (event.key !== 'Enter' && event.key !== ' ') return;
    event.preventDefault();
    activate();
  });
}

function closePanel() {
  if ($('selection').hidden) return;
  select(null);
  (activatedRow ?? $('timeline')).focus();
  activatedRow = null;
}

for (const row of document.querySelectorAll('.evidence tr')) {
  onActivate(row, () => {
    timeline.pins = pinsOf(row.closest('table'));
    if (data.ops[row.dataset.op]) reveal(data.ops[row.dataset.op]);
  });
}
for (const row of document.querySelectorAll('#faults tr')) {
  const [first, ...others] = row.dataset.events.trim().split(' ').map(i => data.events[i]);
  onActivate(row, () => reveal(first, others));
}

// stepTxn selects the next transaction or the one before, starting from the first in view.
function stepTxn(by) {
  const inView = Math.max(0, data.txns.findIndex(txn => txn.end >= timeline.from));
  const txn = data.txns[$('txns')?.value ? Number($('txns').value) + by : inView];
  if (txn) reveal(txn);
}

$('txns')?.append(...data.txns.map((txn, i) => new Option(`${txn.client} txn ${txn.number}, ${txn.fate === 'open' ? 'unknown' : txn.fate}`, i)));
$('txns')?.addEventListener('change', ({ target }) => target.value ? reveal(data.txns[target.value]) : select(null));

addEventListener('keydown', event => {
  if (event.key === 'Escape') return closePanel();
  // These have a use of their own for the keys.
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest('select, pre, .cells')) return;
  const keys = {
    '+': () => timeline.zoom(0.5), '=': () => timeline.zoom(0.5), '-': () => timeline.zoom(2),
    ArrowLeft: () => timeline.pan(-100), ArrowRight: () => timeline.pan(100),
    ...(event.target === $('timeline') && { ArrowUp: () => stepTxn(-1), ArrowDown: () => stepTxn(1) }),
  };
  if (!keys[event.key]) return;
  event.preventDefault();
  keys[event.key]();
});

$('close').addEventListener('click', closePanel);
$('zoom-in').addEventListener('click', () => timeline.zoom(0.5));
$('zoom-out').addEventListener('click', () => timeline.zoom(2));
$('zoom-all').addEventListener('click', () => timeline.show(...timeline.extent, 0.02));
$('zoom-evidence')?.addEventListener('click', showEvidence);
$('copy')?.addEventListener('click', () => {
  getSelection().selectAllChildren($('replay'));
  navigator.clipboard?.writeText($('replay').textContent).then(() => { $('copy').textContent = 'Copied'; });
});
timeline.pins = pinsOf(document.querySelector('#verdict .evidence'));
showEvidence();

// The rest of the page. Whatever came from a history is set as text, never as HTML.
const $ = id => document.getElementById(id);
const data = JSON.parse($('data').textContent);
const seconds = time => time.toFixed(4) + 's';
const COLORS = {
  'committed': '#2f9e5b', 'aborted': '#8a93a5', 'unknown': '#e2a325', 'write': '#3d6fe0', 'read': '#a9c1f5',
  'leader': '#d5dcf0', 'request': '#6d7f9f', 'coordinator phase': '#8b5cf6', 'marker': '#0e9aa7', 'fault': '#d9480f', 'restart': '#39435a',
};
const READS = new Set(['read', 'fetch-offsets', 'end-offset', 'restore', 'access']);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function buildLanes() {
  const lanes = new Map(), used = new Set();
  const track = (height, rows) => ({ height, rows, items: [] });
  const add = (name, where, item, color) => {
    if (!lanes.has(name)) {
      const tracks = { leader: track(14, 1), phase: track(6, 1), txn: track(14, 2), request: track(11, 2), op: track(7, 2) };
      lanes.set(name, { name, bands: [], ...tracks, tracks: Object.values(tracks) });
    }
    used.add(color);
    item.color = COLORS[color];
    (item.band ? lanes.get(name).bands : lanes.get(name)[where].items).push(item);
  };
  for (const txn of data.txns) txn.ops = [];
  for (const op of data.ops) {
    op.txn = data.txns[op.txn];
    op.txn?.ops.push(op);
    op.tip = `${op.client}: ${op.text}`;
    add(op.lane, 'op', op, { failed: 'aborted', unknown: 'unknown' }[op.outcome] ?? (READS.has(op.kind) ? 'read' : 'write'));
  }
  for (const txn of data.txns) {
    const ending = txn.ops.find(op => op.kind === 'commit' || op.kind === 'abort') ?? txn.ops.at(-1);
    Object.assign(txn, {
      txn, lane: txn.ops[0].lane, start: txn.ops[0].start, end: Math.max(...txn.ops.map(op => op.end)), ending: ending.start,
      labels: [`txn ${txn.number}`], tip: `Transaction ${txn.number} of ${txn.client}. ${txn.story}`,
    });
    add(txn.lane, 'txn', txn, txn.fate === 'open' ? 'unknown' : txn.fate);
  }
  for (const [lane, ops] of Map.groupBy(data.ops, op => op.lane)) {
    for (const [client, [{ start }]] of [...Map.groupBy(ops, op => op.client)].slice(1)) {
      add(lane, '', { band: true, start, end: start, label: '', tip: `${client} starts` }, 'restart');
    }
  }
  const clients = new Set(lanes.keys());
  for (const event of data.events) {
    const lane = event.lane || 'cluster';
    event.text = [event.label, event.detail].filter(Boolean).join('  ');
    event.tip = [`${lane}: ${event.label} ${event.subject}`, event.detail].filter(Boolean).join('\n');
    if (event.kind === 'fault') add(lane, '', Object.assign(event, { band: true }), 'fault');
    else if (event.kind === 'phase') add(lane, 'phase', event, 'coordinator phase');
    else if (event.kind === 'marker') add(lane, 'phase', event, 'marker');
    else if (event.kind === 'request') add(lane, 'request', Object.assign(event, { labels: [`${event.label} from ${event.subject}`, event.label] }), 'request');
  }
  for (const span of leaderSpans()) add(span.lane, 'leader', span, 'leader');
  for (const name of Object.keys(COLORS).filter(name => used.has(name))) {
    const swatch = element('i', '');
    swatch.style.background = COLORS[name];
    $('legend').append(element('span', '', swatch, name));
  }
  const rank = lane => clients.has(lane.name) ? 1 : 0;
  return [...lanes.values()].sort((a, b) => rank(a) - rank(b) || a.name.localeCompare(b.name, 'en', { numeric: true }));
}

// leaderSpans cuts each node's time where the set of partitions it leads changes.
function leaderSpans() {
  const spans = [];
  for (const [lane, events] of Map.groupBy(data.events.filter(event => event.kind === 'leader'), event => event.lane)) {
    const times = [...new Set(events.flatMap(event => [event.start, event.end]))].sort((a, b) => a - b);
    times.slice(1).forEach((end, i) => {
      const start = times[i];
      const led = events.filter(event => event.start <= start && end <= event.end).map(event => `${event.subject} (${event.label})`).sort();
      if (!led.length) return;
      const labels = led.map((_, n) => 'leads ' + led.slice(0, led.length - n).join(', ') + (n ? ` and ${n} more` : ''));
      spans.push({ lane, start, end, ink: '#39435a', labels: [...labels, `leads ${led.length}`], tip: `${lane} leads\n${led.join('\n')}` });
    });
  }
  return spans;
}

// eventsOf finds what the simulator saw of a transaction. Its markers and last
// phases come after its end, and may overlap the start of the next.
function eventsOf(txn) {
  const next = data.txns.filter(other => other.id === txn.id && other.ending > txn.ending).reduce((t, other) => Math.min(t, other.ending), Infinity);
  const mine = (event, from, to) => event.subject === txn.id && from <= event.start && event.start < to;
  return data.events.filter(event => {
    if (event.kind === 'request') return [txn.client, txn.lane].includes(event.subject) && txn.start <= event.start && event.start <= Math.max(txn.ending, txn.end - 1e-6);
    if (event.kind === 'phase' && /ongoing/i.test(event.label)) return mine(event, txn.start, txn.end);
    return (event.kind === 'phase' || event.kind === 'marker') && mine(event, txn.ending, next);
  });
}

function select(item) {
  const panel = $('selection'), txn = item?.txn;
  const events = txn ? eventsOf(txn) : [];
  const section = (title, rows) => rows.length ? [element('h3', '', title), element('table', '', ...rows.map(([start, who, text]) =>
    element('tr', '', element('td', 'time', seconds(start)), element('td', 'client', who), element('td', 'op', text))))] : [];
  const rows = kind => events.filter(event => event.kind === kind).map(event => [event.start, event.lane, event.text]);
  const records = ops => section('Records', ops.flatMap(op => (op.records ?? []).map(record => [op.start, op.client, record])));
  panel.hidden = !item;
  if (txn) {
    panel.replaceChildren(element('b', '', txn.tip),
      ...section('Operations', txn.ops.map(op => [op.start, op.client, op.text])), ...records(txn.ops),
      ...section('Requests', rows('request')), ...section('Coordinator', rows('phase')), ...section('Markers', rows('marker')));
  } else if (item) {
    panel.replaceChildren(...section(`${seconds(item.start)} to ${seconds(item.end)}`, [[item.start, '', item.tip]]), ...records([item]));
  }
  timeline.marked = new Set(txn ? [txn, ...txn.ops, ...events] : [item]);
  timeline.draw();
}

const timeline = new Timeline($('timeline'), buildLanes(), {
  picked: select,
  moved: (from, to) => { $('range').textContent = `${seconds(from)} to ${seconds(to)}`; },
  hovered: (item, event) => {
    const tip = $('tooltip');
    tip.hidden = !item;
    if (!item) return;
    tip.textContent = item.tip;
    tip.style.left = Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 24)) + 'px';
    tip.style.top = Math.max(0, Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 8)) + 'px';
  },
});

const pinsOf = table => [...table?.rows ?? []].map(row => data.ops[row.dataset.op]);

// showEvidence frames the proof, without the final look if that is far off.
function showEvidence() {
  const pins = timeline.pins.filter(Boolean), early = pins.filter(op => !op.final);
  const framed = early.length > 1 ? early : pins;
  if (!framed.length) return timeline.show(...timeline.extent, 0.02);
  const from = Math.min(...framed.map(op => op.start)), to = Math.max(...framed.map(op => op.end));
  const pad = Math.max((to - from) * 0.15, 0.005);
  timeline.show(from - pad, to + pad);
}

for (const row of document.querySelectorAll('.evidence tr')) {
  const reveal = () => {
    const op = data.ops[row.dataset.op];
    if (!op) return;
    timeline.pins = pinsOf(row.closest('table'));
    const around = op.txn ?? op;
    timeline.show(around.start - 0.002, around.end + 0.002, 2);
    select(op);
    $('timeline').scrollIntoView({ block: 'nearest' });
  };
  row.addEventListener('click', reveal);
  row.addEventListener('keydown', event => { if (event.key === 'Enter') reveal(); });
}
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

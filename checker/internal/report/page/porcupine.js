// This runs inside Porcupine's page, in place of its call of render. It gives the
// picture the report's names and times. The report sets `frame` just before it.
const GUTTER = 130, FIRST_ROW = 55, ROW = 45;

formatCallReturn = (call, end) => {
  const seconds = time => (Number(BigInt(time) - BigInt(frame.origin)) / 1e9).toFixed(4) + 's';
  return `<br><br>Called at ${seconds(call)}, ` + (BigInt(end) > BigInt(frame.last) ? 'no definite answer' : `returned at ${seconds(end)}`);
};

// nameRows replaces Porcupine's numbers, which scroll away, with names that stay.
function nameRows(svg) {
  for (const label of svg.firstChild.querySelectorAll('text, line')) label.style.display = 'none';
  const gutter = document.createElement('div');
  gutter.id = 'rows';
  gutter.style.cssText = `position: fixed; inset: 0 auto 0 0; width: ${GUTTER}px; background: #fff; border-right: 1px solid #ccc`;
  frame.rows.forEach((name, i) => {
    const label = gutter.appendChild(document.createElement('div'));
    label.textContent = label.title = name;
    label.style.cssText = `position: absolute; top: ${FIRST_ROW + i * ROW}px; left: 8px; right: 8px;
      font: 600 13px/30px sans-serif; overflow: hidden; text-overflow: ellipsis; white-space: nowrap`;
  });
  document.body.append(gutter);
  // Porcupine has left room for its own labels.
  svg.style.marginLeft = GUTTER + 12 - svg.querySelector('.divider').x1.baseVal.value + 'px';
}

// explain puts the reason where Porcupine says only "invalid op", and keeps the tooltip inside the frame.
function explain(tooltip) {
  for (const node of tooltip.childNodes) {
    if (node.nodeValue?.includes('\u27e8invalid op\u27e9')) node.nodeValue = 'None is legal. ' + frame.reason;
  }
  const lowest = document.documentElement.clientHeight - tooltip.offsetHeight - 4;
  tooltip.style.top = Math.max(0, Math.min(tooltip.offsetTop, lowest)) + 'px';
}

// mendLegend spells its terms out, and lets the keyboard reach its link.
function mendLegend() {
  const legend = document.getElementById('legend'), jump = document.getElementById('jump-link');
  Object.assign(legend.style, { zIndex: 1, background: '#fff', fontSize: '13px' });
  for (const text of legend.querySelectorAll('text')) {
    text.textContent = { 'Valid LP': 'takes effect', 'Invalid LP': 'cannot' }[text.textContent] ?? text.textContent;
  }
  jump.tabIndex = 0;
  jump.addEventListener('keydown', event => { if (event.key === 'Enter') jump.dispatchEvent(new MouseEvent('click')); });
}

// An operation that has the keyboard's focus shows its tooltip.
function showOnFocus(target) {
  const send = type => {
    const { left, top } = target.getBoundingClientRect();
    target.dispatchEvent(new MouseEvent(type, { bubbles: true, clientX: Math.max(left, GUTTER), clientY: top + 12 }));
  };
  target.tabIndex = 0;
  target.style.cssText = 'opacity: 1; fill: transparent';
  target.addEventListener('focus', () => ['mouseover', 'mousemove'].forEach(send));
  target.addEventListener('blur', () => send('mouseout'));
}

function draw() {
  document.head.appendChild(document.createElement('style')).textContent = '.history-text { font-size: 12px }';
  document.body.style.margin = document.getElementById('canvas').style.marginTop = 0;
  document.getElementById('canvas').style.paddingTop = '45px';
  render(data);
  const svg = document.querySelector('#canvas svg'), tooltip = document.querySelector('.tooltip');
  nameRows(svg);
  mendLegend();
  svg.querySelectorAll('.target-rect').forEach(showOnFocus);
  Object.assign(tooltip.style, { maxWidth: '460px', zIndex: 2, pointerEvents: 'none' });
  for (const type of ['mousemove', 'click']) svg.addEventListener(type, () => explain(tooltip));
  // An illegal history is scrolled to its end, where the fault is.
  if (frame.reason) scrollTo(document.documentElement.scrollWidth, 0);
}

// Porcupine measures its text as it draws. That gives zero until the frame has
// been laid out, which can be later than it learns its size. A ResizeObserver
// would not do: it may stay silent until the frame is scrolled into view.
(function drawWhenLaidOut() {
  if (document.body.clientWidth) draw();
  else setTimeout(drawWhenLaidOut, 20);
})();

// The run's data, as lanes for the timeline. Whatever came from a history is set as text, never as HTML.
const $ = id => document.getElementById(id);
const data = JSON.parse($('data').textContent);
const seconds = time => time.toFixed(4) + 's';
const COLORS = {
  'committed': '#2f9e5b', 'aborted': '#8a93a5', 'unknown': '#e2a325', 'write': '#3d6fe0', 'read': '#a9c1f5',
  'leader': '#d5dcf0', 'request': '#6d7f9f', 'late request': '#be3d8f',
  'coordinator phase': '#8b5cf6', 'marker': '#0e9aa7', 'fault': '#d9480f', 'restart': '#39435a',
};
const READS = new Set(['read', 'fetch-offsets', 'end-offset', 'restore', 'access']);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

// describe gives an event its transactions and its words.
function describe(event, lane) {
  event.txns = (event.txns ?? []).map(i => data.txns[i]);
  event.ended = (event.ended ?? []).map(i => data.txns[i]);
  const request = event.kind === 'request';
  const title = request ? `${event.label} from ${event.subject}` : event.label;
  if (request) event.labels = [title, event.label];
  const notes = [];
  if (event.late) notes.push(`arrived late, at ${seconds(event.late)}` + (event.abandoned ? ', on an abandoned connection' : ''));
  if (event.ended.length) {
    const names = txns => txns.map(txn => txn.name).join(' and ');
    notes.push((event.txns.length ? `sent for ${names(event.txns)}, but ` : '') + `ended ${names(event.ended)}`);
  }
  event.note = notes.join('; ');
  event.text = `${title}  ${event.detail}`;
  event.tip = [`${lane}: ${title} ${request ? '' : event.subject}`, event.note, event.detail].filter(Boolean).join('\n');
}

function buildLanes() {
  const lanes = new Map(), used = new Set();
  const track = (height, rows) => ({ height, rows, items: [] });
  const add = (name, where, item, color) => {
    if (!lanes.has(name)) {
      const tracks = {
        leader: track(14, 1), phase: track(6, 1), txn: track(14, 2), request: track(11, 3), op: track(7, 2), fault: track(13, 4),
      };
      lanes.set(name, { name, bands: [], ...tracks, tracks: Object.values(tracks) });
    }
    used.add(color);
    item.color = COLORS[color];
    if (where === 'fault' || where === 'band') lanes.get(name).bands.push(item);
    if (where !== 'band') lanes.get(name)[where].items.push(item);
  };
  for (const txn of data.txns) Object.assign(txn, { ops: [], events: [], name: `transaction ${txn.number} of ${txn.client}` });
  for (const op of data.ops) {
    op.txn = data.txns[op.txn];
    op.txn?.ops.push(op);
    op.tip = `${op.client}: ${op.text}`;
    add(op.lane, 'op', op, { failed: 'aborted', unknown: 'unknown' }[op.outcome] ?? (READS.has(op.kind) ? 'read' : 'write'));
  }
  for (const txn of data.txns) {
    Object.assign(txn, {
      txn, lane: txn.ops[0].lane, start: txn.ops[0].start, end: Math.max(...txn.ops.map(op => op.end)),
      labels: [`txn ${txn.number}`], tip: `Transaction ${txn.number} of ${txn.client}. ${txn.story}`,
    });
    add(txn.lane, 'txn', txn, txn.fate === 'open' ? 'unknown' : txn.fate);
  }
  for (const [lane, ops] of Map.groupBy(data.ops, op => op.lane)) {
    for (const [client, [{ start }]] of [...Map.groupBy(ops, op => op.client)].slice(1)) {
      add(lane, 'band', { start, end: start, tip: `${client} starts` }, 'restart');
    }
  }
  const clients = new Set(lanes.keys());
  for (const event of data.events) {
    const lane = event.lane || 'cluster';
    describe(event, lane);
    for (const txn of [...event.txns, ...event.ended]) txn.events.push(event);
    if (event.kind === 'fault') add(lane, 'fault', Object.assign(event, { flag: true, labels: [event.label] }), 'fault');
    else if (event.kind === 'phase') add(lane, 'phase', event, 'coordinator phase');
    else if (event.kind === 'marker') add(lane, 'phase', event, 'marker');
    else if (event.kind === 'request') add(lane, 'request', event, event.late ? 'late request' : 'request');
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

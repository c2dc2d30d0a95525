// The panel that describes what is selected.

// table has a row for each of things: [time, who, text, note, item]. That of the chosen item stands out.
function table(title, things, chosen) {
  if (!things.length) return [];
  const rows = things.map(([start, who, text, note, item]) => element('tr', item === chosen ? 'chosen' : '',
    element('td', 'time', seconds(start)), element('td', 'client', who),
    element('td', 'op', ...(note ? [element('div', 'remark', note)] : []), text)));
  return [element('h3', '', title), element('table', title.toLowerCase().replace(' ', '-'), ...rows)];
}

const recordRows = ops => ops.flatMap(op => (op.records ?? []).map(record => [op.start, op.client, record]));
const eventRow = event => [event.start, event.lane, event.text, event.note, event];

// detailsOf returns a title, and the elements that go below it.
function detailsOf(item) {
  const { txn } = item;
  if (!txn) {
    const title = item.end > item.start ? `${seconds(item.start)} to ${seconds(item.end)}` : seconds(item.start);
    return [title, [element('div', 'op', item.tip), ...table('Records', recordRows([item]), item)]];
  }
  const of = kind => txn.events.filter(event => event.kind === kind).map(eventRow);
  const enders = txn.events.filter(event => event.ended.includes(txn));
  return [txn.tip + (txn.cut ? ' Part of it lies outside what this page holds.' : ''), [
    ...table('Ended by', enders.map(eventRow), item),
    ...table('Operations', txn.ops.map(op => [op.start, op.client, op.text, '', op]), item),
    ...table('Records', recordRows(txn.ops), item),
    ...table('Coordinator', of('phase'), item),
    ...table('Markers', of('marker'), item),
    ...table('Requests', of('request'), item),
  ]];
}

'use strict';

// Timeline draws lanes of items on a canvas, and pans and zooms it. A lane is
// {name, tracks, bands}, a track {height, rows, items}, and an item {start, end,
// color, labels}; it gets the first label that fits. A flag's label may reach past
// its end. A band shades its whole lane. Given spans, all other time is hatched.
class Timeline {
  static GUTTER = 116;
  static AXIS = 24;
  static PAD = 4;

  constructor(canvas, lanes, spans, handlers) {
    Object.assign(this, { canvas, lanes, spans, handlers, pins: [], pinned: [], marked: new Set() });
    this.items = lanes.flatMap(lane => lane.tracks.flatMap(track => track.items));
    const first = this.items.reduce((t, item) => Math.min(t, item.start), Infinity);
    const last = this.items.reduce((t, item) => Math.max(t, item.end), -Infinity);
    this.extent = this.items.length ? [first, Math.max(last, first + 1e-3)] : [0, 1];
    this.layOut();
    this.listen();
  }

  // layOut gives overlapping items rows of their own, up to the track's limit.
  layOut() {
    let y = Timeline.AXIS;
    for (const lane of this.lanes) {
      lane.y = y;
      y += Timeline.PAD;
      for (const track of lane.tracks.filter(track => track.items.length)) {
        const ends = [], lastOf = [];
        for (const item of track.items.sort((a, b) => a.start - b.start)) {
          let row = ends.findIndex(end => end <= item.start);
          if (row < 0) row = ends.length < track.rows ? ends.length : ends.indexOf(Math.min(...ends));
          ends[row] = Math.max(ends[row] ?? 0, item.end);
          if (lastOf[row]) lastOf[row].next = item;
          lastOf[row] = item;
          Object.assign(item, { y: y + row * (track.height + 1), height: track.height });
        }
        y += ends.length * (track.height + 1) + 1;
      }
      y = Math.max(y + Timeline.PAD - 2, lane.y + 24);
      lane.height = y - lane.y;
      for (const band of lane.bands) if (!band.flag) Object.assign(band, { y: lane.y, height: lane.height });
    }
    this.height = y + 1;
    this.canvas.style.height = this.height + 'px';
  }

  get width() { return Math.max(1, this.canvas.clientWidth - Timeline.GUTTER); }
  x(time) { return Timeline.GUTTER + (time - this.from) / (this.to - this.from) * this.width; }
  time(x) { return this.from + (x - Timeline.GUTTER) / this.width * (this.to - this.from); }

  show(from, to, margin = 0) {
    const [first, last] = this.extent, slack = (last - first) * 0.02;
    const span = Math.min(Math.max((to - from) * (1 + 2 * margin), 1e-4), last - first + 2 * slack);
    this.from = Math.max(first - slack, Math.min((from + to - span) / 2, last + slack - span));
    this.to = this.from + span;
    this.draw();
    this.handlers.moved(this.from, this.to);
  }

  zoom(factor, at = (this.from + this.to) / 2) {
    this.show(at - (at - this.from) * factor, at + (this.to - at) * factor);
  }

  pan(pixels) {
    const shift = pixels / this.width * (this.to - this.from);
    this.show(this.from + shift, this.to + shift);
  }

  // box returns an item's left edge and width, clipped, or null if it is out of view.
  box(item) {
    if (item.end < this.from || item.start > this.to) return null;
    const left = Math.max(this.x(item.start), Timeline.GUTTER);
    return [left, Math.max(Math.min(this.x(item.end), Timeline.GUTTER + this.width) - left, 2)];
  }

  // itemAt prefers a pin, then an item with its label, then a band.
  itemAt(x, y) {
    const pin = this.pinned.find(pin => Math.hypot(pin.x - x, pin.y - y) <= 10);
    const across = (item, least = 0) => {
      const box = this.box(item);
      return box && x >= box[0] - 2 && x <= box[0] + Math.max(box[1], least) + 2;
    };
    const lane = this.lanes.find(lane => y >= lane.y && y < lane.y + lane.height);
    return pin?.item
      ?? this.items.findLast(item => y >= item.y && y <= item.y + item.height && across(item, item.drawnWidth))
      ?? lane?.bands.findLast(band => across(band));
  }

  draw() {
    const { canvas } = this, scale = devicePixelRatio || 1;
    canvas.width = canvas.clientWidth * scale;
    canvas.height = this.height * scale;
    const g = canvas.getContext('2d');
    g.scale(scale, scale);
    g.textBaseline = 'middle';
    const family = getComputedStyle(canvas).fontFamily;
    g.font = '600 12px ' + family;
    this.lanes.forEach((lane, i) => {
      g.fillStyle = i % 2 ? '#fff' : '#f7f8fb';
      g.fillRect(0, lane.y, canvas.clientWidth, lane.height);
      g.fillStyle = '#1c2333';
      g.fillText(lane.name, 8, lane.y + lane.height / 2, Timeline.GUTTER - 14);
    });
    g.font = '11px ' + family;
    this.drawAxis(g);
    g.font = '10px ' + family;
    this.drawGaps(g);
    for (const lane of this.lanes) for (const band of lane.bands) this.drawBand(g, band, lane);
    for (const item of this.items) this.drawItem(g, item);
    for (const item of this.marked) if (item) this.drawMark(g, item);
    g.font = '700 11px ' + family;
    this.drawPins(g);
  }

  drawAxis(g) {
    const rough = (this.to - this.from) / (this.width / 90), power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find(n => n * power >= rough);
    for (let i = Math.ceil(this.from / step); i * step <= this.to; i++) {
      const x = Math.round(this.x(i * step));
      g.fillStyle = '#e6e9f0';
      g.fillRect(x, 6, 1, this.height);
      g.fillStyle = '#5b6577';
      g.fillText((i * step).toFixed(Math.max(0, -Math.floor(Math.log10(step)))) + ' s', x + 4, 12);
    }
  }

  drawGaps(g) {
    if (!this.spans) return;
    const edges = [-Infinity, ...this.spans.flat(), Infinity];
    for (let i = 0; i < edges.length; i += 2) {
      const box = this.box({ start: Math.max(edges[i], this.extent[0]), end: Math.min(edges[i + 1], this.extent[1]) });
      if (!box || box[1] <= 2) continue;
      g.fillStyle = '#d9dde6';
      for (let x = box[0]; x < box[0] + box[1]; x += 6) g.fillRect(x, Timeline.AXIS, 2, this.height);
    }
  }

  drawItem(g, item) {
    const box = this.box(item);
    if (!box) return;
    const [left, width] = box;
    // A label ends before the next item of its row begins, so that none lies on another.
    const edge = Timeline.GUTTER + this.width;
    const room = Math.min(item.flag ? edge : left + width, item.next ? this.x(item.next.start) : edge) - left;
    const label = room > 20 && item.labels?.find(text => g.measureText(text).width < room - 6);
    item.drawnWidth = item.flag && label ? Math.max(width, g.measureText(label).width + 7) : width;
    g.fillStyle = item.color;
    g.fillRect(left, item.y, width > 4 ? width - 1 : width, item.height);
    if (!label) return;
    const inside = item.drawnWidth === width;
    if (!inside) {
      g.fillStyle = '#fff';
      g.fillRect(left + 2, item.y, item.drawnWidth - 2, item.height - 2);
    }
    g.fillStyle = inside ? item.ink ?? '#fff' : item.color;
    g.fillText(label, left + 4, item.y + item.height / 2 + 0.5);
  }

  drawMark(g, item) {
    const box = this.box(item);
    if (box) g.strokeRect(box[0] - 1, item.y - 0.5, (item.drawnWidth ?? box[1]) + 1, item.height + 1);
  }

  drawBand(g, item, lane) {
    const box = this.box(item);
    if (!box) return;
    g.fillStyle = item.color + '1f';
    g.fillRect(box[0], lane.y, box[1], lane.height);
    g.fillStyle = item.color;
    if (item.start >= this.from) g.fillRect(box[0], lane.y, 2, lane.height);
  }

  drawPins(g) {
    this.pinned = [];
    g.textAlign = 'center';
    this.pins.forEach((item, i) => {
      const box = item && this.box(item);
      if (!box) return;
      let x = item.kind === 'read' ? box[0] + box[1] : box[0]; // a read shows something when it returns
      const y = item.y + item.height / 2;
      while (this.pinned.some(pin => Math.abs(pin.x - x) < 18 && Math.abs(pin.y - y) < 18)) x += 2;
      this.pinned.push({ item, x, y });
      for (const [radius, color] of [[10, '#fff'], [8.5, '#c81e3a']]) {
        g.fillStyle = color;
        g.beginPath();
        g.arc(x, y, radius, 0, 2 * Math.PI);
        g.fill();
      }
      g.fillStyle = '#fff';
      g.fillText(i + 1, x, y + 0.5);
    });
  }

  listen() {
    const { canvas } = this;
    const at = event => {
      const rect = canvas.getBoundingClientRect();
      return [event.clientX - rect.left, event.clientY - rect.top];
    };
    let dragged = 0, lastX = null;
    canvas.addEventListener('pointerdown', event => { dragged = 0; lastX = event.clientX; });
    addEventListener('pointerup', () => { lastX = null; });
    canvas.addEventListener('pointermove', event => {
      if (lastX === null) return this.handlers.hovered(this.itemAt(...at(event)), event);
      dragged += Math.abs(event.clientX - lastX);
      this.pan(lastX - event.clientX);
      lastX = event.clientX;
    });
    canvas.addEventListener('pointerleave', event => this.handlers.hovered(null, event));
    canvas.addEventListener('click', event => { if (dragged < 4) this.handlers.picked(this.itemAt(...at(event))); });
    canvas.addEventListener('dblclick', event => this.zoom(0.25, this.time(at(event)[0])));
    canvas.addEventListener('wheel', event => {
      if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(event.deltaY / 300), this.time(at(event)[0]));
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX);
      else return;
      event.preventDefault();
    }, { passive: false });
    new ResizeObserver(() => this.draw()).observe(canvas);
  }
}

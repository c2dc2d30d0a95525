package sim

import "time"

type segmentKind uint8

const (
	segmentData segmentKind = iota
	segmentClose
	segmentReset
)

type segment struct {
	kind segmentKind
	size int
	at   time.Duration // the earliest it arrives
	gap  time.Duration // the least time between the segment before and this one
}

// pipe is one direction of a connection. Only its first segment is scheduled,
// so nothing can overtake.
type pipe struct {
	event
	world *World
	link  *Link
	to    *socket

	// buf[read:arrived] awaits the receiver, and the rest is in segments.
	buf           []byte
	read, arrived int
	segments      fifo[segment]
	outstanding   int // written and never read

	waiting  bool        // in link.waiting
	dropping bool        // nothing more gets through
	ending   segmentKind // the strongest ending sent
}

func (p *pipe) unread() int { return p.arrived - p.read }

func (p *pipe) send(data []byte) {
	p.outstanding += len(data)
	if p.dropping {
		return
	}
	w, random := p.world, p.link.random
	if n := len(w.net.buffers); p.buf == nil && n > 0 {
		p.buf, w.net.buffers = w.net.buffers[n-1], w.net.buffers[:n-1]
	}
	if p.read > 0 && p.read >= len(p.buf)-p.read {
		p.buf = p.buf[:copy(p.buf, p.buf[p.read:])]
		p.read, p.arrived = 0, p.unread()
	}
	p.buf = append(p.buf, data...)
	if chance(random, w.config.StallChance) {
		p.link.Clog(w.config.stall.draw(random))
	}
	at, size := w.now+p.link.latency(), len(data)
	for size > 1 && chance(random, w.config.SplitChance) {
		const header = 16 // cuts in a frame's first bytes find the most bugs
		span := size - 1
		if random.IntN(2) == 0 {
			span = min(span, header)
		}
		piece := 1 + random.IntN(span)
		p.push(segment{size: piece, at: at})
		at, size = at+w.config.Latency.draw(random), size-piece
	}
	p.push(segment{size: size, at: at})
}

// end sends a close or a reset after the bytes already sent.
func (p *pipe) end(kind segmentKind) {
	if p.dropping || kind <= p.ending {
		return
	}
	p.ending = kind
	s := segment{kind: kind, at: p.world.now + p.link.latency()}
	if p.to.dir == Reply {
		s.gap = p.world.config.linger.draw(p.link.random)
	}
	p.push(s)
}

func (p *pipe) push(s segment) {
	p.segments.push(s)
	if p.segments.len() == 1 {
		p.scheduleNext(0)
	}
}

func (p *pipe) scheduleNext(delay time.Duration) {
	w := p.world
	if p.segments.len() == 0 || p.waiting {
		w.queue.cancel(&p.event)
		return
	}
	s := p.segments.at(0)
	w.queue.schedule(&p.event, w.now, max(s.at, w.now+delay+s.gap))
}

func (p *pipe) fire() {
	if !p.link.Open() {
		p.waiting = true
		p.link.waiting = append(p.link.waiting, p)
		return
	}
	w, to, s := p.world, p.to, p.segments.pop()
	p.scheduleNext(0)
	data := p.buf[p.arrived : p.arrived+s.size]
	p.arrived += s.size
	if to.closed {
		p.dropUnread()
		if s.kind == segmentData && !to.process.machine.off {
			to.out.end(segmentReset)
		}
		return
	}
	w.record(to.conn.ID, uint64(to.dir)<<8|uint64(s.kind), data)
	to.eof = to.eof || s.kind == segmentClose
	to.reset = to.reset || s.kind == segmentReset
	to.notify()
	if s.kind == segmentData && w.Hooks.Deliver != nil {
		w.Hooks.Deliver(to.conn, to.peer.dir, data)
	}
}

func (p *pipe) take(dst []byte) int {
	n := copy(dst, p.buf[p.read:p.arrived])
	p.read += n
	p.outstanding -= n
	return n
}

func (p *pipe) dropUnread() { p.read = p.arrived }

// discard loses all that is in the pipe and all that is sent to it later.
func (p *pipe) discard() {
	if p.buf != nil {
		p.world.net.buffers = append(p.world.net.buffers, p.buf[:0])
	}
	p.buf, p.read, p.arrived, p.dropping = nil, 0, 0, true
	p.segments.keep(0)
	p.world.queue.cancel(&p.event)
}

// mark is the place of the next write, for unsend and hold. It is good until
// the next delivery.
func (p *pipe) mark() int { return p.segments.len() }

func (p *pipe) unsend(mark int) {
	if mark >= p.segments.len() {
		return
	}
	for i := mark; i < p.segments.len(); i++ {
		s := p.segments.at(i)
		p.buf = p.buf[:len(p.buf)-s.size]
		if s.kind != segmentData {
			p.ending = segmentData
		}
	}
	p.segments.keep(mark)
	if mark == 0 {
		p.scheduleNext(0)
	}
}

func (p *pipe) hold(mark int, d time.Duration) {
	if mark >= p.segments.len() {
		return
	}
	s := p.segments.at(mark)
	s.at = later(s.at, min(d, distant))
	if mark == 0 {
		p.scheduleNext(0)
	}
}

package sim

import (
	"math/rand/v2"
	"slices"
	"time"
)

// Link is the one-way path from a machine to another, or to itself.
type Link struct {
	from, to     *Machine
	random       *rand.Rand
	blocks       int
	cloggedUntil time.Duration
	waiting      []*pipe // their next segment found the link shut
}

// Link returns the path that bytes take from one machine to another.
func (w *World) Link(from, to *Machine) *Link {
	for len(from.links) <= to.index {
		from.links = append(from.links, nil)
	}
	if from.links[to.index] == nil {
		from.links[to.index] = &Link{from: from, to: to, random: w.Rand("sim/link/" + from.name + ">" + to.name)}
	}
	return from.links[to.index]
}

// Block stops the link. Bytes wait, as TCP would resend them, and dials in
// either direction time out. Blocks nest: each needs its own Unblock.
func (l *Link) Block() {
	l.blocks++
	l.from.trace("block", "to", l.to.name)
}

// Unblock undoes one Block, if there is one.
func (l *Link) Unblock() {
	if l.blocks > 0 {
		l.blocks--
		l.from.trace("unblock", "to", l.to.name)
		l.drain()
	}
}

// Clog blocks the link for d.
func (l *Link) Clog(d time.Duration) {
	w := l.from.world
	l.cloggedUntil = max(l.cloggedUntil, later(w.now, d))
	l.from.trace("clog", "to", l.to.name, "for", d)
	w.After(d, l.drain)
}

// Open reports whether the link is neither blocked nor clogged.
func (l *Link) Open() bool { return l.blocks == 0 && l.from.world.now >= l.cloggedUntil }

// Reset resets the connections between the link's machines, whichever dialled.
func (l *Link) Reset() {
	l.from.resetConns(l.to)
	l.to.resetConns(l.from)
}

// ResetConns resets every connection of the machine's process.
func (m *Machine) ResetConns() { m.resetConns(nil) }

func (m *Machine) resetConns(peer *Machine) {
	if m.process == nil {
		return
	}
	for _, s := range slices.Clone(m.process.sockets) {
		if peer == nil || s.peer.process.machine == peer {
			s.conn.Reset()
		}
	}
}

func (l *Link) drain() {
	if !l.Open() {
		return
	}
	for _, p := range l.waiting {
		p.waiting = false
		p.scheduleNext(l.latency())
	}
	l.waiting = nil
}

func (l *Link) latency() time.Duration {
	config := &l.from.world.config
	d := config.Latency.draw(l.random)
	if chance(l.random, config.SpikeChance) {
		d += config.spike.draw(l.random)
	}
	return d
}

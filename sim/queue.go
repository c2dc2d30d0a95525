package sim

import (
	"slices"
	"time"
)

// event is embedded in whatever can be scheduled, so scheduling allocates nothing.
type event struct {
	target interface{ fire() }
	// owner is set on tasks and timers, which stop with their process.
	owner *Process
	// deadline is when an owned event is due, on its machine's clock.
	deadline time.Duration
	heap     *heap // the one that holds it, if any
	slot     int   // its place there
	ready    bool  // in the ready list, or in a paused process's backlog
}

type entry struct {
	at       time.Duration
	sequence uint64
	event    *event
}

func (a entry) before(b entry) bool {
	return a.at < b.at || a.at == b.at && a.sequence < b.sequence
}

// horizon is how far ahead an event counts as near.
const horizon = 10 * time.Millisecond

// queue orders events by time and sequence, behind a list of those that are due
// now. Cancelling takes an event out at once.
//
// Most events wait long, as timeouts do, but most that fire are near, as deliveries
// and syncs are. So those have a small heap of their own.
type queue struct {
	near, far heap
	sequence  uint64
	ready     fifo[*event]
}

func (q *queue) makeReady(e *event) {
	q.cancel(e)
	e.ready = true
	q.ready.push(e)
}

func (q *queue) hasReady() bool {
	for q.ready.len() > 0 && !(*q.ready.at(0)).ready {
		q.ready.pop() // cancelled
	}
	return q.ready.len() > 0
}

func (q *queue) next(now time.Duration) (*event, time.Duration) {
	if q.hasReady() {
		e := q.ready.pop()
		e.ready = false
		return e, now
	}
	first := q.first()
	if first == nil {
		return nil, now
	}
	e, at := first.event, first.at
	q.cancel(e)
	return e, at
}

// first is the earliest scheduled entry, or nil.
func (q *queue) first() *entry {
	switch {
	case len(q.near) > 0 && (len(q.far) == 0 || q.near[0].before(q.far[0])):
		return &q.near[0]
	case len(q.far) > 0:
		return &q.far[0]
	}
	return nil
}

// schedule sets or moves the time of e, to now at the earliest.
func (q *queue) schedule(e *event, now, at time.Duration) {
	at = max(at, now)
	if e.heap == nil {
		e.heap = &q.far
		if at-now < horizon {
			e.heap = &q.near
		}
		e.slot = len(*e.heap)
		*e.heap = append(*e.heap, entry{})
	}
	q.sequence++
	e.heap.place(e.slot, entry{at, q.sequence, e})
}

func (q *queue) cancel(e *event) {
	e.ready = false
	if e.heap != nil {
		e.heap.remove(e.slot)
		e.heap = nil
	}
}

// ownedBy lists the scheduled events of a process.
func (q *queue) ownedBy(p *Process) []entry {
	all := slices.Concat(q.near, q.far)
	return slices.DeleteFunc(all, func(x entry) bool { return x.event.owner != p })
}

func (q *queue) clear() {
	for _, x := range slices.Concat(q.near, q.far) {
		x.event.heap = nil
	}
	*q = queue{}
}

// heap is a binary heap whose events know their places.
type heap []entry

func (h *heap) remove(hole int) {
	last := len(*h) - 1
	moved := (*h)[last]
	(*h)[last] = entry{}
	*h = (*h)[:last]
	if hole < last {
		h.place(hole, moved)
	}
}

// place fills a hole with x, moving the hole to where x belongs.
func (h heap) place(hole int, x entry) {
	for hole > 0 && x.before(h[(hole-1)/2]) {
		h[hole] = h[(hole-1)/2]
		h[hole].event.slot = hole
		hole = (hole - 1) / 2
	}
	for child := 2*hole + 1; child < len(h); child = 2*hole + 1 {
		if child+1 < len(h) && h[child+1].before(h[child]) {
			child++
		}
		if !h[child].before(x) {
			break
		}
		h[hole] = h[child]
		h[hole].event.slot = hole
		hole = child
	}
	h[hole] = x
	x.event.slot = hole
}

// fifo is a queue that reuses its storage.
type fifo[T any] struct {
	items []T
	head  int
}

func (f *fifo[T]) len() int    { return len(f.items) - f.head }
func (f *fifo[T]) at(i int) *T { return &f.items[f.head+i] }
func (f *fifo[T]) keep(n int)  { f.items = f.items[:f.head+n] }

func (f *fifo[T]) push(x T) {
	if len(f.items) == cap(f.items) && f.head >= f.len() {
		f.items = f.items[:copy(f.items, f.items[f.head:])]
		f.head = 0
	}
	f.items = append(f.items, x)
}

func (f *fifo[T]) pop() T {
	x := f.items[f.head]
	if f.head++; f.head == len(f.items) {
		f.items, f.head = f.items[:0], 0
	}
	return x
}

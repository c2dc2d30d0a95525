package sim

import "time"

// event is embedded in whatever can be scheduled, so scheduling allocates nothing.
type event struct {
	target interface{ fire() }
	// owner is set on tasks and timers, which stop with their process.
	owner *Process
	// deadline is when an owned event is due, on its machine's clock.
	deadline time.Duration
	slot     int  // 1 + its place in the heap, or 0
	ready    bool // in the ready list, or in a paused process's backlog
}

type entry struct {
	at       time.Duration
	sequence uint64
	event    *event
}

func (a entry) before(b entry) bool {
	return a.at < b.at || a.at == b.at && a.sequence < b.sequence
}

// queue is a heap ordered by time and sequence, behind a list of events that
// are due now. Cancelling takes an event out of the heap at once.
type queue struct {
	heap     []entry
	sequence uint64
	ready    fifo[*event]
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
	if len(q.heap) == 0 {
		return nil, now
	}
	first := q.heap[0]
	q.cancel(first.event)
	return first.event, first.at
}

// schedule sets or moves the time of e.
func (q *queue) schedule(e *event, at time.Duration) {
	if e.slot == 0 {
		q.heap = append(q.heap, entry{})
		e.slot = len(q.heap)
	}
	q.sequence++
	q.place(e.slot-1, entry{at, q.sequence, e})
}

func (q *queue) cancel(e *event) {
	e.ready = false
	if e.slot == 0 {
		return
	}
	hole, last := e.slot-1, len(q.heap)-1
	moved := q.heap[last]
	q.heap[last] = entry{}
	q.heap = q.heap[:last]
	e.slot = 0
	if hole < last {
		q.place(hole, moved)
	}
}

// place fills a hole in the heap with x, moving the hole to where x belongs.
func (q *queue) place(hole int, x entry) {
	h := q.heap
	for hole > 0 && x.before(h[(hole-1)/2]) {
		h[hole] = h[(hole-1)/2]
		h[hole].event.slot = hole + 1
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
		h[hole].event.slot = hole + 1
		hole = child
	}
	h[hole] = x
	x.event.slot = hole + 1
}

// ownedBy lists the scheduled events of a process.
func (q *queue) ownedBy(p *Process) []entry {
	var owned []entry
	for _, x := range q.heap {
		if x.event.owner == p {
			owned = append(owned, x)
		}
	}
	return owned
}

func (q *queue) clear() {
	for _, x := range q.heap {
		x.event.slot = 0
	}
	*q = queue{}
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

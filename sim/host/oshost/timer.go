package oshost

import (
	"container/heap"
	"sync"
	"time"

	"github.com/oncesim/oncesim/sim/host"
)

const timerTask = "timer"

// timers are run by one task, so that they fire in order even when overdue.
type timers struct {
	mu       sync.Mutex
	pending  timerHeap
	sequence uint64
	changed  chan struct{}
}

type timer struct {
	timers   *timers
	deadline time.Duration
	sequence uint64
	fn       func()
	index    int // in the heap, or -1
}

// After calls fn once d has passed. It is safe from any goroutine.
func (h *Host) After(d time.Duration, fn func()) host.Timer {
	ts := &h.timers
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.sequence++
	t := &timer{timers: ts, deadline: h.deadline(d), sequence: ts.sequence, fn: fn}
	if heap.Push(&ts.pending, t); t.index == 0 {
		notify(ts.changed)
	}
	return t
}

func (t *timer) Stop() {
	t.timers.mu.Lock()
	defer t.timers.mu.Unlock()
	if t.index >= 0 {
		heap.Remove(&t.timers.pending, t.index)
	}
}

func (h *Host) runTimers() {
	t := h.running()
	for {
		due, deadline := h.timers.next(h.Now())
		if due == nil {
			t.await(h.timers.changed, h.until(deadline))
			continue
		}
		t.inCallback = true
		due()
		t.inCallback = false
		t.yield()
	}
}

// next takes a function that is due, or else says when one will be.
func (ts *timers) next(now time.Duration) (due func(), deadline time.Duration) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	switch {
	case len(ts.pending) == 0:
		return nil, host.Forever
	case ts.pending[0].deadline > now:
		return nil, ts.pending[0].deadline
	}
	return heap.Pop(&ts.pending).(*timer).fn, 0
}

type timerHeap []*timer

func (h timerHeap) Len() int { return len(h) }

func (h timerHeap) Less(i, j int) bool {
	a, b := h[i], h[j]
	return a.deadline < b.deadline || a.deadline == b.deadline && a.sequence < b.sequence
}

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *timerHeap) Push(x any) {
	t := x.(*timer)
	t.index = len(*h)
	*h = append(*h, t)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], t.index = nil, -1
	*h = (*h)[:last]
	return t
}

// Package budget shares a node's processor and memory among its tasks, so that
// no client and no long job can take all of either. It imports batch and host.
package budget

import (
	"fmt"
	"slices"
	"sort"

	"github.com/oncesim/oncesim/sim/host"
)

// Pool is an amount of something, of which tasks take shares and give them
// back. A pool of 1 is a lock.
//
// A share is taken whole, and an empty pool grants any share, however large. So
// tasks that take one share each cannot deadlock.
type Pool struct {
	host        host.Host
	limit, used int

	// waiting is ordered as in fair queueing: by the moment at which each would
	// have its whole share, if all that is granted were dealt evenly among them.
	// So a small share overtakes large ones, but only for a while.
	waiting []*waiter
	// dealt is that clock: how much a task would have by now, had it always waited.
	dealt int64
}

type waiter struct {
	task    host.Task
	size    int
	due     int64
	granted bool
}

// NewPool returns a pool of which nothing is taken.
func NewPool(h host.Host, limit int) *Pool { return &Pool{host: h, limit: limit} }

// Used is the sum of the shares that are out.
func (p *Pool) Used() int { return p.used }

// Contended reports whether a task waits for a share.
func (p *Pool) Contended() bool { return len(p.waiting) > 0 }

// Free is the largest share within the limit that Take would grant at once.
func (p *Pool) Free() int {
	if p.Contended() {
		return 0
	}
	return max(0, p.limit-p.used)
}

// Take waits for a share.
func (p *Pool) Take(size int) {
	if !p.Contended() && p.fits(size) {
		p.used += size
		return
	}
	w := &waiter{task: p.host.Self(), size: size, due: p.dealt + int64(size)}
	place := sort.Search(len(p.waiting), func(i int) bool { return p.waiting[i].due > w.due })
	p.waiting = slices.Insert(p.waiting, place, w)
	p.grant()
	for !w.granted {
		p.host.Park(host.Forever)
	}
}

// Overdraw takes a share without waiting, for what is in use already.
func (p *Pool) Overdraw(size int) { p.used += size }

// Give returns a share, or a part of one.
func (p *Pool) Give(size int) {
	if size > p.used {
		panic(fmt.Sprintf("budget: %d given back, of %d taken", size, p.used))
	}
	p.used -= size
	p.grant()
}

func (p *Pool) fits(size int) bool { return p.used == 0 || p.used+size <= p.limit }

func (p *Pool) grant() {
	for p.Contended() && p.fits(p.waiting[0].size) {
		w := p.waiting[0]
		p.dealt += int64(max(1, w.size/len(p.waiting)))
		p.waiting = slices.Delete(p.waiting, 0, 1)
		p.used += w.size
		w.granted = true
		w.task.Wake()
	}
}

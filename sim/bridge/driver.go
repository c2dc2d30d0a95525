// Package bridge lets ordinary goroutines use a simulated network through
// net.Conn. It works inside a testing/synctest bubble, whose clock it keeps in
// step with the world's. It may import sim.
//
//	synctest.Test(t, func(t *testing.T) {
//		world := sim.New(seed, sim.Config{Epoch: time.Now()})
//		driver := bridge.NewDriver(world)
//		endpoint := driver.Endpoint(world.Machine("app").Start(), nil)
//		driver.Run(func() { use(endpoint.Dial) })
//		driver.Close()
//	})
//
// The goroutine that steps the driver owns the world. All others reach it
// through [Driver.Do] and an [Endpoint].
package bridge

import (
	"slices"
	"sync"
	"time"

	"github.com/oncesim/oncesim/sim"
)

// Driver steps a world on the bubble's clock.
type Driver struct {
	world     *sim.World
	origin    time.Time
	timer     *time.Timer
	endpoints []*Endpoint

	mu     sync.Mutex
	inbox  []func()
	posted chan struct{}
	closed chan struct{}
}

// NewDriver ties a world's present to the bubble's.
func NewDriver(world *sim.World) *Driver {
	return &Driver{
		world: world, origin: time.Now().Add(-world.Now()), timer: time.NewTimer(0),
		posted: make(chan struct{}, 1), closed: make(chan struct{}),
	}
}

// Step waits until the world's next event is due, and runs it. While it waits,
// goroutines may cause an earlier one.
func (d *Driver) Step() {
	for {
		now := time.Since(d.origin)
		for _, fn := range d.takeInbox() {
			d.world.At(now, fn)
		}
		next, ok := d.world.NextTime()
		switch {
		case !ok:
			<-d.posted
		case next > now:
			d.timer.Reset(next - now)
			select {
			case <-d.timer.C:
			case <-d.posted:
			}
		default:
			d.world.Step()
			d.reap()
			return
		}
	}
}

// Run calls main on a goroutine of its own, and steps until it has returned.
func (d *Driver) Run(main func()) {
	returned := false
	go func() {
		defer d.Post(func() { returned = true })
		main()
	}()
	for !returned {
		d.Step()
	}
}

// Post has fn run as an event of the world, and does not wait. Any goroutine may call it.
func (d *Driver) Post(fn func()) {
	d.mu.Lock()
	d.inbox = append(d.inbox, fn)
	d.mu.Unlock()
	signal(d.posted)
}

// Do is Post, and waits. It reports false if the driver was closed first.
func (d *Driver) Do(fn func()) bool {
	done := make(chan struct{})
	d.Post(func() {
		fn()
		close(done)
	})
	return first(done, d.closed)
}

// Closed is closed by Close.
func (d *Driver) Closed() <-chan struct{} { return d.closed }

// Close closes the world, and fails every call that waits for it.
func (d *Driver) Close() {
	d.world.Close()
	d.reap()
	d.timer.Stop()
	d.world = nil
	d.takeInbox()
	close(d.closed)
}

func (d *Driver) takeInbox() []func() {
	d.mu.Lock()
	defer d.mu.Unlock()
	inbox := d.inbox
	d.inbox = nil
	return inbox
}

// reap tells the goroutines of dead processes.
func (d *Driver) reap() {
	d.endpoints = slices.DeleteFunc(d.endpoints, func(e *Endpoint) bool {
		if e.inside.process.Alive() {
			return false
		}
		e.inside = nil
		e.cancel(ErrDead)
		return true
	})
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// first waits for either channel to be closed, and reports whether done is.
func first(done, abandoned <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-abandoned:
		return isClosed(done)
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

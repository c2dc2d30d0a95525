// Package bridge joins a simulated world to what is not simulated. A [Driver]
// paces the world by package time: that is the wall clock, or inside a
// testing/synctest bubble the bubble's. On it, an [Endpoint] lets goroutines dial
// and listen in the world, a [Gateway] lets other programs dial in, and a [Relay]
// lets the world dial out. It may import sim.
//
// The goroutine that steps the driver owns the world. All others reach it
// through [Driver.Post], [Driver.Do] and an [Endpoint].
//
// The world may lag behind the clock, but is never ahead of it, and what is
// posted runs no earlier in the world than it was posted. So by the world's time
// a request is sent no later than it really left, and a reply comes no earlier
// than it really came: a history stays sound under any load.
package bridge

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// Driver steps a world no faster than the clock.
type Driver struct {
	world     *sim.World
	timer     *time.Timer
	endpoints []*Endpoint
	// speed is how many of the world's seconds pass in one of the clock's.
	speed    time.Duration
	skipping bool

	// origin is when the world's time was zero. Only the owner changes it, under mu.
	origin time.Time
	mu     sync.Mutex
	inbox  []letter
	posted chan struct{}
	// ctx ends with Close.
	ctx    context.Context
	cancel context.CancelFunc
}

// letter is a function that was posted, and when.
type letter struct {
	at time.Duration
	fn func()
}

// NewDriver ties a world's present to the clock's.
func NewDriver(world *sim.World) *Driver { return NewFastDriver(world, 1) }

// NewFastDriver is NewDriver for a world that runs so many times as fast as the clock.
func NewFastDriver(world *sim.World, speed int) *Driver {
	ctx, cancel := context.WithCancel(context.Background())
	return &Driver{
		world: world, timer: time.NewTimer(0),
		speed: time.Duration(speed), origin: time.Now().Add(-world.Now() / time.Duration(speed)),
		posted: make(chan struct{}, 1), ctx: ctx, cancel: cancel,
	}
}

// Today is the date by the clock that drivers follow.
func Today() time.Time { return time.Now().Round(0) }

// Step waits until the world's next event is due, and runs it. While it waits,
// goroutines may cause an earlier one.
func (d *Driver) Step() {
	for {
		for _, l := range d.takeInbox() {
			d.world.At(l.at, l.fn)
		}
		next, ok := d.world.NextTime()
		// The world is never ahead of the clock, so an event of this instant is due without a look at that.
		now := d.world.Now()
		if next > now {
			now = d.now()
		}
		switch {
		case !ok:
			<-d.posted
		case next > now && d.skipping:
			d.mu.Lock()
			d.origin = d.origin.Add(-d.clockTime(next - now))
			d.mu.Unlock()
		case next > now:
			d.timer.Reset(d.clockTime(next - now))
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

// now is the world's time if it does not lag.
func (d *Driver) now() time.Duration { return time.Since(d.origin) * d.speed }

// clockTime is how long a span of the world's time takes, rounded up.
func (d *Driver) clockTime(span time.Duration) time.Duration { return (span + d.speed - 1) / d.speed }

// Skip says whether the world jumps to each next event without waiting for the
// clock. That is sound while nothing outside takes part. Only the owner may call it.
func (d *Driver) Skip(skipping bool) { d.skipping = skipping }

// CatchUp runs the world up to the present. Call it between steps, after a long
// wait, so that the world's timers do not count that time.
func (d *Driver) CatchUp() { d.world.RunUntil(d.now()) }

// worldTime is the world's present. Only its owner may ask.
func (d *Driver) worldTime() time.Duration {
	if d.world == nil {
		return d.now()
	}
	return d.world.Now()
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
	d.inbox = append(d.inbox, letter{d.now(), fn})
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
	return first(done, d.Closed())
}

// Await calls fn on a goroutine of its own, where it may block, and has the
// running task of h wait for it. If the process dies meanwhile, fn runs on.
func (d *Driver) Await(h host.Host, fn func()) {
	task, returned := h.Self(), false
	go func() {
		fn()
		d.Post(func() {
			returned = true
			task.Wake()
		})
	}()
	for !returned {
		h.Park(host.Forever)
	}
}

// Closed is closed by Close.
func (d *Driver) Closed() <-chan struct{} { return d.ctx.Done() }

// Close closes the world, and fails every call that waits for it.
func (d *Driver) Close() {
	d.world.Close()
	d.reap()
	d.timer.Stop()
	d.world = nil
	d.takeInbox()
	d.cancel()
}

func (d *Driver) takeInbox() []letter {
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

// Package bridge lets ordinary goroutines use a simulated network, through
// net.Conn. Inside a testing/synctest bubble, their time and the world's are one
// virtual clock. Of our packages it imports sim.
//
// The bridge does not order goroutines, so a run through it need not replay.
package bridge

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// ErrStopped is returned once the bridge is closed, or its process has ended.
var ErrStopped = errors.New("the bridge to the simulation has stopped")

// Bridge is the only user of a world from Start to Close. It blocks on channels
// alone, because synctest does not count a wait for a mutex as idle.
type Bridge struct {
	world   *sim.World
	process *sim.Process
	calls   chan func()
	stopped chan struct{}
	closing bool
}

// Start keeps the world's time in step with package time. Connections are made
// from the given process. A world that is used in a bubble must be made in it.
//
//nolint:forbidigo // This is where the two clocks meet.
func Start(world *sim.World, process *sim.Process) *Bridge {
	b := &Bridge{world: world, process: process, calls: make(chan func()), stopped: make(chan struct{})}
	go b.drive(time.Now().Add(-world.Now()))
	return b
}

//nolint:forbidigo // This is where the two clocks meet.
func (b *Bridge) drive(origin time.Time) {
	defer close(b.stopped)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for !b.closing && b.process.Alive() {
		select {
		case <-timer.C:
			b.world.RunUntil(time.Since(origin))
		case call := <-b.calls:
			b.world.RunUntil(time.Since(origin))
			call()
		}
		if next, ok := b.world.NextTime(); ok {
			timer.Reset(next - time.Since(origin))
		}
	}
}

// Do calls fn between two of the world's events, where it may inject faults or
// read the world. fn must not wait.
func (b *Bridge) Do(fn func()) error {
	done := make(chan struct{})
	select {
	case b.calls <- func() { defer close(done); fn() }:
		<-done
		return nil
	case <-b.stopped:
		return ErrStopped
	}
}

// Close gives the world back to the caller. Open connections fail.
func (b *Bridge) Close() {
	_ = b.Do(func() { b.closing = true })
	<-b.stopped
}

// await runs fn as a task of the process. If ctx ends first, the task goes on.
func (b *Bridge) await(ctx context.Context, fn func(host.Host) error) error {
	result := make(chan error, 1)
	h := b.process.Host()
	if err := b.Do(func() { h.Go("bridge", func() { result <- fn(h) }) }); err != nil {
		return err
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-b.stopped:
		return ErrStopped
	}
}

// Dial has the signature of net.Dialer's DialContext, and reaches simulated
// addresses only.
func (b *Bridge) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	var simulated host.Conn
	var abandoned bool // Like simulated, this is touched only on the world's thread.
	err := b.await(ctx, func(h host.Host) (err error) {
		if simulated, err = h.Dial(address, dialTimeout); err == nil && abandoned {
			simulated.Close()
		}
		return err
	})
	if err != nil {
		_ = b.Do(func() {
			if abandoned = true; simulated != nil {
				simulated.Close()
			}
		})
		return nil, &net.OpError{Op: "dial", Net: network, Addr: simulatedAddress(address), Err: err}
	}
	return b.wrap(simulated, address), nil
}

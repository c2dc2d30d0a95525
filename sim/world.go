// Package sim is a deterministic simulator of machines, their clocks and
// disks, and the network between them. Code written against package host runs
// on it, and a seed decides everything that happens. It knows nothing of
// Kafka, and of our packages imports only host.
//
// A World is one thread of control: one goroutine at a time may use it. Worlds
// share nothing, so many can run in parallel.
package sim

import (
	"math/bits"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/oncesim/oncesim/sim/host"
)

// World is one simulated run. Its time starts at zero.
type World struct {
	// Hooks may be set or replaced at any time.
	Hooks Hooks

	config Config
	now    time.Duration
	events uint64
	digest uint64
	queue  queue
	random *Streams
	probes map[string]*int

	machines []*Machine
	byName   map[string]*Machine
	net      network

	fileBuffers fileBuffers

	stepping bool
	process  *Process // whose task or timer is running
	task     *task
	dying    []*Process // dead, with tasks still to unwind
	idle     []*coroutine
}

// New makes an empty world. Close it when the run is over.
func New(seed uint64, config Config) *World {
	return &World{
		config: config.withDefaults(),
		random: NewStreams(seed),
		probes: map[string]*int{},
		byName: map[string]*Machine{},
		net:    network{ports: map[string]*port{}},
	}
}

// Now is the true time, which no machine's clock need agree with.
func (w *World) Now() time.Duration { return w.now }

// Events is the number of steps taken.
func (w *World) Events() uint64 { return w.events }

// Digest hashes every byte delivered or written to a disk so far, and when.
func (w *World) Digest() uint64 { return w.digest }

// Probes returns how often each probe has been reached.
func (w *World) Probes() map[string]int {
	counts := make(map[string]int, len(w.probes))
	for name, count := range w.probes {
		counts[name] = *count
	}
	return counts
}

// NextTime is the time of the next event. It reports false if there is none.
func (w *World) NextTime() (time.Duration, bool) {
	if w.queue.hasReady() {
		return w.now, true
	}
	if first := w.queue.first(); first != nil {
		return first.at, true
	}
	return 0, false
}

// Step runs the next event: a task until it waits, a timer, a callback or a
// delivery. It reports false if there is none.
func (w *World) Step() bool {
	if w.stepping {
		panic("sim: Step called from inside an event")
	}
	e, at := w.queue.next(w.now)
	if e == nil {
		return false
	}
	w.now = at
	w.events++
	if e.owner != nil && e.owner.postpones(e) {
		return true
	}
	w.stepping = true
	e.target.fire()
	w.stepping = false
	if len(w.dying) > 0 {
		w.bury()
	}
	return true
}

// RunUntil runs every event up to and including time t, and leaves the clock there.
func (w *World) RunUntil(t time.Duration) {
	for at, ok := w.NextTime(); ok && at <= t; at, ok = w.NextTime() {
		w.Step()
	}
	w.now = max(w.now, t)
}

// Run steps until no event is left.
func (w *World) Run() {
	for w.Step() {
	}
}

// At calls fn at true time t, or as soon as possible if t has passed. fn runs
// on no machine: it may inject faults and start or wake tasks, but not wait.
// A panic in fn reaches the caller of Step.
func (w *World) At(t time.Duration, fn func()) host.Timer {
	c := &callback{world: w, fn: fn}
	c.target = c
	w.queue.schedule(&c.event, w.now, t)
	return c
}

// After is At for a time d from now.
func (w *World) After(d time.Duration, fn func()) host.Timer {
	return w.At(later(w.now, d), fn)
}

type callback struct {
	event
	world *World
	fn    func()
}

func (c *callback) Stop() { c.world.queue.cancel(&c.event) }

func (c *callback) fire() {
	// fn may call into a process's code, and that may call Exit.
	defer func() {
		if r := recover(); r != nil && r != errProcessEnded {
			panic(r)
		}
	}()
	c.fn()
}

// Close ends every process, without calling hooks, and releases the goroutines
// behind their tasks. It must not be called from inside an event.
func (w *World) Close() {
	w.Hooks = Hooks{}
	w.stepping, w.process, w.task = false, nil, nil // a task may have called runtime.Goexit
	for _, m := range w.machines {
		m.Kill()
	}
	w.bury()
	for _, c := range w.idle {
		c.stop()
	}
	w.idle = nil
	w.queue.clear()
}

// Observe folds something that happened outside the network and the disks into the digest.
func (w *World) Observe(p []byte) { w.record(0, 0, p) }

// LateRequests reports whether [Config.LateRequests] is in force.
func (w *World) LateRequests() bool { return w.config.LateRequests }

// EndLateRequests turns [Config.LateRequests] off, for connections that are abandoned from now on.
func (w *World) EndLateRequests() { w.config.LateRequests = false }

// record folds one observable fact into the digest.
func (w *World) record(subject, detail uint64, p []byte) {
	const odd = 0x9e3779b97f4a7c15
	d := w.digest
	for _, v := range [...]uint64{uint64(w.now), subject, detail, xxhash.Sum64(p)} {
		d = bits.RotateLeft64((d^v)*odd, 29)
	}
	w.digest = d
}

// later is t+d, which stops at host.Forever and never goes back.
func later(t, d time.Duration) time.Duration {
	return t + min(max(d, 0), host.Forever-t)
}

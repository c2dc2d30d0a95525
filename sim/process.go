package sim

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"github.com/oncesim/oncesim/sim/host"
)

// errProcessEnded is the panic that unwinds a dead process's tasks, and the
// error its calls get meanwhile.
var errProcessEnded = errors.New("sim: the process has ended")

// Process is one life of a program on a machine.
type Process struct {
	world   *World
	machine *Machine
	random  *rand.Rand

	tasks     []*task
	sockets   []*socket
	listeners []*listener
	openFiles int
	// turnWork is the bytes that the running task or timer has spent in its turn.
	turnWork int

	dead    bool
	exited  bool
	cause   error
	paused  bool
	frozen  *task    // paused in the middle of its turn
	backlog []*event // came due while paused
}

// Host is the process's view of the world. Code outside the process may call
// the methods that do not wait. Once the process is dead they have no effect.
func (p *Process) Host() host.Host { return (*processHost)(p) }

// Machine is where the process runs.
func (p *Process) Machine() *Machine { return p.machine }

// Alive is false once the process has been killed, has exited or has panicked.
func (p *Process) Alive() bool { return !p.dead }

// die cuts the process off from the world. Its tasks unwind later, in bury,
// because one of them may be the caller.
func (p *Process) die() {
	w := p.world
	p.dead = true
	p.machine.process = nil
	for _, x := range w.queue.ownedBy(p) {
		w.queue.cancel(x.event)
	}
	for i := range w.queue.ready.len() {
		if e := *w.queue.ready.at(i); e.owner == p {
			w.queue.cancel(e)
		}
	}
	for _, l := range p.listeners {
		l.unbind()
	}
	for len(p.sockets) > 0 {
		p.sockets[len(p.sockets)-1].release(segmentReset)
	}
	p.listeners, p.backlog = nil, nil
	w.dying = append(w.dying, p)
}

func (p *Process) exit(cause error) {
	if !p.dead {
		p.exited, p.cause = true, cause
		p.machine.trace("exit", "cause", cause)
		p.die()
	}
}

// bury unwinds the tasks of dead processes, unless an event is running.
func (w *World) bury() {
	for !w.stepping && len(w.dying) > 0 {
		p := w.dying[0]
		w.dying = slices.Delete(w.dying, 0, 1)
		w.stepping = true
		for _, t := range slices.Clone(p.tasks) {
			if t.coroutine != nil {
				t.fire()
			}
		}
		w.stepping = false
		p.tasks = nil
		if p.exited && w.Hooks.Exit != nil {
			w.Hooks.Exit(p, p.cause)
		}
	}
}

// recoverAs is deferred around a task or timer, and turns a panic into the end
// of the process. A panic in a process that is already dead means nothing.
func (p *Process) recoverAs(name string) {
	if r := recover(); r != nil && !p.dead {
		p.exit(&PanicError{Task: name, Value: r, Stack: debug.Stack()})
	}
}

// postpones reports whether e must wait for Resume, and keeps it until then.
func (p *Process) postpones(e *event) bool {
	switch {
	case !p.paused && p.frozen == nil:
		return false
	case p.frozen != nil && e == &p.frozen.event:
		return p.paused
	}
	e.ready = true
	p.backlog = append(p.backlog, e)
	return true
}

func (p *Process) releaseBacklog() {
	for _, e := range p.backlog {
		if e.ready {
			p.world.queue.makeReady(e)
		}
	}
	p.backlog = nil
}

// afterHook makes a kill or a pause by a hook take effect on the running code.
func (p *Process) afterHook() {
	switch w := p.world; {
	case w.process != p:
	case p.dead:
		panic(errProcessEnded)
	case p.paused && w.task != nil && !w.task.inPlace:
		p.frozen = w.task
		p.frozen.yield()
		p.frozen = nil
		p.releaseBacklog()
	}
}

// running is the calling task, which is about to wait.
func (p *Process) running() *task {
	switch w := p.world; {
	case p.dead:
		panic(errProcessEnded)
	case w.task == nil || w.process != p:
		panic("sim: only a task of the process may wait, not a timer or outside code")
	}
	return p.world.task
}

// processHost keeps the methods of host.Host out of Process's own API.
type processHost Process

func (h *processHost) Now() time.Duration { return h.machine.now() }
func (h *processHost) UnixMilli() int64   { return h.machine.WallClock().UnixMilli() }
func (h *processHost) Rand() *rand.Rand   { return h.random }
func (h *processHost) Self() host.Task    { return (*Process)(h).running() }
func (h *processHost) Tracing() bool      { return h.world.Tracing() && !h.dead }
func (h *processHost) Disk() host.Disk    { return (*folder)(h) }

func (h *processHost) Go(name string, fn func()) {
	if h.dead {
		return
	}
	t := &task{name: name, fn: fn, place: len(h.tasks)}
	t.target, t.owner = t, (*Process)(h)
	h.tasks = append(h.tasks, t)
	h.world.queue.makeReady(&t.event)
}

func (h *processHost) After(d time.Duration, fn func()) host.Timer {
	t := &timer{fn: fn}
	t.target, t.owner = t, (*Process)(h)
	if !h.dead {
		h.machine.schedule(&t.event, h.machine.deadline(d))
	}
	return t
}

func (h *processHost) Park(timeout time.Duration) bool {
	reason := parked
	if timeout <= 0 {
		reason = sleeping
	}
	return (*Process)(h).running().wait(reason, h.machine.deadline(timeout))
}

func (h *processHost) Sleep(d time.Duration) {
	(*Process)(h).running().wait(sleeping, h.machine.deadline(d))
}

func (h *processHost) Spend(bytes int) {
	config := &h.world.config
	h.turnWork += bytes
	if took := config.timeFor(h.turnWork); took > config.LongestTurn {
		panic(fmt.Sprintf("sim: the process was silent for %v, while one task worked without waiting", took))
	}
}

func (h *processHost) Compute(work func() int) { h.Sleep(h.world.config.timeFor(work())) }

func (h *processHost) Exit(cause error) {
	(*Process)(h).exit(cause)
	panic(errProcessEnded)
}

func (h *processHost) Probe(name string) { h.probe(name, false) }

func (h *processHost) ProbeStall(name string) {
	if stall := h.probe(name, h.world.task != nil && h.world.process == (*Process)(h)); stall > 0 {
		h.machine.trace("stall", "probe", name, "for", stall)
		h.Sleep(stall)
	}
}

func (h *processHost) probe(name string, canStall bool) time.Duration {
	if h.dead {
		return 0
	}
	p := (*Process)(h)
	stall := p.Reach(name, canStall)
	p.afterHook()
	return stall
}

// Reach is for a hook that sees the process get to a probe. The stall is the hook's to carry out.
func (p *Process) Reach(name string, canStall bool) (stall time.Duration) {
	w := p.world
	count := w.probes[name]
	if count == nil {
		count = new(int)
		w.probes[name] = count
	}
	*count++
	if w.Hooks.Probe == nil {
		return 0
	}
	stall = w.Hooks.Probe(ProbeHit{Process: p, Name: name, Count: *count, CanStall: canStall})
	if !canStall {
		return 0
	}
	return stall
}

func (h *processHost) Trace(event string, attrs ...any) {
	if !h.dead {
		h.machine.trace(event, attrs...)
	}
}

package oshost

import (
	"runtime/debug"
	"sync"
	"time"

	"github.com/oncesim/oncesim/sim/host"
)

// turns is the one big lock of a host: one task runs at a time. Turns go in the
// order that tasks became ready, as in the simulator.
type turns struct {
	mu          sync.Mutex
	running     *task
	first, last *task // ready
}

type task struct {
	host   *Host
	turn   chan struct{}
	timer  *time.Timer
	next   *task
	parked bool // guarded by turns.mu
	// inCallback is set while the task runs a timer's function.
	inCallback bool
}

// enqueue makes t ready. Like passTurn, it needs g.mu.
func (g *turns) enqueue(t *task) {
	if g.first == nil {
		g.first = t
	} else {
		g.last.next = t
	}
	g.last = t
	if g.running == nil {
		g.passTurn()
	}
}

func (g *turns) passTurn() {
	g.running = g.first
	if t := g.running; t != nil {
		g.first, t.next = t.next, nil
		t.turn <- struct{}{}
	}
}

func (g *turns) release() {
	g.mu.Lock()
	g.passTurn()
	g.mu.Unlock()
}

// Go starts a task. It is safe from any goroutine.
func (h *Host) Go(name string, fn func()) {
	g, t := h.turns, &task{host: h, turn: make(chan struct{}, 1)}
	g.mu.Lock()
	defer g.mu.Unlock()
	if h.dead.Load() {
		return
	}
	h.goroutines.Go(func() {
		<-t.turn
		defer g.release()
		returned := false
		defer func() {
			r := recover()
			if returned || h.dead.Load() {
				return
			}
			if r == nil {
				r = "runtime.Goexit was called" // as by t.Fatal; Do must not wait for ever
			}
			h.end(&PanicError{Task: name, Value: r, Stack: debug.Stack()})
		}()
		if !h.dead.Load() {
			fn()
		}
		returned = true
	})
	g.enqueue(t)
}

// running is the calling task, which is about to wait.
func (h *Host) running() *task {
	h.turns.mu.Lock()
	t := h.turns.running
	h.turns.mu.Unlock()
	switch {
	case h.dead.Load():
		panic(ErrEnded)
	case t == nil || t.host != h || t.inCallback:
		panic("oshost: only a task of the host may wait, not a timer or outside code")
	}
	return t
}

// Self is the running task.
func (h *Host) Self() host.Task { return h.running() }

// Park waits until the running task is woken or the timeout passes.
func (h *Host) Park(timeout time.Duration) bool {
	g, t := h.turns, h.running()
	if timeout <= 0 {
		t.yield()
		return false
	}
	g.mu.Lock()
	t.parked = true
	g.passTurn()
	g.mu.Unlock()

	woken := true
	select {
	case <-t.turn:
	case <-t.alarm(timeout):
		woken = !t.unpark()
		<-t.turn
	case <-h.ctx.Done():
		t.unpark()
		<-t.turn
	}
	t.resumed()
	return woken
}

// Wake is safe from any goroutine.
func (t *task) Wake() { t.unpark() }

func (t *task) unpark() bool {
	g := t.host.turns
	g.mu.Lock()
	defer g.mu.Unlock()
	if !t.parked {
		return false
	}
	t.parked = false
	g.enqueue(t)
	return true
}

// Sleep waits for d.
func (h *Host) Sleep(d time.Duration) { h.running().await(nil, d) }

// Spend does nothing: here work has taken its time already.
func (h *Host) Spend(int) {}

// Compute runs work in parallel with the host's other tasks.
func (h *Host) Compute(work func() int) { h.running().outside(func() { work() }) }

// outside runs a blocking call while other tasks take their turns.
func (t *task) outside(call func()) {
	t.host.turns.release()
	func() {
		defer t.awaitTurn() // a panic must unwind in the task's own turn too
		call()
	}()
	t.resumed()
}

func (t *task) awaitTurn() {
	g := t.host.turns
	g.mu.Lock()
	g.enqueue(t)
	g.mu.Unlock()
	<-t.turn
}

func (t *task) yield() { t.outside(func() {}) }

// await waits for a signal, and reports false if the timeout came first.
func (t *task) await(signal <-chan struct{}, timeout time.Duration) (signalled bool) {
	t.outside(func() {
		select {
		case <-signal:
			signalled = true
		case <-t.alarm(timeout):
		case <-t.host.ctx.Done():
		}
	})
	return signalled
}

func (t *task) alarm(timeout time.Duration) <-chan time.Time {
	switch {
	case timeout == host.Forever:
		return nil
	case t.timer == nil:
		t.timer = time.NewTimer(timeout)
	default:
		t.timer.Reset(timeout)
	}
	return t.timer.C
}

// resumed unwinds the task if its host ended while it waited.
func (t *task) resumed() {
	if t.host.dead.Load() {
		panic(ErrEnded)
	}
}

// deadline is the reading of Now after a timeout, or host.Forever.
func (h *Host) deadline(timeout time.Duration) time.Duration {
	now := h.Now()
	return now + min(max(timeout, 0), host.Forever-now)
}

// until undoes deadline.
func (h *Host) until(deadline time.Duration) time.Duration {
	if deadline == host.Forever {
		return host.Forever
	}
	return deadline - h.Now()
}

// notify leaves a signal on a channel with room for one.
func notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

package sim

import (
	"iter"
	"runtime"
	"time"
)

// waitReason says what, beside its deadline, may end a task's wait.
type waitReason uint8

const (
	notWaiting waitReason = iota
	sleeping              // nothing
	parked                // Wake
	blocked               // its socket or listener
)

type task struct {
	event
	name      string
	fn        func()
	place     int // in owner.tasks
	coroutine *coroutine
	reason    waitReason
	woken     bool
	// dispatch is set while the task waits in Dispatch, and inPlace while that is served on another stack.
	dispatch *dispatch
	inPlace  bool
}

// coroutine runs one task after another, and keeps the stack they have grown.
type coroutine struct {
	task   *task
	resume func() (struct{}, bool)
	yield  func(struct{}) bool
	stop   func()
}

func (w *World) takeCoroutine() *coroutine {
	if n := len(w.idle); n > 0 {
		c := w.idle[n-1]
		w.idle = w.idle[:n-1]
		return c
	}
	c := &coroutine{}
	c.resume, c.stop = iter.Pull(func(yield func(struct{}) bool) {
		c.yield = yield
		growStack()
		for more := true; more; more = yield(struct{}{}) {
			c.task.run()
			c.task = nil
			w.idle = append(w.idle, c)
		}
	})
	return c
}

// growStack makes the stack as large as most tasks need while it is empty.
// Growing it in mid-call costs a walk over every frame.
//
//go:noinline
func growStack() {
	var frame [12 << 10]byte
	runtime.KeepAlive(&frame)
}

func (t *task) run() {
	defer t.retire()
	defer t.owner.recoverAs(t.name)
	t.fn()
}

func (t *task) retire() {
	p := t.owner
	last := len(p.tasks) - 1
	p.tasks[t.place] = p.tasks[last]
	p.tasks[t.place].place = t.place
	p.tasks[last] = nil
	p.tasks = p.tasks[:last]
	t.fn, t.coroutine = nil, nil
}

func (t *task) fire() {
	w := t.owner.world
	if t.coroutine == nil {
		t.coroutine = w.takeCoroutine()
		t.coroutine.task = t
	}
	t.reason = notWaiting
	t.owner.turnWork = 0
	w.process, w.task = t.owner, t
	resume := true
	if t.mayServeInPlace() {
		resume = t.serveInPlace()
	}
	if resume {
		t.coroutine.resume()
	}
	w.process, w.task = nil, nil
}

func (t *task) yield() {
	if t.inPlace {
		panic("sim: the function given to Dispatch must not wait")
	}
	t.coroutine.yield(struct{}{})
	if t.owner.dead {
		panic(errProcessEnded)
	}
}

// wait reports false if the deadline, on the machine's clock, came first. It
// yields even if that has passed, so that a busy loop spends events and a
// budget can stop it.
func (t *task) wait(reason waitReason, deadline time.Duration) bool {
	t.reason, t.woken = reason, false
	t.owner.machine.schedule(&t.event, deadline)
	t.yield()
	return t.woken
}

func (t *task) Wake() {
	// Processes can share memory, but a dead one's deferred calls must not count.
	if caller := t.owner.world.process; caller == nil || !caller.dead {
		t.wake(parked)
	}
}

// unblock wakes the task, if any, that waits on a socket or a listener.
func (t *task) unblock() {
	if t != nil {
		t.wake(blocked)
	}
}

func (t *task) wake(reason waitReason) {
	if t.reason != reason || t.owner.dead {
		return
	}
	t.reason, t.woken = notWaiting, true
	if !t.ready {
		t.owner.world.queue.makeReady(&t.event)
	}
}

type timer struct {
	event
	fn func()
}

func (t *timer) Stop() { t.owner.world.queue.cancel(&t.event) }

func (t *timer) fire() {
	w := t.owner.world
	t.owner.turnWork = 0
	w.process = t.owner
	t.run()
	w.process = nil
}

func (t *timer) run() {
	defer t.owner.recoverAs("timer")
	t.fn()
}

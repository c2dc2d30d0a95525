package sim

import "github.com/oncesim/oncesim/sim/host"

// dispatch is a task's order to call read on its behalf. Most turns of a run serve a frame
// between two nodes, and this spares them the switch to the task's stack and back.
type dispatch struct {
	socket *socket
	read   func() (more bool)
	done   bool
}

// Dispatch implements host.Dispatcher.
func (s *socket) Dispatch(read func() (more bool)) {
	t, d := s.process.running(), &dispatch{socket: s, read: read}
	for d.serve(); !d.done; d.serve() {
		s.reader, t.dispatch = t, d
		t.wait(blocked, host.Forever)
		s.reader, t.dispatch = nil, nil
	}
}

// serve calls read for as long as it would not wait.
func (d *dispatch) serve() {
	s := d.socket
	for !d.done && (s.in.unread() > 0 || s.closed || s.eof || s.reset) {
		d.done = !d.read()
	}
}

// mayServeInPlace is false if the turn needs the task's own stack: to unwind, or to stop halfway.
func (t *task) mayServeInPlace() bool {
	wontPause := t.owner.world.Hooks.WontPause
	return t.dispatch != nil && !t.owner.dead && wontPause != nil && wontPause()
}

// serveInPlace takes the task's turn on the caller's stack. It reports whether Dispatch should now return.
func (t *task) serveInPlace() (done bool) {
	defer t.owner.recoverAs(t.name)
	t.inPlace = true
	defer func() { t.inPlace = false }()
	t.dispatch.serve()
	if !t.dispatch.done {
		t.reason = blocked
	}
	return t.dispatch.done
}

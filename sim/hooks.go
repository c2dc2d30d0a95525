package sim

import (
	"fmt"
	"time"
)

// Hooks watch a world. Any may be nil. All but Close and Trace may inject
// faults, even into the process that is running, and none may wait. Byte
// slices are valid only during the call and must not be changed.
type Hooks struct {
	// Probe is called at each probe. If hit.CanStall, the task then waits for
	// the duration returned.
	Probe func(hit ProbeHit) (stall time.Duration)
	// Exit is called after a process has ended itself, with the cause it gave
	// to host.Exit or with a *PanicError. Kill and PowerOff do not call it.
	Exit func(p *Process, cause error)
	// Alter is called before each Conn.Write, and returns the bytes to send in its
	// place, which may be none. It must not strike a process.
	Alter func(c *Conn, dir Direction, p []byte) []byte
	// Write is called after each Conn.Write, and decides the fate of its bytes.
	Write func(c *Conn, dir Direction, p []byte) Action
	// Deliver is called as bytes reach a live receiver, before it reads them.
	Deliver func(c *Conn, dir Direction, p []byte)
	// Close is called once for each end of a connection, the one that writes
	// in direction dir, when its process closes it or dies.
	Close func(c *Conn, dir Direction)
	// WontPause may promise that no hook will pause a process during the next event. The
	// event is then quicker, and otherwise the same.
	WontPause func() bool
	// Trace receives what processes trace, and the simulator's own events.
	Trace func(TraceEvent)
}

// ProbeHit is one arrival at a probe.
type ProbeHit struct {
	Process *Process
	Name    string
	// Count is how often any process has reached this probe, this time included.
	Count    int
	CanStall bool
}

// Action is what happens to a write. The zero value delivers it.
type Action struct {
	// Hold delays the write, and so all that follows it in its direction.
	Hold time.Duration
	// Drop loses the write and all that follows it in its direction.
	Drop bool
	// Reset loses the write and resets the connection.
	Reset bool
	// Replace, if not nil, is sent in place of the write.
	Replace []byte
}

// TraceEvent is one line of a trace.
type TraceEvent struct {
	Time time.Duration
	// Machine is empty for an event of the world itself.
	Machine string
	Event   string
	// Attrs alternates keys and values, as in log/slog.
	Attrs []any
}

// PanicError is a panic in a task or a timer. It ends that process only.
type PanicError struct {
	// Task is the task's name, or "timer".
	Task  string
	Value any
	// Stack holds addresses, so it differs between replays.
	Stack []byte
}

func (e *PanicError) Error() string { return fmt.Sprintf("panic in %s: %v", e.Task, e.Value) }

// Tracing reports whether Trace has a listener.
func (w *World) Tracing() bool { return w.Hooks.Trace != nil }

// Trace adds an event to the trace.
func (w *World) Trace(machine, event string, attrs ...any) {
	if w.Hooks.Trace != nil {
		w.Hooks.Trace(TraceEvent{Time: w.now, Machine: machine, Event: event, Attrs: attrs})
	}
}

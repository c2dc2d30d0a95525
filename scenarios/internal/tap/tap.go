// Package tap finds Kafka's frames in the bytes of simulated connections, and
// tells a list of listeners what happens in a world. It may import sim.
package tap

import (
	"time"

	"github.com/oncesim/oncesim/sim"
)

// Listener hears of a run. Any field may be nil, and what nobody listens to
// costs nothing. The rules of [sim.Hooks] apply: no function may wait.
type Listener struct {
	// Probe may ask for a stall, and the longest is granted.
	Probe func(sim.ProbeHit) (stall time.Duration)
	Exit  func(p *sim.Process, cause error)
	// Event receives the world's trace, with an event "probe" for each probe.
	Event func(sim.TraceEvent)
	// Write receives bytes as they are written, whatever they hold.
	Write func(c *sim.Conn, dir sim.Direction, p []byte)
	// Header hears of each frame, those between nodes too, and decides the fate
	// of the write that completes its header. It costs no copy.
	Header func(Header) sim.Action
	// Sent receives each whole request and reply, and Arrived the same message
	// when its last byte reaches a live receiver. Both may keep it.
	Sent, Arrived func(*Message)
}

// tap holds the functions of all listeners, by kind.
type tap struct {
	world         *sim.World
	probe         []func(sim.ProbeHit) time.Duration
	exit          []func(*sim.Process, error)
	event         []func(sim.TraceEvent)
	write         []func(*sim.Conn, sim.Direction, []byte)
	header        []func(Header) sim.Action
	sent, arrived []func(*Message)
}

// Attach sets the world's hooks, once and before its first event. Listeners are
// called in the order given, so those that inject faults should come last.
func Attach(world *sim.World, listeners ...Listener) {
	t := &tap{world: world}
	for _, l := range listeners {
		t.add(l)
	}
	world.Hooks = sim.Hooks{Probe: t.probed, Exit: t.exited, Write: t.written}
	if len(t.event) > 0 {
		world.Hooks.Trace = func(e sim.TraceEvent) { tell(t.event, e) }
	}
	if len(t.arrived) > 0 {
		world.Hooks.Deliver = t.delivered
		world.Hooks.Close = func(c *sim.Conn, dir sim.Direction) { t.splitter(c).streams[dir].closed = true }
	}
}

func (t *tap) add(l Listener) {
	if l.Probe != nil {
		t.probe = append(t.probe, l.Probe)
	}
	if l.Exit != nil {
		t.exit = append(t.exit, l.Exit)
	}
	if l.Event != nil {
		t.event = append(t.event, l.Event)
	}
	if l.Write != nil {
		t.write = append(t.write, l.Write)
	}
	if l.Header != nil {
		t.header = append(t.header, l.Header)
	}
	if l.Sent != nil {
		t.sent = append(t.sent, l.Sent)
	}
	if l.Arrived != nil {
		t.arrived = append(t.arrived, l.Arrived)
	}
}

func tell[T any](listeners []func(T), news T) {
	for _, listen := range listeners {
		listen(news)
	}
}

func (t *tap) probed(hit sim.ProbeHit) (stall time.Duration) {
	if len(t.event) > 0 {
		t.world.Trace(hit.Process.Machine().Name(), "probe", "name", hit.Name, "count", hit.Count)
	}
	for _, listen := range t.probe {
		stall = max(stall, listen(hit))
	}
	return stall
}

func (t *tap) exited(p *sim.Process, cause error) {
	for _, listen := range t.exit {
		listen(p, cause)
	}
}

func (t *tap) splitter(c *sim.Conn) *splitter {
	if c.State == nil {
		c.State = &splitter{conn: c, keepsMessages: len(t.sent)+len(t.arrived) > 0}
	}
	return c.State.(*splitter)
}

func (t *tap) written(c *sim.Conn, dir sim.Direction, p []byte) (action sim.Action) {
	for _, listen := range t.write {
		listen(c, dir, p)
	}
	s := t.splitter(c)
	for len(p) > 0 {
		header, whole := s.advance(dir, &p)
		if whole != nil {
			whole.Sent = t.world.Now()
			if len(t.arrived) > 0 {
				s.streams[dir].inFlight = append(s.streams[dir].inFlight, whole)
			}
			tell(t.sent, whole)
		}
		if header == nil {
			continue
		}
		for _, listen := range t.header {
			wish := listen(*header)
			action.Hold = max(action.Hold, wish.Hold)
			action.Drop = action.Drop || wish.Drop
			action.Reset = action.Reset || wish.Reset
		}
	}
	return action
}

func (t *tap) delivered(c *sim.Conn, dir sim.Direction, p []byte) {
	s := &t.splitter(c).streams[dir]
	s.delivered += int64(len(p))
	for len(s.inFlight) > 0 && s.inFlight[0].end <= s.delivered {
		m := s.inFlight[0]
		s.inFlight = s.inFlight[1:]
		m.Arrived = t.world.Now()
		m.Abandoned = dir == sim.Request && s.closed
		tell(t.arrived, m)
	}
}

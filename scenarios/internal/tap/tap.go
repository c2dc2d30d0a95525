// Package tap finds Kafka's frames in the bytes of simulated connections, and
// tells a list of listeners what happens in a world. It may import sim.
package tap

import (
	"slices"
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
	// Alter sees each write that is one whole request or reply, before it is sent, and
	// may return bytes to send in its place. The Frame is valid only during the call.
	Alter func(Message) (other []byte, changed bool)
	// Write receives bytes as they are written, whatever they hold.
	Write func(c *sim.Conn, dir sim.Direction, p []byte)
	// Header hears of each frame, those between nodes too, and decides the fate
	// of the write that completes its header. It costs no copy.
	Header func(Header) sim.Action
	// NodeFrame decides the fate of each frame of our nodes' own protocol. It costs no copy.
	NodeFrame func(NodeFrame) sim.Action
	// Opaque picks the connections whose protocol is unknown. Each of their writes counts as
	// one frame between nodes, of which only Write and Header hear.
	Opaque func(*sim.Conn) bool
	// Sent receives each whole request and reply, and Arrived the same message
	// when its last byte reaches a live receiver. Both may keep it.
	Sent, Arrived func(*Message)
}

type tap struct {
	world     *sim.World
	listeners []Listener
	// These are the listeners' functions that every write is shown to.
	writes  []func(*sim.Conn, sim.Direction, []byte)
	headers []func(Header) sim.Action
	// nodeFrame is the first listener's, since two could not both replace a frame.
	nodeFrame func(NodeFrame) sim.Action
	// keepsMessages and followsArrivals are true if anybody listens to those.
	keepsMessages, followsArrivals bool
}

// Attach sets the world's hooks, once and before its first event. Listeners are
// called in the order given, so those that inject faults should come last.
func Attach(world *sim.World, listeners ...Listener) {
	t := &tap{world: world, listeners: listeners}
	world.Hooks = sim.Hooks{Probe: t.probed, Exit: t.exited, Write: t.written}
	for _, l := range listeners {
		t.keepsMessages = t.keepsMessages || l.Sent != nil || l.Arrived != nil
		if l.Write != nil {
			t.writes = append(t.writes, l.Write)
		}
		if l.Header != nil {
			t.headers = append(t.headers, l.Header)
		}
		if t.nodeFrame == nil {
			t.nodeFrame = l.NodeFrame
		}
		if l.Alter != nil {
			world.Hooks.Alter = t.altered
		}
		if l.Event != nil {
			world.Hooks.Trace = t.traced
		}
		if l.Arrived != nil {
			t.followsArrivals = true
			world.Hooks.Deliver, world.Hooks.Close = t.delivered, t.closed
		}
	}
}

func (t *tap) traced(e sim.TraceEvent) {
	for _, l := range t.listeners {
		if l.Event != nil {
			l.Event(e)
		}
	}
}

func (t *tap) probed(hit sim.ProbeHit) (stall time.Duration) {
	if t.world.Tracing() {
		t.world.Trace(hit.Process.Machine().Name(), "probe", "name", hit.Name, "count", hit.Count)
	}
	for i := range t.listeners {
		if probe := t.listeners[i].Probe; probe != nil {
			stall = max(stall, probe(hit))
		}
	}
	return stall
}

func (t *tap) exited(p *sim.Process, cause error) {
	for _, l := range t.listeners {
		if l.Exit != nil {
			l.Exit(p, cause)
		}
	}
}

func (t *tap) closed(c *sim.Conn, dir sim.Direction) { t.splitter(c).streams[dir].closed = true }

func (t *tap) splitter(c *sim.Conn) *splitter {
	if c.State == nil {
		opaque := slices.ContainsFunc(t.listeners, func(l Listener) bool { return l.Opaque != nil && l.Opaque(c) })
		c.State = &splitter{conn: c, opaque: opaque, keepsMessages: t.keepsMessages}
	}
	return c.State.(*splitter)
}

func (t *tap) written(c *sim.Conn, dir sim.Direction, p []byte) (action sim.Action) {
	for _, write := range t.writes {
		write(c, dir, p)
	}
	s := t.splitter(c)
	if s.opaque {
		return t.headerSent(action, Header{Conn: c, Dir: dir, Key: opaqueKey})
	}
	if s.replaced != nil {
		// Arrivals are told by the bytes that really travel.
		s.streams[dir].written += int64(len(p) - len(s.replaced))
		p, s.replaced = s.replaced, nil
	}
	if s.isNodeFrame(dir, p) {
		return t.nodeFrameSent(s, dir, p)
	}
	for len(p) > 0 {
		header, whole := s.advance(dir, &p)
		if whole == nil {
			if header != nil {
				action = t.headerSent(action, *header)
			}
			continue
		}
		whole.Sent = t.world.Now()
		if t.followsArrivals {
			s.streams[dir].inFlight = append(s.streams[dir].inFlight, whole)
		}
		for _, l := range t.listeners {
			if l.Sent != nil {
				l.Sent(whole)
			}
			if header != nil && l.Header != nil {
				action = harsher(action, l.Header(*header))
			}
		}
	}
	return action
}

func (t *tap) headerSent(action sim.Action, h Header) sim.Action {
	for _, decide := range t.headers {
		action = harsher(action, decide(h))
	}
	return action
}

// harsher adds a listener's wish to the fate of a write.
func harsher(action, wish sim.Action) sim.Action {
	action.Hold = max(action.Hold, wish.Hold)
	action.Drop = action.Drop || wish.Drop
	action.Reset = action.Reset || wish.Reset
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
		for _, l := range t.listeners {
			if l.Arrived != nil {
				l.Arrived(m)
			}
		}
	}
}

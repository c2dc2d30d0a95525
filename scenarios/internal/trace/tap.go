// Package trace makes a simulated run readable: it decodes the Kafka requests
// and replies on the wire, and lays them out with the simulator's and the
// broker's events, as text or as the timeline of a report. It may import
// checker, faults and sim.
package trace

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/sim"
)

// lateAfter is the delay from which a message's arrival is worth its own line.
const lateAfter = 250 * time.Millisecond

// Message is a Kafka request or reply.
type Message struct {
	Conn        *sim.Conn
	Dir         sim.Direction
	Correlation int32
	Sent        time.Duration
	// Name is such as "EndTxn v5", and Fields is the body.
	Name, Fields string
	// Request is what a reply answers.
	Request *Message
	// Markers are those that a WriteTxnMarkers request asks for.
	Markers []kmsg.WriteTxnMarkersRequestMarker

	key, version int16
	// end is where the frame ends in its stream.
	end int
}

// Listener receives a run's events in order.
type Listener interface {
	Event(sim.TraceEvent)
	Sent(*Message)
	// ArrivedLate reports a message that was long on its way, or whose sender
	// has given up the connection.
	ArrivedLate(m *Message, abandoned bool)
}

type tap struct {
	world    *sim.World
	listener Listener
	conns    map[uint64]*stream
}

// stream is both directions of a connection.
type stream struct {
	written, delivered [2]int
	partial            [2][]byte
	inFlight           [2][]*Message
	closed             [2]bool
	unanswered         []*Message
}

// Attach adds a listener to the world's hooks. Listening does not change a run.
func Attach(world *sim.World, listener Listener) {
	t := &tap{world: world, listener: listener, conns: map[uint64]*stream{}}
	hooks := &world.Hooks
	write, probe := hooks.Write, hooks.Probe
	hooks.Trace, hooks.Deliver, hooks.Close = listener.Event, t.delivered, t.closed
	hooks.Write = func(c *sim.Conn, dir sim.Direction, p []byte) sim.Action {
		t.written(c, dir, p)
		return write(c, dir, p)
	}
	hooks.Probe = func(hit sim.ProbeHit) time.Duration {
		world.Trace(hit.Process.Machine().Name(), "probe", "name", hit.Name, "count", hit.Count)
		return probe(hit)
	}
}

func (t *tap) stream(c *sim.Conn) *stream {
	if t.conns[c.ID] == nil {
		t.conns[c.ID] = &stream{}
	}
	return t.conns[c.ID]
}

func (t *tap) written(c *sim.Conn, dir sim.Direction, p []byte) {
	const lengthBytes = 4
	s := t.stream(c)
	p = append(s.partial[dir], p...)
	for len(p) >= lengthBytes {
		size := lengthBytes + int(binary.BigEndian.Uint32(p))
		if size > len(p) {
			break
		}
		s.written[dir] += size
		m := &Message{Conn: c, Dir: dir, Sent: t.world.Now(), end: s.written[dir]}
		if s.decode(m, p[lengthBytes:size]) {
			s.inFlight[dir] = append(s.inFlight[dir], m)
			t.listener.Sent(m)
		}
		p = p[size:]
	}
	s.partial[dir] = p
}

// decode reports false for a frame that is not Kafka's.
func (s *stream) decode(m *Message, frame []byte) bool {
	if len(frame) < 4 || int16(binary.BigEndian.Uint16(frame)) < 0 {
		return false
	}
	r := &kbin.Reader{Src: frame}
	if m.Dir == sim.Reply {
		m.Correlation = r.Int32()
		i := slices.IndexFunc(s.unanswered, func(request *Message) bool { return request.Correlation == m.Correlation })
		if i < 0 {
			return false
		}
		m.Request = s.unanswered[i]
		s.unanswered = slices.Delete(s.unanswered, 0, i+1)
		m.Name, m.Fields = m.Request.Name, describeReply(m.Request.key, m.Request.version, r)
		return true
	}
	m.key, m.version, m.Correlation = r.Int16(), r.Int16(), r.Int32()
	request := kmsg.RequestForKey(m.key)
	if request == nil {
		return false
	}
	m.Name, m.Fields = describeRequest(request, m.version, r)
	if markers, ok := request.(*kmsg.WriteTxnMarkersRequest); ok {
		m.Markers = markers.Markers
	}
	s.unanswered = append(s.unanswered, m)
	return true
}

func (t *tap) delivered(c *sim.Conn, dir sim.Direction, p []byte) {
	s := t.stream(c)
	s.delivered[dir] += len(p)
	for len(s.inFlight[dir]) > 0 && s.inFlight[dir][0].end <= s.delivered[dir] {
		m := s.inFlight[dir][0]
		s.inFlight[dir] = s.inFlight[dir][1:]
		if abandoned := dir == sim.Request && s.closed[dir]; abandoned || t.world.Now()-m.Sent >= lateAfter {
			t.listener.ArrivedLate(m, abandoned)
		}
	}
}

func (t *tap) closed(c *sim.Conn, dir sim.Direction) {
	s := t.stream(c)
	if s.closed[dir] = true; s.closed[sim.Request] && s.closed[sim.Reply] {
		delete(t.conns, c.ID)
	}
}

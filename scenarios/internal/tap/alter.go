package tap

import (
	"encoding/binary"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/sim"
)

// altered returns the bytes that travel in place of a write. Listeners hear of a request as its
// client wrote it and of a reply as it was altered, so that they see what the client saw.
func (t *tap) altered(c *sim.Conn, dir sim.Direction, p []byte) []byte {
	s := t.splitter(c)
	if s.opaque || len(s.unanswered) == 0 && s.isNodeFrame(dir, p) {
		return p
	}
	m, ok := s.wholeMessage(dir, p)
	if !ok {
		return p
	}
	for _, l := range t.listeners {
		if l.Alter == nil {
			continue
		}
		other, changed := l.Alter(m)
		if !changed {
			continue
		}
		if dir == sim.Request {
			s.replaced = p
		}
		return other
	}
	return p
}

// wholeMessage returns the request or reply that p is, unless it is less or more than one.
func (s *splitter) wholeMessage(dir sim.Direction, p []byte) (Message, bool) {
	r := kbin.Reader{Src: p}
	size := r.Int32()
	m := Message{Header: Header{Conn: s.conn, Dir: dir}, Frame: r.Src}
	if !s.streams[dir].betweenFrames() || int(size) != len(m.Frame) {
		return m, false
	}
	if dir == sim.Request {
		m.Key, m.Version, m.Correlation = r.Int16(), r.Int16(), r.Int32()
		return m, r.Ok() && m.Key >= 0
	}
	m.Correlation = r.Int32()
	i := slices.IndexFunc(s.unanswered, func(r request) bool { return r.correlation == m.Correlation })
	if i < 0 {
		return m, false
	}
	m.Key, m.Version = s.unanswered[i].key, s.unanswered[i].version
	return m, r.Ok()
}

// RequestFrame encodes a request, with its length.
func RequestFrame(correlation int32, request kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("oncesim")).AppendRequest(nil, request, correlation)
}

// ReplyFrame encodes a response, with its length.
func ReplyFrame(correlation int32, response kmsg.Response) []byte {
	frame := kbin.AppendInt32(make([]byte, lengthBytes), correlation)
	if response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16() {
		frame = append(frame, 0) // no tags
	}
	frame = response.AppendTo(frame)
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-lengthBytes))
	return frame
}

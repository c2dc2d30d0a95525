package tap

import (
	"encoding/binary"
	"slices"

	"github.com/oncesim/oncesim/sim"
)

// A frame is a length, and that many bytes. Those of a request begin with its
// API key, version and correlation id, and those of a reply with the id alone.
const (
	lengthBytes        = 4
	requestHeaderBytes = 8
	replyHeaderBytes   = 4
)

// splitter follows both directions of one connection.
type splitter struct {
	conn          *sim.Conn
	opaque        bool
	keepsMessages bool
	streams       [2]stream
	// unanswered holds requests in the order sent, which is the order of replies.
	unanswered []request
	// firstNodeFrame and nodeFrames, by direction, are of a connection between nodes.
	firstNodeFrame []byte
	nodeFrames     [2]int
	// replaced is the request that is being written, if other bytes travel in its place.
	replaced []byte
}

type request struct {
	key, version int16
	correlation  int32
	message      *Message
}

// stream is one direction. It is in the body of a frame while rest > 0, and
// otherwise it gathers the next frame's length and header in head.
type stream struct {
	head     [lengthBytes + requestHeaderBytes]byte
	gathered int
	rest     int64
	header   Header
	// message is the frame under way, if it is being kept.
	message *Message
	written int64

	// These serve the listeners to arrivals.
	delivered int64
	inFlight  []*Message
	closed    bool
}

// advance takes bytes off the front of p, at most to the end of a frame. It
// returns the header and the message that they complete, if any. The header is
// valid until the next call.
func (s *splitter) advance(dir sim.Direction, p *[]byte) (header *Header, whole *Message) {
	st := &s.streams[dir]
	if st.rest == 0 {
		head := st.gatherHead(dir, p)
		if head == nil {
			return nil, nil
		}
		header = s.begin(dir, head)
	}
	body := st.take(p, st.rest)
	st.rest -= int64(len(body))
	if st.message == nil {
		return header, nil
	}
	st.message.Frame = append(st.message.Frame, body...)
	if st.rest == 0 {
		whole, st.message = st.message, nil
		whole.end = st.written
	}
	return header, whole
}

func (st *stream) betweenFrames() bool { return st.rest == 0 && st.gathered == 0 }

func (st *stream) take(p *[]byte, most int64) []byte {
	n := min(most, int64(len(*p)))
	taken := (*p)[:n]
	*p = (*p)[n:]
	st.written += n
	return taken
}

// gatherHead returns a frame's header once it is all there, and nil before. The
// header of a frame that is too short to have one is the whole frame.
func (st *stream) gatherHead(dir sim.Direction, p *[]byte) []byte {
	if !st.gather(p, lengthBytes) {
		return nil
	}
	size := int64(binary.BigEndian.Uint32(st.head[:]))
	headerBytes := min(size, requestHeaderBytes)
	if dir == sim.Reply {
		headerBytes = min(size, replyHeaderBytes)
	}
	if !st.gather(p, lengthBytes+int(headerBytes)) {
		return nil
	}
	st.gathered = 0
	st.rest = size - headerBytes
	return st.head[lengthBytes : lengthBytes+headerBytes]
}

// gather fills head up to n bytes, and reports whether it has that many.
func (st *stream) gather(p *[]byte, n int) bool {
	if st.gathered < n {
		st.gathered += copy(st.head[st.gathered:], st.take(p, int64(n-st.gathered)))
	}
	return st.gathered >= n
}

// begin reads a header. It returns nil for a frame that is too short, and for a
// reply to nothing.
func (s *splitter) begin(dir sim.Direction, head []byte) *Header {
	st := &s.streams[dir]
	st.header = Header{Conn: s.conn, Dir: dir}
	h := &st.header
	switch {
	case len(head) >= 2 && int16(binary.BigEndian.Uint16(head)) < 0:
		h.Key = int16(binary.BigEndian.Uint16(head))
	case dir == sim.Request && len(head) == requestHeaderBytes:
		h.Key = int16(binary.BigEndian.Uint16(head))
		h.Version = int16(binary.BigEndian.Uint16(head[2:]))
		h.Correlation = int32(binary.BigEndian.Uint32(head[4:]))
		st.message = s.keep(h, head, nil)
		s.unanswered = append(s.unanswered, request{h.Key, h.Version, h.Correlation, st.message})
	case dir == sim.Reply && len(head) == replyHeaderBytes:
		h.Correlation = int32(binary.BigEndian.Uint32(head))
		i := slices.IndexFunc(s.unanswered, func(r request) bool { return r.correlation == h.Correlation })
		if i < 0 {
			return nil
		}
		answered := s.unanswered[i]
		// Those before it will get no reply, as with acks=0.
		s.unanswered = slices.Delete(s.unanswered, 0, i+1)
		h.Key, h.Version = answered.key, answered.version
		st.message = s.keep(h, head, answered.message)
	default:
		return nil
	}
	return h
}

func (s *splitter) keep(h *Header, head []byte, answers *Message) *Message {
	if !s.keepsMessages {
		return nil
	}
	return &Message{Header: *h, Request: answers, Frame: slices.Clone(head)}
}

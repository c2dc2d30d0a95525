package tap

import (
	"encoding/binary"
	"slices"

	"github.com/oncesim/oncesim/sim"
)

// NodeFrame is a frame of our nodes' own protocol.
type NodeFrame struct {
	Conn *sim.Conn
	Dir  sim.Direction
	// Bytes include the length, and are valid only during the call.
	Bytes []byte
	// First is the connection's first such frame, and Earlier counts those that went this way before.
	First   []byte
	Earlier int
}

// nodeFrame reports whether a write is such a frame. Nodes write each whole and by itself.
func (s *splitter) nodeFrame(dir sim.Direction, p []byte) (NodeFrame, bool) {
	const keyEnd = lengthBytes + 2
	whole := s.streams[dir].betweenFrames() && len(p) >= keyEnd && int(binary.BigEndian.Uint32(p)) == len(p)-lengthBytes
	if !whole || int16(binary.BigEndian.Uint16(p[lengthBytes:])) >= 0 {
		return NodeFrame{}, false
	}
	if s.firstNodeFrame == nil {
		s.firstNodeFrame = slices.Clone(p)
	}
	frame := NodeFrame{Conn: s.conn, Dir: dir, Bytes: p, First: s.firstNodeFrame, Earlier: s.nodeFrames[dir]}
	s.nodeFrames[dir]++
	return frame, true
}

// nodeFrameSent asks the first listener to them, since two could not both replace a frame.
func (t *tap) nodeFrameSent(frame NodeFrame) sim.Action {
	for i := range t.listeners {
		if decide := t.listeners[i].NodeFrame; decide != nil {
			return decide(frame)
		}
	}
	return sim.Action{}
}

// opaqueKey is that of a write on an opaque connection.
const opaqueKey = -1

func (t *tap) opaqueSent(h Header) (action sim.Action) {
	for _, l := range t.listeners {
		if l.Header != nil {
			action = harsher(action, l.Header(h))
		}
	}
	return action
}

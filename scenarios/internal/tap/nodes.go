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

// isNodeFrame reports whether a write is such a frame. Nodes write each whole and by itself.
func (s *splitter) isNodeFrame(dir sim.Direction, p []byte) bool {
	const keyEnd = lengthBytes + 2
	whole := len(p) >= keyEnd && int(binary.BigEndian.Uint32(p)) == len(p)-lengthBytes
	return whole && nodeKey(p) < 0 && s.streams[dir].betweenFrames()
}

func nodeKey(frame []byte) int16 { return int16(binary.BigEndian.Uint16(frame[lengthBytes:])) }

// nodeFrameSent does for a node's frame, and most are, what splitting would come to.
func (t *tap) nodeFrameSent(s *splitter, dir sim.Direction, p []byte) (action sim.Action) {
	if s.firstNodeFrame == nil {
		s.firstNodeFrame = slices.Clone(p)
	}
	earlier := s.nodeFrames[dir]
	s.nodeFrames[dir]++
	s.streams[dir].written += int64(len(p))
	if t.nodeFrame != nil {
		action = t.nodeFrame(NodeFrame{Conn: s.conn, Dir: dir, Bytes: p, First: s.firstNodeFrame, Earlier: earlier})
	}
	return t.headerSent(action, Header{Conn: s.conn, Dir: dir, Key: nodeKey(p)})
}

// opaqueKey is that of a write on an opaque connection.
const opaqueKey = -1

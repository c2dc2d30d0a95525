package peer

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/oncesim/oncesim/sim/host"
)

// Purpose is what a connection between nodes is for.
type Purpose byte

// The purposes of a connection.
const (
	// Session carries heartbeats and raft messages, both ways.
	Session Purpose = iota + 1
	// Requests carries Kafka requests with a node's authority.
	Requests
	// Snapshot carries one snapshot.
	Snapshot
)

const (
	// frameTag stands where a Kafka request has its API key, which is never negative.
	frameTag       = 0xffff
	frameHeader    = 6
	handshakeLimit = 4 << 10
	// frameLimit applies once the other side has proved that it is a node.
	frameLimit = 1 << 30
)

// IsNodeFrame tells a node's frame from a Kafka request.
func IsNodeFrame(frame []byte) bool {
	return len(frame) >= 2 && binary.BigEndian.Uint16(frame) == frameTag
}

// Link is an authenticated connection to another node.
type Link struct {
	Frames  *host.FrameReader
	Purpose Purpose
	// ID is the other side's raft id.
	ID ID
}

// Send writes one frame.
func (l *Link) Send(payload []byte) error { return l.Frames.Conn.Write(Frame(payload)) }

// Frame returns a copy of a payload, with the header in front.
func Frame(payload []byte) []byte {
	return withHeader(append(make([]byte, frameHeader, frameHeader+len(payload)), payload...))
}

// withHeader fills in the header of a payload that has room for it in front.
func withHeader(frame []byte) []byte {
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	binary.BigEndian.PutUint16(frame[4:], frameTag)
	return frame
}

// Receive waits for one frame, which is valid until the next call.
func (l *Link) Receive(timeout time.Duration) ([]byte, error) {
	frame, err := l.Frames.Next(timeout)
	if err != nil {
		return nil, err
	}
	return payloadOf(frame)
}

func payloadOf(frame []byte) ([]byte, error) {
	if !IsNodeFrame(frame) {
		return nil, errors.New("the other side is not a node of this kind of cluster")
	}
	return frame[2:], nil
}

// Close ends the connection.
func (l *Link) Close() { l.Frames.Conn.Close() }

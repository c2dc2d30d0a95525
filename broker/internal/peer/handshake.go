package peer

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/oncesim/oncesim/broker/internal/codec"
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
	protocolVersion = 1
	// frameTag stands where a Kafka request has its API key, which is never negative.
	frameTag       = 0xffff
	frameHeader    = 6
	handshakeLimit = 4 << 10
	// frameLimit applies once the other side has proved that it is a node.
	frameLimit = 1 << 30
)

var errNotFounded = errors.New("the cluster is not founded yet")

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
func (l *Link) Send(payload []byte) error {
	frame := append(make([]byte, frameHeader, frameHeader+len(payload)), payload...)
	return l.sendFrame(frame)
}

// sendFrame writes a payload that has room for the header in front.
func (l *Link) sendFrame(frame []byte) error {
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	binary.BigEndian.PutUint16(frame[4:], frameTag)
	return l.Frames.Conn.Write(frame)
}

// Receive waits for one frame, which is valid until the next call.
func (l *Link) Receive(timeout time.Duration) ([]byte, error) {
	frame, err := l.Frames.Next(timeout)
	if err != nil {
		return nil, err
	}
	if !IsNodeFrame(frame) {
		return nil, errors.New("the other side is not a node of this kind of cluster")
	}
	return frame[2:], nil
}

// Close ends the connection.
func (l *Link) Close() { l.Frames.Conn.Close() }

// hello is what each side says of itself. Each then proves that it knows the
// cluster's secret by a MAC over both hellos, which hold fresh nonces.
type hello struct {
	purpose  Purpose
	id       ID
	founders []uint64
}

func (m *Mesh) encodeHello(purpose Purpose) []byte {
	var w codec.Writer
	w.Uint(protocolVersion)
	w.Byte(byte(purpose))
	w.Fixed(uint64(m.self))
	w.FixedList(m.founders)
	w.Fixed(m.host.Rand().Uint64())
	w.Fixed(m.host.Rand().Uint64())
	return w.Buf
}

func (m *Mesh) decodeHello(payload []byte) (hello, error) {
	r := codec.Reader{Buf: payload}
	if version := r.Uint(); version != protocolVersion {
		return hello{}, fmt.Errorf("the other node speaks version %d of the node protocol, and this one %d", version, protocolVersion)
	}
	h := hello{purpose: Purpose(r.Byte()), id: ID(r.Fixed()), founders: r.FixedList()}
	if node := h.id.Node(); node < 1 || int(node) > len(m.peers) || len(h.founders) != 0 && len(h.founders) != len(m.peers) {
		return hello{}, fmt.Errorf("node %d belongs to a cluster of another size", node)
	}
	return h, r.Err()
}

func (m *Mesh) proof(side string, dialler, acceptor []byte) []byte {
	mac := hmac.New(sha256.New, []byte(m.config.Secret))
	var w codec.Writer
	w.Text(side)
	w.Bytes(dialler)
	w.Bytes(acceptor)
	mac.Write(w.Buf)
	return mac.Sum(nil)
}

// Dial waits for an authenticated connection to a node, which may be this one.
func (m *Mesh) Dial(node int32, purpose Purpose) (*Link, error) {
	conn, err := m.host.Dial(m.config.Addresses[node-1], m.Timeout())
	if err != nil {
		return nil, err
	}
	link := &Link{Frames: &host.FrameReader{Conn: conn, Limit: handshakeLimit}, Purpose: purpose}
	if err := m.greet(link, node); err != nil {
		link.Close()
		return nil, err
	}
	return link, nil
}

func (m *Mesh) greet(link *Link, node int32) error {
	founded, ours := m.founders != nil, m.encodeHello(link.Purpose)
	if err := link.Send(ours); err != nil {
		return err
	}
	reply, err := link.Receive(m.Timeout())
	if err != nil {
		return err
	}
	r := codec.Reader{Buf: reply}
	theirs, theirProof := r.Bytes(), r.Bytes()
	if !hmac.Equal(theirProof, m.proof("acceptor", ours, theirs)) {
		return m.refuse(fmt.Errorf("node %d has another cluster secret", node))
	}
	other, err := m.decodeHello(theirs)
	if err == nil && other.id.Node() != node {
		err = fmt.Errorf("node %d answers at the address of node %d", other.id.Node(), node)
	}
	if err != nil {
		return m.refuse(err)
	}
	if err := link.Send(m.proof("dialler", ours, theirs)); err != nil {
		return err
	}
	err = m.admit(link, other, founded)
	if errors.Is(err, errNotFounded) {
		// Let the other side hang up, so that it reads the proof and learns from us too.
		_, _ = link.Receive(m.Timeout())
	}
	return err
}

// Accept finishes the handshake of a connection whose first frame was a node's.
func (m *Mesh) Accept(frames *host.FrameReader, first []byte) (*Link, error) {
	if len(first) > handshakeLimit {
		return nil, host.ErrFrameSize
	}
	frames.Limit = handshakeLimit
	theirs := slices.Clone(first[2:])
	other, err := m.decodeHello(theirs)
	if err != nil {
		return nil, m.refuse(err)
	}
	link := &Link{Frames: frames, Purpose: other.purpose}
	founded, ours := m.founders != nil, m.encodeHello(other.purpose)
	var w codec.Writer
	w.Bytes(ours)
	w.Bytes(m.proof("acceptor", theirs, ours))
	if err := link.Send(w.Buf); err != nil {
		return nil, err
	}
	theirProof, err := link.Receive(m.Timeout())
	if err != nil {
		return nil, err
	}
	if !hmac.Equal(theirProof, m.proof("dialler", theirs, ours)) {
		return nil, m.refuse(fmt.Errorf("node %d has another cluster secret", other.id.Node()))
	}
	return link, m.admit(link, other, founded)
}

// admit accepts a proven node if both hellos named the same cluster. Before
// that, a handshake serves only to found it.
func (m *Mesh) admit(link *Link, other hello, founded bool) error {
	if !founded || other.founders == nil {
		m.meet(other)
		return errNotFounded
	}
	if !slices.Equal(other.founders, m.founders) {
		return m.refuse(fmt.Errorf("node %d belongs to another cluster", other.id.Node()))
	}
	link.ID, link.Frames.Limit = other.id, frameLimit
	return nil
}

// refuse reports a misconfiguration, which would otherwise look like silence.
func (m *Mesh) refuse(err error) error {
	if m.host.Tracing() && err.Error() != m.lastRefusal {
		m.lastRefusal = err.Error()
		m.host.Trace("peer-refused", "error", m.lastRefusal)
	}
	return err
}

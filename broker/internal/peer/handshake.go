package peer

import (
	"crypto/hmac"
	"errors"
	"fmt"
	"slices"

	"github.com/oncesim/oncesim/broker/internal/codec"
	"github.com/oncesim/oncesim/sim/host"
)

// A handshake is three frames: the dialler's hello, the acceptor's hello with its
// proof, and the dialler's proof. Once the first is understood, it runs to its end
// even if one side will refuse the other, so that both can log why.

const (
	// strangerNode stands for whoever has not said which node it is.
	strangerNode = 0
	// suspectHangUps is how many in a row are more than a node's untimely death.
	suspectHangUps = 3
)

var errNotFounded = errors.New("the cluster is not founded yet")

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
		return m.unanswered(node, err)
	}
	m.peers[node-1].hangUps = 0
	r := codec.Reader{Buf: reply}
	theirs, theirProof := r.Bytes(), r.Bytes()
	if !hmac.Equal(theirProof, m.config.sign("acceptor", ours, theirs)) {
		// An empty proof tells the other side as much.
		if link.Send(nil) == nil {
			m.awaitHangUp(link)
		}
		return m.refuse(node, fmt.Errorf("node %d has another cluster secret", node))
	}
	other, err := m.decodeHello(theirs)
	if err == nil && other.id.Node() != node {
		err = fmt.Errorf("node %d answers at the address of node %d", other.id.Node(), node)
	}
	if err != nil {
		return m.refuse(node, err)
	}
	if err := link.Send(m.config.sign("dialler", ours, theirs)); err != nil {
		return err
	}
	if err := m.admit(link, other, founded); err != nil {
		m.awaitHangUp(link)
		return err
	}
	return nil
}

// unanswered reports a node that keeps hanging up on a hello, as one does that cannot read it.
func (m *Mesh) unanswered(node int32, err error) error {
	if errors.Is(err, host.ErrTimeout) {
		return err
	}
	p := &m.peers[node-1]
	p.hangUps++
	if p.hangUps < suspectHangUps {
		return err
	}
	const causes = "it may differ in its release of oncesim, the cluster's size or TLS"
	return m.refuse(node, fmt.Errorf("node %d hangs up when it is greeted: %s", node, causes))
}

// awaitHangUp lets the other side read the last frame, which closing could discard.
func (m *Mesh) awaitHangUp(link *Link) { _, _ = link.Receive(m.Timeout()) }

// Accept finishes the handshake of a connection whose first frame was a node's.
func (m *Mesh) Accept(frames *host.FrameReader, first []byte) (*Link, error) {
	if len(first) > handshakeLimit {
		return nil, host.ErrFrameSize
	}
	frames.Limit = handshakeLimit
	theirs := slices.Clone(first[2:])
	other, err := m.decodeHello(theirs)
	if err != nil {
		return nil, m.refuse(strangerNode, err)
	}
	link := &Link{Frames: frames, Purpose: other.purpose}
	founded, ours := m.founders != nil, m.encodeHello(other.purpose)
	var w codec.Writer
	w.Bytes(ours)
	w.Bytes(m.config.sign("acceptor", theirs, ours))
	if err := link.Send(w.Buf); err != nil {
		return nil, err
	}
	theirProof, err := link.Receive(m.Timeout())
	if err != nil {
		return nil, err
	}
	if !hmac.Equal(theirProof, m.config.sign("dialler", theirs, ours)) {
		return nil, m.refuse(other.id.Node(), fmt.Errorf("node %d has another cluster secret", other.id.Node()))
	}
	return link, m.admit(link, other, founded)
}

// admit accepts a proven node if both hellos named the same settings and the same
// cluster. Before there is a cluster, a handshake serves only to found it.
func (m *Mesh) admit(link *Link, other hello, founded bool) error {
	node := other.id.Node()
	if err := m.disagreement(other); err != nil {
		return m.refuse(node, err)
	}
	if !founded || other.founders == nil {
		m.meet(other)
		return errNotFounded
	}
	if !slices.Equal(other.founders, m.founders) {
		return m.refuse(node, fmt.Errorf("node %d belongs to another cluster", node))
	}
	m.lastRefusal[node] = ""
	link.ID, link.Frames.Limit = other.id, frameLimit
	return nil
}

// refuse reports a misconfiguration, which would otherwise look like silence. The
// nodes keep trying, so each reason is logged only once.
func (m *Mesh) refuse(node int32, err error) error {
	if m.host.Tracing() && err.Error() != m.lastRefusal[node] {
		m.lastRefusal[node] = err.Error()
		m.host.Trace("peer-refused", "error", err.Error())
	}
	return err
}

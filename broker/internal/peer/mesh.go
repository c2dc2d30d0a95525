// Package peer connects the nodes of a cluster: it authenticates them, founds
// the cluster, keeps one session to each other node, and notices silence. It
// treats messages as bytes, and imports only host and codec.
package peer

import (
	"errors"
	"time"

	"github.com/oncesim/oncesim/broker/internal/codec"
	"github.com/oncesim/oncesim/sim/host"
)

// MaxNodes bounds a cluster, so that a set of nodes fits a Set.
const MaxNodes = 15

const (
	flushBytes     = 1 << 20
	maxQueuedBytes = 64 << 20
)

// ID is a raft identity: a node and one incarnation of its data.
type ID uint64

// NewID combines a node id and an incarnation of up to 48 bits.
func NewID(node int32, incarnation uint64) ID { return ID(incarnation<<8 | uint64(node)) }

// Node is the node id that clients know.
func (id ID) Node() int32 { return int32(id & 0xff) }

// Set is a set of node ids.
type Set uint16

// With returns the set with node added.
func (s Set) With(node int32) Set { return s | 1<<node }

// Has reports whether node is in the set.
func (s Set) Has(node int32) bool { return s&(1<<node) != 0 }

// Config describes the cluster.
type Config struct {
	// Addresses are those of nodes 1, 2 and so on.
	Addresses []string
	Secret    string
	// Shared are the settings without which another node is refused.
	Shared []Setting
	Tick   time.Duration
	// DeadTicks is the silence after which a node counts as dead.
	DeadTicks int
}

// Handler receives what sessions bring. None of its methods may wait.
type Handler interface {
	// SessionOpened says that messages before this one may have been lost, either way.
	SessionOpened(node int32)
	// NodeDied says that a node has been silent for DeadTicks.
	NodeDied(node int32)
	// Receive handles a frame of messages. An error ends the session.
	Receive(from ID, messages []byte) error
}

// Mesh is one node's connections to the others.
type Mesh struct {
	host     host.Host
	config   Config
	self     ID
	founders []uint64
	handler  Handler
	peers    []remote
	// settings are the fingerprints of config.Shared.
	settings []uint64

	newcomers   []uint64
	learned     []uint64
	met         host.Signal
	lastRefusal [MaxNodes + 1]string // by node id
}

type remote struct {
	id     ID // as of its last session
	link   *Link
	alive  bool
	silent int // ticks since it was heard
	out    codec.Writer
	spoken bool // whether a frame went out during this tick
	// hangUps counts the hellos in a row that it has not answered.
	hangUps int
}

// New returns a mesh that starts to dial at once. Until Open, it only founds.
func New(h host.Host, config Config, self ID) *Mesh {
	size := len(config.Addresses)
	m := &Mesh{host: h, config: config, self: self, peers: make([]remote, size), newcomers: make([]uint64, size)}
	m.settings = config.fingerprints()
	for node := self.Node() + 1; int(node) <= size; node++ {
		h.Go("session", func() { m.keepDialling(node) })
	}
	return m
}

// Open lets sessions begin.
func (m *Mesh) Open(founders []uint64, handler Handler) { m.founders, m.handler = founders, handler }

// Self is this node's raft id.
func (m *Mesh) Self() ID { return m.self }

// Size is the number of nodes.
func (m *Mesh) Size() int32 { return int32(len(m.peers)) }

// Timeout is the silence after which a node counts as dead.
func (m *Mesh) Timeout() time.Duration { return time.Duration(m.config.DeadTicks) * m.config.Tick }

// Alive reports whether a node is this one, or has been heard of late.
func (m *Mesh) Alive(node int32) bool { return node == m.self.Node() || m.peers[node-1].alive }

// CurrentID is the raft id under which a node was last heard, or 0.
func (m *Mesh) CurrentID(node int32) ID {
	if node == m.self.Node() {
		return m.self
	}
	return m.peers[node-1].id
}

// To returns where to append a message for a raft id, or nil if it has no
// session. Flush sends it.
func (m *Mesh) To(id ID) *codec.Writer {
	if node := id.Node(); node >= 1 && node <= m.Size() {
		if p := &m.peers[node-1]; p.link != nil && p.id == id {
			if len(p.out.Buf) > flushBytes {
				p.flush()
				return m.To(id)
			}
			return &p.out
		}
	}
	return nil
}

// Flush sends each peer's messages as one frame.
func (m *Mesh) Flush() {
	for i := range m.peers {
		if p := &m.peers[i]; p.link != nil && len(p.out.Buf) > frameHeader {
			p.flush()
		}
	}
}

// Tick counts silence, and sends an empty frame where nothing else was sent. It
// counts ticks and not time, so that a paused node does not blame the others.
func (m *Mesh) Tick() {
	for i := range m.peers {
		p := &m.peers[i]
		if p.link != nil && !p.spoken {
			p.flush()
		}
		p.spoken = false
		if p.silent++; p.alive && p.silent > m.config.DeadTicks {
			p.alive = false
			p.hangUp()
			m.handler.NodeDied(int32(i + 1))
		}
	}
}

func (p *remote) flush() {
	conn := p.link.Frames.Conn
	if conn.Write(withHeader(p.out.Buf)) != nil || conn.Queued() > maxQueuedBytes {
		p.hangUp()
	}
	p.out.Buf, p.spoken = p.out.Buf[:frameHeader], true
}

func (p *remote) hangUp() {
	if p.link != nil {
		p.link.Close()
		p.link = nil
	}
}

// keepDialling holds the session to a node with a higher id.
func (m *Mesh) keepDialling(node int32) {
	for {
		link, err := m.Dial(node, Session)
		if err == nil {
			m.RunSession(link)
		}
		if errors.Is(err, errNotFounded) || m.founders == nil {
			m.host.Sleep(m.config.Tick / 2)
		} else {
			m.host.Sleep(m.config.Tick * 2)
		}
	}
}

// RunSession makes link the session to its node, and serves it until it ends.
func (m *Mesh) RunSession(link *Link) {
	defer link.Close()
	node := link.ID.Node()
	if node == m.self.Node() {
		return
	}
	p := &m.peers[node-1]
	p.hangUp()
	p.id, p.link, p.alive, p.silent = link.ID, link, true, 0
	p.out.Buf = append(p.out.Buf[:0], make([]byte, frameHeader)...)
	m.handler.SessionOpened(node)
	// A session ends only in an error, and the next one begins with all that was missed.
	_ = link.Frames.Each(func(frame []byte) error {
		if p.link != link {
			return host.ErrClosed
		}
		messages, err := payloadOf(frame)
		if err != nil {
			return err
		}
		p.silent = 0
		return m.handler.Receive(link.ID, messages)
	})
	if p.link == link {
		p.hangUp()
	}
}

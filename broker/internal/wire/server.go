// Package wire speaks Kafka's protocol. Its handlers decode, authorize, call
// into package cluster and encode; the rules live elsewhere.
package wire

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/oncesim/oncesim/broker/internal/cluster"
	"github.com/oncesim/oncesim/broker/internal/peer"
	"github.com/oncesim/oncesim/broker/internal/sasl"
	"github.com/oncesim/oncesim/sim/host"
)

const (
	// greetingTimeout and greetingFrameBytes apply until a client has authenticated.
	greetingTimeout    = 30 * time.Second
	greetingFrameBytes = 16 << 10
	// idleTimeout is Kafka's connections.max.idle.ms.
	idleTimeout = 10 * time.Minute
	// spareConnections are accepted beyond the limit, so that nodes still get in.
	spareConnections = 64
)

// Server accepts a node's connections.
type Server struct {
	node     *cluster.Node
	host     host.Host
	apis     []api // by key
	sasl     *sasl.Server
	listener host.Listener
	// clients is the connections that have not proved to be a node's.
	clients  []*connection
	memory   memory
	sessions fetchSessions
	stopped  bool
	// scratch is where responses are encoded. Nothing waits while it is in use.
	scratch []byte
}

// NewServer returns a server that is ready to Listen.
func NewServer(node *cluster.Node) *Server {
	s := &Server{node: node, host: node.Host, apis: apiTable(), memory: newMemory(node.Host, node.Config.MemoryBytes)}
	s.sessions = fetchSessions{host: s.host, limit: s.memory.third / 4, most: node.Config.MaxFetchSessions}
	if len(node.Config.Users) > 0 {
		s.sasl = sasl.NewServer(node.Config.Users, node.Config.SCRAMIterations, s.host.Rand())
	}
	return s
}

// Listen starts to accept connections.
func (s *Server) Listen() (err error) {
	if s.listener, err = s.host.Listen(s.node.Config.Listen); err != nil {
		return fmt.Errorf("listening on %s: %w", s.node.Config.Listen, err)
	}
	s.host.Go("accept", s.accept)
	s.host.Go("reclaim", s.reclaim)
	return nil
}

// Stop refuses new connections and new requests.
func (s *Server) Stop() {
	s.stopped = true
	if s.listener != nil {
		s.listener.Close()
	}
}

func (s *Server) accept() {
	for {
		conn, err := s.listener.Accept()
		switch {
		case errors.Is(err, host.ErrClosed):
			return
		case err != nil:
			s.host.Sleep(s.node.Config.Tick) // likely out of descriptors
		case len(s.clients) >= s.node.Config.MaxConnections+spareConnections:
			conn.Close()
		default:
			c := newConnection(s, conn)
			s.clients = append(s.clients, c)
			overLimit := len(s.clients) > s.node.Config.MaxConnections
			s.host.Go("connection", func() { s.serve(c, overLimit) })
		}
	}
}

// serve tells nodes from clients by the first frame.
func (s *Server) serve(c *connection, overLimit bool) {
	defer c.conn.Close()
	first, err := c.nextFrame(greetingTimeout)
	var link *peer.Link
	switch {
	case err != nil:
	case peer.IsNodeFrame(first):
		if link, err = s.node.Mesh().Accept(&c.frames, first); err != nil {
			link, err = nil, nil // the mesh reports what matters
		}
	case overLimit:
		err = refusal{fmt.Errorf("the limit of %d connections is reached", s.node.Config.MaxConnections)}
	case s.node.Started():
		err = c.serve(first)
	}
	c.held.giveAll()
	s.forget(c)
	if link != nil {
		err = s.serveNode(c, link)
	}
	if s.host.Tracing() && (errors.As(err, &refusal{}) || errors.Is(err, host.ErrFrameSize)) {
		s.host.Trace("connection-refused", "remote", c.conn.RemoteAddress(), "error", err.Error())
	}
}

// forget frees a client's slot.
func (s *Server) forget(c *connection) {
	if i := slices.Index(s.clients, c); i >= 0 {
		s.clients = slices.Delete(s.clients, i, i+1)
	}
}

func (s *Server) serveNode(c *connection, link *peer.Link) error {
	switch link.Purpose {
	case peer.Session:
		s.node.Mesh().RunSession(link)
	case peer.Snapshot:
		s.node.ReceiveSnapshot(link)
	case peer.Requests:
		c.fromNode, c.authenticated = true, true
		first, err := c.frames.Next(idleTimeout)
		if err != nil {
			return err
		}
		return c.serve(first)
	}
	return nil
}

// refusal is a client's mistake that ends its connection, and is worth logging.
type refusal struct{ error }

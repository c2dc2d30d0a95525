package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/observe"
	"github.com/oncesim/oncesim/broker/internal/sasl"
	"github.com/oncesim/oncesim/sim/host"
)

const (
	// keptScratchBytes is kept once for the node, and keptFrameBytes for each client.
	keptScratchBytes = 8 << 20
	keptFrameBytes   = 32 << 10
)

var errHungUp = errors.New("the server ended the connection")

// connection serves one client's requests, one at a time and in order.
type connection struct {
	*Server
	conn   host.ServerConn
	frames host.FrameReader
	held   shares

	// user is the name that the client has proved, once authenticated.
	user          string
	authenticated bool
	fromNode      bool
	// login is the SASL conversation under way, if any.
	login sasl.Conversation
	// bareTokens says that its messages are whole frames, and not parts of requests.
	bareTokens bool

	// These belong to the request being served.
	clientID string
	api      *api
	// arrived is when the request did, for the node's observer.
	arrived observe.Moment
	// rulesUnknown says that this node could not learn the current ACLs.
	rulesUnknown bool
	// caughtUp is what catchUp found, once it has run.
	caughtUp *bool
	// hangUp ends the connection after the response, if there is one.
	hangUp bool
	// itemWork is what pace has not passed on yet.
	itemWork int
	// poller is the connection's task, while it waits in a long poll.
	poller host.Task
	// awaitsGroup says that the request may wait for a group's other members.
	awaitsGroup bool
}

func newConnection(s *Server, conn host.Conn) *connection {
	c := &connection{
		Server: s, conn: host.ServerConnOf(conn), frames: host.FrameReader{Conn: conn}, held: s.memory.newShares(),
		user: "ANONYMOUS", authenticated: s.sasl == nil,
	}
	c.setFrameLimit()
	return c
}

// setFrameLimit leaves a node the limit of its link: the markers of a
// transaction can outgrow any of the requests that built it.
func (c *connection) setFrameLimit() {
	if c.fromNode {
		return
	}
	if c.frames.Limit = greetingFrameBytes; c.authenticated {
		c.frames.Limit = c.node.Config.MaxFrameBytes
	}
}

// remoteHost is the client's address without the port.
func (c *connection) remoteHost() string {
	address := c.conn.RemoteAddress()
	if name, _, err := net.SplitHostPort(address); err == nil {
		return name
	}
	return address
}

func (c *connection) serve(frame []byte) (err error) {
	for err == nil && !c.stopped {
		if err = c.serveRequest(frame); err != nil {
			break
		}
		if err = c.drain(); err != nil || c.hangUp {
			return errors.Join(err, errHungUp)
		}
		c.setFrameLimit()
		if c.authenticated {
			frame, err = c.nextFrame(idleTimeout)
		} else {
			frame, err = c.nextFrame(greetingTimeout)
		}
	}
	return err
}

func (c *connection) serveRequest(frame []byte) error {
	if !c.fromNode {
		c.node.Work.AwaitTurn()
	}
	c.node.Work.Spend(len(frame))
	c.itemWork = 0
	c.arrived = c.node.Moment()
	if c.login != nil && c.bareTokens {
		return c.serveBareToken(frame)
	}
	header := kbin.Reader{Src: frame}
	key, version, correlationID := header.Int16(), header.Int16(), header.Int32()
	if clientID := header.Span(max(0, int(header.Int16()))); string(clientID) != c.clientID {
		c.clientID = string(clientID)
	}
	if !header.Ok() {
		return refusal{errors.New("a request's header is cut short")}
	}
	c.api = c.lookUp(key, version)
	if c.api == nil && key == kmsg.ApiVersions.Int16() {
		return c.respond(correlationID, c.unsupportedAPIVersions())
	}
	if c.api == nil {
		return refusal{fmt.Errorf("%s (key %d) version %d is not supported", kmsg.NameForKey(key), key, version)}
	}
	if !c.authenticated && !c.api.open {
		return refusal{fmt.Errorf("%s before authentication", kmsg.NameForKey(key))}
	}
	request, err := decodeRequest(key, version, &header, c.fromNode)
	if err != nil {
		return refusal{fmt.Errorf("%s version %d: %w", kmsg.NameForKey(key), version, err)}
	}

	if c.api.key == kmsg.Produce {
		c.node.AwaitDisk()
	}

	c.caughtUp = nil
	c.rulesUnknown = !c.api.open && c.subjectToACLs() && !c.catchUp()
	if c.conn.WasReset() {
		return host.ErrReset
	}
	c.awaitsGroup = c.api.key == kmsg.JoinGroup || c.api.key == kmsg.SyncGroup
	if c.awaitsGroup {
		c.held.giveRequest() // the members that it waits for may need the memory
	}
	response := c.api.serve(c, request)
	c.awaitsGroup = false
	if response == nil {
		return nil
	}
	response.SetVersion(version)
	return c.respond(correlationID, response)
}

func (c *connection) respond(correlationID int32, response kmsg.Response) error {
	frame := kbin.AppendInt32(append(c.scratch[:0], 0, 0, 0, 0), correlationID)
	// ApiVersions keeps the old header, since the client cannot know better yet.
	if response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16() {
		frame = append(frame, 0)
	}
	if frame = response.AppendTo(frame); frame == nil {
		return refusal{fmt.Errorf("the answer to %s is too large to encode", kmsg.NameForKey(response.Key()))}
	}
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	if cap(frame) <= keptScratchBytes {
		c.scratch = frame
	}
	c.node.Work.Spend(len(frame))
	return c.conn.Write(frame)
}

// catchUp waits, once a request, until the node's metadata is as new as the
// request. It reports false if the node cannot find out.
func (c *connection) catchUp() bool {
	if c.caughtUp == nil {
		c.caughtUp = new(c.node.CatchUp())
	}
	return *c.caughtUp
}

package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/sasl"
	"github.com/oncesim/oncesim/sim/host"
)

const keptScratchBytes = 4 << 20

var errHungUp = errors.New("the server ended the connection")

// connection serves one client's requests, one at a time and in order.
type connection struct {
	*Server
	conn   host.Conn
	frames host.FrameReader

	// user is the name that the client has proved, once authenticated.
	user          string
	authenticated bool
	fromNode      bool
	// login is the SASL conversation under way, if any.
	login sasl.Conversation

	// These belong to the request being served.
	clientID string
	api      *api
	// rulesUnknown says that this node could not learn the current ACLs.
	rulesUnknown bool
	// caughtUp is what catchUp found, once it has run.
	caughtUp *bool
	// hangUp ends the connection after the response, if there is one.
	hangUp bool
}

func newConnection(s *Server, conn host.Conn) *connection {
	c := &connection{Server: s, conn: conn, frames: host.FrameReader{Conn: conn}, user: "ANONYMOUS", authenticated: s.sasl == nil}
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
		if c.hangUp || c.conn.Queued() > maxQueuedBytes {
			if err = c.conn.Flush(greetingTimeout); err != nil || c.hangUp {
				return errors.Join(err, errHungUp)
			}
		}
		c.setFrameLimit()
		if c.authenticated {
			frame, err = c.frames.Next(idleTimeout)
		} else {
			frame, err = c.frames.Next(greetingTimeout)
		}
	}
	return err
}

func (c *connection) serveRequest(frame []byte) error {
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

	c.caughtUp = nil
	c.rulesUnknown = !c.api.open && c.subjectToACLs() && !c.catchUp()
	if c.conn.WasReset() {
		return host.ErrReset
	}
	response := c.api.serve(c, request)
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

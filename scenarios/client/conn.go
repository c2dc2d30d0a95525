package client

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/scenarios/internal/requests"
	"github.com/oncesim/oncesim/sim/host"
)

const maxResponseBytes = 128 << 20

// ErrMalformed is for an answer that breaks the protocol.
var ErrMalformed = errors.New("malformed response")

// conn is a connection that has negotiated versions and logged in.
type conn struct {
	host.Conn
	client  *Client
	address string
	frames  host.FrameReader
	apis    []kmsg.ApiVersionsResponseApiKey
	scratch []byte
	// sent and received count requests, and are their correlation ids.
	sent, received int32
	// unanswered is what the history holds of the requests in flight, oldest first.
	unanswered []*requests.Pending
}

// connect returns an idle connection to address, or a new one.
func (c *Client) connect(address string) (*conn, error) {
	if address == "" {
		return nil, errors.New("expected the address of a broker in Config.Bootstrap")
	}
	for pool := c.idle[address]; len(pool) > 0; pool = c.idle[address] {
		cn := pool[len(pool)-1]
		c.idle[address] = pool[:len(pool)-1]
		if !cn.WasReset() {
			return cn, nil
		}
		cn.Close()
	}
	raw, err := c.h.Dial(address, c.cfg.RequestTimeout)
	if err != nil {
		c.failedAt[address] = c.h.Now()
		return nil, &networkError{address: address, cause: err}
	}
	cn := &conn{Conn: raw, client: c, address: address, frames: host.FrameReader{Conn: raw, Limit: maxResponseBytes}}
	if err = cn.negotiate(); err == nil && c.cfg.Login.User != "" {
		err = cn.login(c.cfg.Login)
	}
	if err != nil {
		cn.Close()
		if network, ok := errors.AsType[*networkError](err); ok {
			network.sent = false
		}
		return nil, err
	}
	return cn, nil
}

func (c *Client) release(cn *conn) { c.idle[cn.address] = append(c.idle[cn.address], cn) }

// call makes one attempt at a request, whose Version is the highest that the
// caller can use. The broker may hold its answer for wait.
func (c *Client) call(address string, req kmsg.Request, wait time.Duration) (kmsg.Response, error) {
	cn, err := c.connect(address)
	if err != nil {
		return nil, err
	}
	resp, err := cn.roundTrip(req, c.cfg.RequestTimeout+wait)
	if err != nil {
		cn.Close()
		return nil, err
	}
	c.release(cn)
	return resp, nil
}

// ask is call with the response's type.
func ask[R kmsg.Response](c *Client, address string, req kmsg.Request, wait time.Duration) (R, error) {
	resp, err := c.call(address, req, wait)
	typed, _ := resp.(R)
	return typed, err
}

func (cn *conn) roundTrip(req kmsg.Request, timeout time.Duration) (kmsg.Response, error) {
	if err := cn.send(req); err != nil {
		return nil, err
	}
	return cn.receive(req, timeout)
}

// send never waits.
func (cn *conn) send(req kmsg.Request) error {
	if err := cn.chooseVersion(req); err != nil {
		return err
	}
	cfg := &cn.client.cfg
	route := requests.Route{
		Recorder: cfg.Recorder, Client: cfg.ID, Broker: cn.address, Sessions: cn.client.recordedSessions,
	}
	cn.unanswered = append(cn.unanswered, route.Call(req))
	cn.sent++
	cn.scratch = cn.client.formatter.AppendRequest(cn.scratch[:0], req, cn.sent)
	if err := cn.Write(cn.scratch); err != nil {
		return cn.abandon(err)
	}
	return nil
}

// receive waits for the answer to req, which must be the oldest unanswered request.
func (cn *conn) receive(req kmsg.Request, timeout time.Duration) (kmsg.Response, error) {
	frame, err := cn.frames.Next(timeout)
	if err != nil {
		return nil, cn.abandon(err)
	}
	cn.received++
	if len(frame) < 4 || int32(binary.BigEndian.Uint32(frame)) != cn.received {
		return nil, cn.malformed(req, errors.New("wrong correlation id"))
	}
	// The response's byte fields point into the frame, which the reader reuses.
	resp, err := decodeResponse(req, bytes.Clone(frame[4:]))
	if err != nil {
		return nil, cn.malformed(req, err)
	}
	// A failed write gives up every request, and answers that had arrived can still be read.
	if len(cn.unanswered) > 0 {
		cn.unanswered[0].Answer(resp)
		cn.unanswered = slices.Delete(cn.unanswered, 0, 1)
	}
	return resp, nil
}

func decodeResponse(req kmsg.Request, data []byte) (kmsg.Response, error) {
	body, resp := kbin.Reader{Src: data}, req.ResponseKind()
	if req.Key() == kmsg.ApiVersions.Int16() {
		// Its header never has tags, and a broker that does not know the version says so in version 0.
		if start := body; start.Int16() == kerr.UnsupportedVersion.Code {
			resp.SetVersion(0)
		}
	} else if req.IsFlexible() {
		kmsg.SkipTags(&body)
	}
	return resp, resp.ReadFrom(body.Src)
}

func (cn *conn) malformed(req kmsg.Request, cause error) error {
	return fmt.Errorf("%w to %s from %s: %w", ErrMalformed, kmsg.NameForKey(req.Key()), cn.address, cause)
}

// abandon closes the connection, and the idle ones that probably share its fate.
func (cn *conn) abandon(cause error) error {
	c := cn.client
	if errors.Is(cause, host.ErrTimeout) {
		c.h.Probe(probeRequestTimedOut)
	}
	cn.Close()
	for _, request := range cn.unanswered {
		request.GiveUp(cause)
	}
	cn.unanswered = nil
	for _, other := range c.idle[cn.address] {
		other.Close()
	}
	delete(c.idle, cn.address)
	c.failedAt[cn.address] = c.h.Now()
	return &networkError{address: cn.address, cause: cause, sent: true}
}

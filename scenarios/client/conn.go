package client

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/sim/host"
)

const maxResponseBytes = 128 << 20

var errMalformed = errors.New("malformed response")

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
}

// features is the newest word of any broker on the cluster's transaction version.
type features struct {
	epoch              int64
	transactionVersion int16
}

// connect returns an idle connection to address, or a new one.
func (c *Client) connect(address string) (*conn, error) {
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

func (cn *conn) negotiate() error {
	req := &kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: "oncesim", ClientSoftwareVersion: "1"}
	cn.apis = []kmsg.ApiVersionsResponseApiKey{{ApiKey: req.Key(), MaxVersion: req.Version}}
	answer, err := cn.roundTrip(req, cn.client.cfg.RequestTimeout)
	if err != nil {
		return err
	}
	resp := answer.(*kmsg.ApiVersionsResponse)
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return fmt.Errorf("%s: ApiVersions: %w", cn.address, err)
	}
	cn.apis = resp.ApiKeys
	if known := &cn.client.features; resp.FinalizedFeaturesEpoch > known.epoch {
		*known = features{epoch: resp.FinalizedFeaturesEpoch}
		for _, f := range resp.FinalizedFeatures {
			if f.Name == "transaction.version" {
				known.transactionVersion = f.MaxVersionLevel
			}
		}
	}
	return nil
}

func (cn *conn) roundTrip(req kmsg.Request, timeout time.Duration) (kmsg.Response, error) {
	if err := cn.send(req); err != nil {
		return nil, err
	}
	return cn.receive(req, timeout)
}

// send lowers the request's version to one that the broker speaks, and never waits.
func (cn *conn) send(req kmsg.Request) error {
	for _, api := range cn.apis {
		if api.ApiKey != req.Key() || req.GetVersion() < api.MinVersion {
			continue
		}
		req.SetVersion(min(req.GetVersion(), api.MaxVersion))
		cn.sent++
		cn.scratch = cn.client.formatter.AppendRequest(cn.scratch[:0], req, cn.sent)
		if err := cn.Write(cn.scratch); err != nil {
			return cn.abandon(err)
		}
		return nil
	}
	return fmt.Errorf("%s has no %s of version %d or below: %w",
		cn.address, kmsg.NameForKey(req.Key()), req.GetVersion(), kerr.UnsupportedVersion)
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
	body := kbin.Reader{Src: bytes.Clone(frame[4:])}
	if req.IsFlexible() && req.Key() != kmsg.ApiVersions.Int16() {
		kmsg.SkipTags(&body)
	}
	resp := req.ResponseKind()
	if err := resp.ReadFrom(body.Src); err != nil {
		return nil, cn.malformed(req, err)
	}
	return resp, nil
}

func (cn *conn) malformed(req kmsg.Request, cause error) error {
	return fmt.Errorf("%w to %s from %s: %w", errMalformed, kmsg.NameForKey(req.Key()), cn.address, cause)
}

// abandon closes the connection, and the idle ones that probably share its fate.
func (cn *conn) abandon(cause error) error {
	c := cn.client
	if errors.Is(cause, host.ErrTimeout) {
		c.h.Probe(probeRequestTimedOut)
	}
	cn.Close()
	for _, other := range c.idle[cn.address] {
		other.Close()
	}
	delete(c.idle, cn.address)
	c.failedAt[cn.address] = c.h.Now()
	return &networkError{address: cn.address, cause: cause, sent: true}
}

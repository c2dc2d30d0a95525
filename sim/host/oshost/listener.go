package oshost

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/oncesim/oncesim/sim/host"
)

// acceptRetry is the pause after a failed accept, which usually means that
// the process is out of descriptors for now.
const acceptRetry = 50 * time.Millisecond

type listener struct {
	host *Host
	tcp  net.Listener
}

// Listen opens a TCP port. It is safe from any goroutine.
func (h *Host) Listen(address string) (host.Listener, error) {
	if h.dead.Load() {
		return nil, ErrEnded
	}
	tcp, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	l := &listener{host: h, tcp: tcp}
	if !h.adopt(l) {
		return nil, ErrEnded
	}
	return l, nil
}

// Address is where a listener of this package listens. It tells which port
// the system chose for port 0.
func Address(l host.Listener) string { return l.(*listener).tcp.Addr().String() }

func (l *listener) Accept() (host.Conn, error) {
	h := l.host
	for {
		var c *conn
		var err error
		h.running().outside(func() {
			var tcp net.Conn
			if tcp, err = l.tcp.Accept(); err != nil {
				return
			}
			stream := tcp
			if h.options.ServerTLS != nil {
				stream = tls.Server(tcp, h.options.ServerTLS)
			}
			c = h.newConn(tcp, stream)
		})
		switch {
		case err == nil:
			return c, nil
		case errors.Is(err, net.ErrClosed):
			return nil, host.ErrClosed
		}
		h.Trace("accept-failed", "error", err)
		h.Sleep(acceptRetry)
	}
}

func (l *listener) Close() {
	l.abort()
	l.host.forget(l)
}

func (l *listener) abort() { _ = l.tcp.Close() }

// Dial connects over TCP, and the timeout covers any TLS handshake too.
func (h *Host) Dial(address string, timeout time.Duration) (host.Conn, error) {
	var c *conn
	var err error
	h.running().outside(func() { c, err = h.dial(address, timeout) })
	var netErr net.Error
	switch {
	case err == nil:
		return c, nil
	case errors.Is(err, errRefused):
		err = host.ErrRefused
	case errors.As(err, &netErr) && netErr.Timeout():
		err = host.ErrTimeout
	}
	return nil, fmt.Errorf("dialling %s: %w", address, err)
}

func (h *Host) dial(address string, timeout time.Duration) (*conn, error) {
	ctx := h.ctx
	if timeout != host.Forever {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	if h.options.ClientTLS == nil {
		tcp, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return nil, err
		}
		return h.newConn(tcp, tcp), nil
	}
	stream, err := (&tls.Dialer{Config: h.options.ClientTLS}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return h.newConn(stream.(*tls.Conn).NetConn(), stream), nil
}

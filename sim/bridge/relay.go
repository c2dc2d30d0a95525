package bridge

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net"

	"github.com/oncesim/oncesim/sim/host"
)

// Relay makes a simulated process stand for a real TCP endpoint. Each connection
// that it accepts gets a real one, so the endpoint receives what a simulated
// server would, and when: held bytes late, dropped ones never, and a reset as one.
type Relay struct {
	Driver *Driver
	// TLS, if set, secures the real connections. The world sees plain bytes.
	TLS *tls.Config
	// Wrap, if set, is passed each connection that the relay accepts.
	Wrap func(host.Conn) host.Conn
}

// Serve has h listen, in the world, on the very address that it dials outside. So
// addresses that the endpoint gives its clients need no rewriting. It does not wait.
func (r Relay) Serve(h host.Host, address string) error {
	listener, err := h.Listen(address)
	if err != nil {
		return err
	}
	dial := func(ctx context.Context) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		if r.TLS == nil {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
		return (&tls.Dialer{Config: r.TLS}).DialContext(ctx, "tcp", address)
	}
	h.Go("relay", func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			if r.Wrap != nil {
				socket = r.Wrap(socket)
			}
			h.Go("relayed connection", func() { r.Driver.Splice(h, socket, dial) })
		}
	})
	return nil
}

// Splice carries bytes both ways between a socket of h and the real connection that
// open returns, whichever side dialled. It waits until either has ended, and ends
// the other. While the process is paused nothing passes, and its death is a reset.
func (d *Driver) Splice(h host.Host, socket host.Conn, open func(context.Context) (net.Conn, error)) {
	// A timer, unlike a bare event of the world, waits while the process is paused.
	inProcess := func(fn func()) { d.Post(func() { h.After(0, fn) }) }
	outgoing := d.Errands()
	var far net.Conn // the errands' own; nil if it could not be opened
	outgoing.Add(func() {
		conn, err := open(d.ctx)
		if err != nil {
			inProcess(func() {
				h.Trace("unreachable", "error", err.Error())
				socket.Close()
			})
			return
		}
		far = conn
		go d.carryIn(conn, socket, inProcess)
	})

	ending := host.ErrReset // stands if the process dies
	defer func() {
		// Spaced, because a reset on the heels of a late request would destroy it.
		outgoing.AddSpaced(func() { hangUp(far, errors.Is(ending, host.ErrReset)) })
	}()
	buf := make([]byte, 16<<10)
	for {
		n, err := socket.Read(buf, host.Forever)
		if err != nil {
			ending = err
			socket.Close()
			return
		}
		data := bytes.Clone(buf[:n])
		outgoing.Add(func() {
			if far != nil {
				_, _ = far.Write(data) // carryIn hears of a broken connection
			}
		})
	}
}

// carryIn moves what the real side sends into the world, until that side ends.
func (d *Driver) carryIn(far net.Conn, socket host.Conn, inProcess func(func())) {
	defer context.AfterFunc(d.ctx, func() { _ = far.Close() })()
	buf := make([]byte, 64<<10)
	for {
		n, err := far.Read(buf)
		data := bytes.Clone(buf[:n])
		inProcess(func() { _ = socket.Write(data) }) // Splice hears of a broken socket
		if err != nil {
			inProcess(socket.Close)
			return
		}
	}
}

func hangUp(far net.Conn, reset bool) {
	if far == nil {
		return
	}
	if secured, ok := far.(*tls.Conn); ok && reset {
		far = secured.NetConn()
	}
	if tcp, ok := far.(*net.TCPConn); ok && reset {
		_ = tcp.SetLinger(0)
	}
	_ = far.Close()
}

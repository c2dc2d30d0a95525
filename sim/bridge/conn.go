package bridge

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/oncesim/oncesim/sim/host"
)

// conn is a net.Conn on a simulated socket. Its send buffer has no limit.
type conn struct {
	endpoint      *Endpoint
	local, remote addr
	// changed wakes a reader to look at the fields below again.
	changed chan struct{}

	mu                          sync.Mutex
	received                    bytes.Buffer
	ended                       error
	closed                      bool
	readDeadline, writeDeadline time.Time
}

// serve is the task that dials, and then moves arriving bytes to the readers.
func (c *conn) serve(in *inside, dialled chan<- error) {
	socket, err := in.host.Dial(string(c.remote), dialTimeout)
	if err != nil {
		dialled <- err
		return
	}
	socket = in.adopt(c, socket)
	dialled <- nil
	c.carry(socket)
}

func (in *inside) adopt(c *conn, socket host.Conn) host.Conn {
	if in.wrap != nil {
		socket = in.wrap(socket)
	}
	in.sockets[c] = socket
	return socket
}

// carry moves arriving bytes to the readers, until the socket ends.
func (c *conn) carry(socket host.Conn) {
	if c.isClosed() {
		c.hangUp()
	}
	var err error
	buf := make([]byte, 2<<10)
	for err == nil {
		var n int
		n, err = socket.Read(buf, host.Forever)
		c.update(func() {
			c.received.Write(buf[:n])
			c.ended = err
		})
	}
}

func (c *conn) update(change func()) {
	c.mu.Lock()
	change()
	c.mu.Unlock()
	signal(c.changed)
}

func (c *conn) isClosed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.closed
}

func (c *conn) Read(p []byte) (int, error) {
	for {
		n, deadline, err := c.tryRead(p)
		if err == os.ErrDeadlineExceeded {
			// A paused process notices nothing until it resumes.
			_ = c.endpoint.Do(func() {})
		}
		if n > 0 || err != nil || len(p) == 0 {
			signal(c.changed) // for another reader
			return n, c.failure("read", err)
		}
		c.await(deadline)
	}
}

func (c *conn) tryRead(p []byte) (n int, deadline time.Time, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed:
		err = net.ErrClosed
	case c.endpoint.ctx.Err() != nil:
		err = ErrDead
	case passed(c.readDeadline):
		err = os.ErrDeadlineExceeded
	case c.received.Len() > 0:
		n, _ = c.received.Read(p)
	default:
		err = c.ended
	}
	return n, c.readDeadline, err
}

func (c *conn) await(deadline time.Time) {
	var expired <-chan time.Time
	if !deadline.IsZero() {
		timer := time.NewTimer(time.Until(deadline))
		defer timer.Stop()
		expired = timer.C
	}
	select {
	case <-c.changed:
	case <-expired:
	case <-c.endpoint.ctx.Done():
	}
}

func passed(deadline time.Time) bool { return !deadline.IsZero() && !time.Now().Before(deadline) }

func (c *conn) Write(p []byte) (int, error) {
	c.mu.Lock()
	closed, late := c.closed, passed(c.writeDeadline)
	c.mu.Unlock()
	switch {
	case closed:
		return 0, c.failure("write", net.ErrClosed)
	case late:
		return 0, c.failure("write", os.ErrDeadlineExceeded)
	}
	refused := net.ErrClosed
	err := c.endpoint.Do(func() {
		if socket := c.endpoint.inside.sockets[c]; socket != nil {
			refused = socket.Write(p)
		}
	})
	if err == nil {
		err = refused
	}
	if err != nil {
		return 0, c.failure("write", err)
	}
	return len(p), nil
}

func (c *conn) Close() error {
	var was bool
	c.update(func() { was, c.closed = c.closed, true })
	if was {
		return c.failure("close", net.ErrClosed)
	}
	c.endpoint.post(c.hangUp)
	return nil
}

func (c *conn) hangUp() {
	if sockets := c.endpoint.inside.sockets; sockets[c] != nil {
		sockets[c].Close()
		delete(sockets, c)
	}
}

func (c *conn) failure(op string, err error) error {
	if err == nil || err == io.EOF {
		return err
	}
	return &net.OpError{Op: op, Net: "tcp", Addr: c.remote, Err: systemError(op, err)}
}

func (c *conn) LocalAddr() net.Addr  { return c.local }
func (c *conn) RemoteAddr() net.Addr { return c.remote }

func (c *conn) SetDeadline(t time.Time) error {
	c.update(func() { c.readDeadline, c.writeDeadline = t, t })
	return nil
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.update(func() { c.readDeadline = t })
	return nil
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.update(func() { c.writeDeadline = t })
	return nil
}

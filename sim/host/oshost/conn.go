package oshost

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/oncesim/oncesim/sim/host"
)

const (
	// A connection reads ahead as much as its task last asked for, within these
	// bounds. That is how it learns of a hang-up while the task is busy.
	leastReadAhead = 16 << 10
	mostReadAhead  = 256 << 10
	firstReadSize  = 4 << 10
	// keptBufferSize is small because a server has thousands of idle connections.
	keptBufferSize = 16 << 10
	// readsPerTurn keeps a peer that never falls silent from starving the others.
	readsPerTurn     = 16
	handshakeTimeout = 10 * time.Second
	// closeTimeout is how long a closed connection may take to send its queue.
	closeTimeout = 5 * time.Second
)

type conn struct {
	host   *Host
	tcp    *net.TCPConn
	stream net.Conn        // tcp, or TLS over it
	raw    syscall.RawConn // nil with TLS

	readable  chan struct{}
	readEnded chan struct{}
	eagerRuns int // reads since the reader last waited

	mu        sync.Mutex
	hasRoom   sync.Cond // for readLoop
	hasWork   sync.Cond // for writeLoop
	in        bytes.Buffer
	readAhead int
	out       []byte
	sending   int           // bytes that writeLoop has taken from out
	drained   chan struct{} // made by Flush, closed when the queue empties
	eof       bool
	resetErr  error
	closed    bool
}

// newConn starts a connection's goroutines. Go has already set TCP_NODELAY.
func (h *Host) newConn(tcp, stream net.Conn) *conn {
	c := &conn{
		host: h, tcp: tcp.(*net.TCPConn), stream: stream, readAhead: leastReadAhead,
		readable: make(chan struct{}, 1), readEnded: make(chan struct{}),
	}
	c.hasRoom.L, c.hasWork.L = &c.mu, &c.mu
	if tcp == stream {
		c.raw, _ = c.tcp.SyscallConn() // without it every write goes through writeLoop
	}
	h.adopt(c, c.readLoop, c.writeLoop)
	return c
}

func (c *conn) Read(p []byte, timeout time.Duration) (int, error) {
	t, deadline := c.host.running(), c.host.deadline(timeout)
	if c.eagerRuns++; c.eagerRuns > readsPerTurn {
		c.eagerRuns = 0
		t.yield()
	}
	for inTime := true; ; {
		if n, ok, err := c.take(p); ok {
			return n, err
		}
		if !inTime {
			return 0, host.ErrTimeout
		}
		c.eagerRuns = 0
		inTime = t.await(c.readable, c.host.until(deadline))
	}
}

// take reports false if the reader must wait.
func (c *conn) take(p []byte) (n int, ok bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.readAhead = min(max(len(p), leastReadAhead), mostReadAhead)
	if c.in.Len() == 0 && c.in.Cap() > 4*c.readAhead {
		c.in = bytes.Buffer{}
	}
	switch {
	case c.closed:
		return 0, true, host.ErrClosed
	case c.in.Len() > 0:
		c.hasRoom.Signal()
		return copy(p, c.in.Next(len(p))), true, nil
	case c.eof:
		return 0, true, io.EOF
	}
	return 0, c.resetErr != nil, c.resetErr
}

func (c *conn) readLoop() {
	defer close(c.readEnded)
	err := c.handshake()
	for buf := make([]byte, firstReadSize); err == nil; {
		var n int
		n, err = c.stream.Read(buf)
		c.mu.Lock()
		if !c.closed {
			c.in.Write(buf[:n])
			notify(c.readable)
		}
		for c.in.Len() >= c.readAhead && c.broken() == nil {
			c.hasRoom.Wait()
		}
		if err == nil && c.in.Len() >= c.readAhead {
			err = c.resetErr
		}
		largest := c.readAhead
		c.mu.Unlock()
		switch {
		case n == len(buf) && 2*n <= largest:
			buf = make([]byte, 2*n)
		case len(buf) > 4*largest:
			buf = make([]byte, largest)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.eof = errors.Is(err, io.EOF) && c.resetErr == nil; !c.eof {
		c.fail(err)
	}
	notify(c.readable)
}

func (c *conn) handshake() error {
	secure, ok := c.stream.(*tls.Conn)
	if !ok {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.host.ctx, handshakeTimeout)
	defer cancel()
	err := secure.HandshakeContext(ctx)
	if err != nil {
		c.host.Trace("tls-handshake-failed", "peer", c.RemoteAddress(), "error", err)
	}
	return err
}

func (c *conn) Write(p []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.host.dead.Load() {
		return host.ErrClosed
	}
	if err := c.broken(); err != nil {
		return err
	}
	if c.raw != nil && c.queued() == 0 {
		n, err := writeNow(c.raw, p)
		if err != nil {
			c.fail(err)
			return c.resetErr
		}
		p = p[n:]
	}
	if len(p) > 0 {
		c.out = append(c.out, p...)
		c.hasWork.Signal()
	}
	return nil
}

func (c *conn) writeLoop() {
	for batch := c.nextBatch(nil, nil); len(batch) > 0; {
		_, err := c.stream.Write(batch)
		batch = c.nextBatch(batch, err)
	}
	// Closing with unread bytes would reset the connection, and the peer could
	// lose the last reply. So end our half, and let readLoop drain theirs.
	if !c.WasReset() {
		_ = c.stream.(interface{ CloseWrite() error }).CloseWrite()
		<-c.readEnded
	}
	_ = c.tcp.Close()
	c.host.forget(c)
}

// nextBatch takes the outcome of one batch and waits for the next, which is
// empty when the connection is over.
func (c *conn) nextBatch(sent []byte, err error) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sending = 0; err != nil {
		c.fail(err)
	}
	if len(c.out) == 0 {
		c.releaseFlushers()
	}
	if cap(sent) > keptBufferSize {
		sent = nil
	}
	for len(c.out) == 0 && c.broken() == nil {
		c.hasWork.Wait()
	}
	batch := c.out
	c.out, c.sending = sent[:0], len(batch)
	return batch
}

func (c *conn) queued() int {
	if c.broken() != nil {
		return 0
	}
	return len(c.out) + c.sending
}

func (c *conn) Queued() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.queued()
}

func (c *conn) Flush(timeout time.Duration) error {
	t, deadline := c.host.running(), c.host.deadline(timeout)
	t.yield() // or a task that streams to a fast peer would never give up its turn
	for inTime := true; ; {
		c.mu.Lock()
		queued, err := c.queued(), c.broken()
		if queued > 0 && c.drained == nil {
			c.drained = make(chan struct{})
		}
		drained := c.drained
		c.mu.Unlock()
		switch {
		case queued == 0:
			return err
		case !inTime:
			return host.ErrTimeout
		}
		inTime = t.await(drained, c.host.until(deadline))
	}
}

func (c *conn) WasReset() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.resetErr != nil
}

func (c *conn) HungUp() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.eof || c.resetErr != nil
}

func (c *conn) RemoteAddress() string { return c.tcp.RemoteAddr().String() }

func (c *conn) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.closed, c.in = true, bytes.Buffer{}
		_ = c.tcp.SetDeadline(time.Now().Add(closeTimeout))
		c.wakeAll()
	}
}

func (c *conn) Abort() {
	c.abort()
	c.Close()
}

func (c *conn) abort() {
	_ = c.tcp.SetLinger(0) // so that the peer sees a reset
	_ = c.tcp.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fail(ErrEnded)
}

// The methods below need c.mu.

func (c *conn) broken() error {
	if c.closed {
		return host.ErrClosed
	}
	return c.resetErr
}

func (c *conn) fail(cause error) {
	if c.resetErr == nil {
		c.resetErr = fmt.Errorf("%w: %v", host.ErrReset, cause)
	}
	c.out = nil
	c.wakeAll()
}

func (c *conn) wakeAll() {
	notify(c.readable)
	c.hasRoom.Signal()
	c.hasWork.Signal()
	c.releaseFlushers()
}

func (c *conn) releaseFlushers() {
	if c.drained != nil {
		close(c.drained)
		c.drained = nil
	}
}

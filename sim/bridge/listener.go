package bridge

import (
	"cmp"
	"net"
	"sync"

	"github.com/oncesim/oncesim/sim/host"
)

// listener is a net.Listener on a simulated port.
type listener struct {
	endpoint *Endpoint
	address  addr
	// changed wakes an Accept to look at the fields below again.
	changed chan struct{}

	mu      sync.Mutex
	backlog []*conn
	closed  bool
}

// Listen opens an address such as "node1:9092". Once the process is dead, the listener counts as closed.
func (e *Endpoint) Listen(address string) (net.Listener, error) {
	l := &listener{endpoint: e, address: addr(address), changed: make(chan struct{}, 1)}
	var refused error
	err := e.Do(func() {
		in := e.inside
		var port host.Listener
		port, refused = in.host.Listen(address)
		if refused == nil {
			in.ports[l] = port
			in.host.Go("listener", func() { l.serve(in, port) })
		}
	})
	if err := cmp.Or(err, refused); err != nil {
		return nil, l.failure("listen", err)
	}
	return l, nil
}

// serve is the task that accepts connections for the goroutines to take.
func (l *listener) serve(in *inside, port host.Listener) {
	for {
		socket, err := port.Accept()
		if err != nil {
			return
		}
		c := &conn{
			endpoint: l.endpoint, local: l.address, remote: addr(socket.RemoteAddress()), changed: make(chan struct{}, 1),
		}
		socket = in.adopt(c, socket)
		in.host.Go("connection", func() { c.carry(socket) })
		l.mu.Lock()
		l.backlog = append(l.backlog, c)
		l.mu.Unlock()
		signal(l.changed)
	}
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		c, closed := l.take()
		if closed || c != nil {
			signal(l.changed) // for another caller
		}
		switch {
		case closed:
			// A loop that retries must not stop the clock.
			_ = l.endpoint.refuse()
			return nil, l.failure("accept", net.ErrClosed)
		case c != nil:
			return c, nil
		}
		select {
		case <-l.changed:
		case <-l.endpoint.ctx.Done():
		}
	}
}

func (l *listener) take() (c *conn, closed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || l.endpoint.ctx.Err() != nil {
		return nil, true
	}
	if len(l.backlog) > 0 {
		c, l.backlog = l.backlog[0], l.backlog[1:]
	}
	return c, false
}

func (l *listener) Close() error {
	l.mu.Lock()
	was := l.closed
	l.closed = true
	l.mu.Unlock()
	if was {
		return l.failure("close", net.ErrClosed)
	}
	signal(l.changed)
	l.endpoint.post(l.unbind)
	return nil
}

// unbind frees the port, and ends the connections that nobody accepted.
func (l *listener) unbind() {
	ports := l.endpoint.inside.ports
	ports[l].Close()
	delete(ports, l)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.backlog {
		c.hangUp()
	}
	l.backlog = nil
}

func (l *listener) Addr() net.Addr { return l.address }

func (l *listener) failure(op string, err error) error {
	return &net.OpError{Op: op, Net: "tcp", Addr: l.address, Err: err}
}

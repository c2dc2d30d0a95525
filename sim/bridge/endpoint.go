package bridge

import (
	"context"
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// dialTimeout stands in for that of a client's own dialer, which Dial replaces.
const dialTimeout = 10 * time.Second

// ErrDead is what goroutines get once their process has been killed.
var ErrDead = errors.New("oncesim: this instance has crashed")

// Endpoint is a simulated process as goroutines use it. While the process is
// paused their calls wait, whatever their deadlines, and once it is dead they fail.
type Endpoint struct {
	driver *Driver
	local  addr
	ctx    context.Context
	cancel context.CancelCauseFunc
	// inside belongs to the world's owner.
	inside *inside
}

// inside is all of an endpoint that leads to the world. It is dropped with the
// process, because goroutines cannot be killed and some never return.
type inside struct {
	process *sim.Process
	host    host.Host
	wrap    func(host.Conn) host.Conn
	sockets map[*conn]host.Conn
	ports   map[*listener]host.Listener
}

// Endpoint opens a live process to goroutines. Each connection passes through
// wrap, unless that is nil. Only the world's owner may call it.
func (d *Driver) Endpoint(p *sim.Process, wrap func(host.Conn) host.Conn) *Endpoint {
	e := &Endpoint{
		driver: d, local: addr(p.Machine().Address(0)),
		inside: &inside{
			process: p, host: p.Host(), wrap: wrap,
			sockets: map[*conn]host.Conn{}, ports: map[*listener]host.Listener{},
		},
	}
	e.ctx, e.cancel = context.WithCancelCause(context.Background())
	d.endpoints = append(d.endpoints, e)
	return e
}

// Context ends when the process does.
func (e *Endpoint) Context() context.Context { return e.ctx }

// Do runs fn in the process and waits for it. fn must not wait.
func (e *Endpoint) Do(fn func()) error {
	if err := e.refuse(); err != nil {
		return err
	}
	done := make(chan struct{})
	e.post(func() {
		fn()
		close(done)
	})
	if !first(done, e.ctx.Done()) {
		return ErrDead
	}
	return nil
}

// Run is Do for a function that may wait. It runs as a task of the process.
func (e *Endpoint) Run(fn func(host.Host)) error {
	if err := e.refuse(); err != nil {
		return err
	}
	done := make(chan struct{})
	e.withHost(func(h host.Host) {
		h.Go("call", func() {
			fn(h)
			close(done)
		})
	})
	if !first(done, e.ctx.Done()) {
		return ErrDead
	}
	return nil
}

// refuse fails for a dead process. That takes time, so that a retry loop cannot stop the clock.
func (e *Endpoint) refuse() error {
	if e.ctx.Err() == nil {
		return nil
	}
	time.Sleep(10 * time.Millisecond)
	return ErrDead
}

func (e *Endpoint) post(fn func()) { e.withHost(func(h host.Host) { h.After(0, fn) }) }

func (e *Endpoint) withHost(fn func(host.Host)) {
	e.driver.Post(func() {
		if e.inside != nil {
			fn(e.inside.host)
		}
	})
}

// Dial connects to an address such as "node1:9092". The network is ignored.
func (e *Endpoint) Dial(ctx context.Context, _, address string) (net.Conn, error) {
	c := &conn{endpoint: e, local: e.local, remote: addr(address), changed: make(chan struct{}, 1)}
	if err := e.refuse(); err != nil {
		return nil, c.failure("dial", err)
	}
	dialled := make(chan error, 1)
	e.withHost(func(h host.Host) { h.Go("connection", func() { c.serve(e.inside, dialled) }) })
	var err error
	select {
	case err = <-dialled:
	case <-e.ctx.Done():
		err = ErrDead
	case <-ctx.Done():
		_ = c.Close()
		err = ctx.Err()
	}
	if err != nil {
		return nil, c.failure("dial", err)
	}
	return c, nil
}

// systemError is what a real socket would report, which clients tell apart.
func systemError(op string, err error) error {
	switch {
	case errors.Is(err, host.ErrRefused):
		return os.NewSyscallError("connect", syscall.ECONNREFUSED)
	case errors.Is(err, host.ErrReset), err == ErrDead:
		return os.NewSyscallError(op, syscall.ECONNRESET)
	case errors.Is(err, host.ErrTimeout):
		return os.ErrDeadlineExceeded
	case errors.Is(err, host.ErrClosed):
		return net.ErrClosed
	}
	return err
}

type addr string

func (addr) Network() string  { return "tcp" }
func (a addr) String() string { return string(a) }

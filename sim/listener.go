package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oncesim/oncesim/sim/host"
)

// A dial that gets no answer tries again, as TCP resends its first packet.
const (
	firstRedial = 100 * time.Millisecond
	lastRedial  = time.Second
)

type network struct {
	ports   map[string]*port
	conns   uint64
	buffers [][]byte // of closed pipes
}

// port remembers its machine after the listener has gone, because that decides
// whether a dial is refused or times out.
type port struct {
	machine  *Machine
	listener *listener
}

type listener struct {
	process   *Process
	port      *port
	backlog   fifo[*socket]
	accepting []*task
	closed    bool
}

// Listen claims any address for this machine. ":9092" is short for its own name.
func (h *processHost) Listen(address string) (host.Listener, error) {
	if h.dead {
		return nil, errProcessEnded
	}
	if strings.HasPrefix(address, ":") {
		address = h.machine.name + address
	}
	ports := h.world.net.ports
	if old := ports[address]; old != nil && old.listener != nil {
		return nil, fmt.Errorf("listening on %s: address already in use", address)
	}
	l := &listener{process: (*Process)(h), port: &port{machine: h.machine}}
	l.port.listener, ports[address] = l, l.port
	h.listeners = append(h.listeners, l)
	return l, nil
}

func (l *listener) Accept() (host.Conn, error) {
	t := l.process.running()
	for !l.closed {
		if l.backlog.len() > 0 {
			return l.backlog.pop(), nil
		}
		l.accepting = append(l.accepting, t)
		t.wait(blocked, host.Forever)
	}
	return nil, host.ErrClosed
}

func (l *listener) Close() {
	if l.closed {
		return
	}
	l.unbind()
	l.process.listeners = slices.DeleteFunc(l.process.listeners, func(x *listener) bool { return x == l })
	for l.backlog.len() > 0 {
		l.backlog.pop().release(segmentReset)
	}
}

func (l *listener) unbind() {
	l.closed, l.port.listener = true, nil
	l.notify()
}

func (l *listener) notify() {
	for _, t := range l.accepting {
		t.unblock()
	}
	l.accepting = l.accepting[:0]
}

func (h *processHost) Dial(address string, timeout time.Duration) (host.Conn, error) {
	w, p := h.world, (*Process)(h)
	t, deadline := p.running(), h.machine.deadline(timeout)
	target := w.resolve(address)
	if target == nil {
		target = h.machine // so that a refusal takes time, and a retry loop is not a livelock
	}
	out, back := w.Link(h.machine, target), w.Link(target, h.machine)
	for pause := time.Duration(0); ; pause = min(max(2*pause, firstRedial), lastRedial) {
		answer := h.machine.deadline(pause + out.latency() + back.latency())
		t.wait(sleeping, min(answer, deadline))
		if answer > deadline {
			return nil, fmt.Errorf("dialling %s: %w", address, host.ErrTimeout)
		}
		if out.Open() && back.Open() && !target.off {
			break
		}
	}
	port := w.net.ports[address]
	if port == nil || port.listener == nil || port.machine != target {
		return nil, fmt.Errorf("dialling %s: %w", address, host.ErrRefused)
	}
	c := w.connect(p, port.listener.process, address)
	port.listener.backlog.push(&c.ends[Reply])
	port.listener.notify()
	return &c.ends[Request], nil
}

func (w *World) resolve(address string) *Machine {
	if port := w.net.ports[address]; port != nil {
		return port.machine
	}
	name, _, _ := strings.Cut(address, ":")
	return w.byName[name]
}

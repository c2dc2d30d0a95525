package sim

import (
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/oncesim/oncesim/sim/host"
)

// Direction is one of the two byte streams of a connection.
type Direction uint8

const (
	// Request runs from the side that dialled to the side that accepted.
	Request Direction = iota
	// Reply runs back.
	Reply
)

func (d Direction) String() string {
	if d == Request {
		return "request"
	}
	return "reply"
}

// Conn is a connection as hooks see it.
type Conn struct {
	// ID numbers the connections of a world from 1.
	ID uint64
	// Client dialled Address, and Server accepted.
	Client, Server *Process
	address        string
	// State is for the hooks' own use.
	State any

	ends  [2]socket // by the direction they write in
	pipes [2]pipe
}

// Sender is the process that writes in a direction.
func (c *Conn) Sender(dir Direction) *Process { return c.ends[dir].process }

// Receiver is the process that reads a direction.
func (c *Conn) Receiver(dir Direction) *Process { return c.ends[dir].peer.process }

// Queued is the size of the send queue of the process that writes in a direction.
func (c *Conn) Queued(dir Direction) int { return c.ends[dir].Queued() }

// Insert sends bytes that their sender did not write now, and that no Write hook
// hears of. It reports false if that end is closed or reset.
func (c *Conn) Insert(dir Direction, p []byte) bool {
	s := &c.ends[dir]
	if s.broken() != nil {
		return false
	}
	s.out.send(p)
	return true
}

// Reset breaks the connection. Both ends learn of it at once, and lose what
// they had not read, except as Config.LateRequests allows.
func (c *Conn) Reset() {
	client, server := &c.ends[Request], &c.ends[Reply]
	c.Client.machine.trace("reset", "conn", c.ID, "to", c.address)
	client.abort()
	if c.Client.world.config.LateRequests {
		client.out.end(segmentReset)
	} else {
		server.abort()
	}
}

func (w *World) connect(client, server *Process, address string) *Conn {
	w.net.conns++
	c := &Conn{ID: w.net.conns, Client: client, Server: server, address: address}
	processes := [2]*Process{client, server}
	for dir, p := range processes {
		s, out := &c.ends[dir], &c.pipes[dir]
		*s = socket{conn: c, dir: Direction(dir), process: p, peer: &c.ends[1-dir], in: &c.pipes[1-dir], out: out}
		*out = pipe{world: w, link: w.Link(p.machine, processes[1-dir].machine), to: s.peer}
		out.target = out
		p.sockets = append(p.sockets, s)
	}
	return c
}

// socket is one end of a connection.
type socket struct {
	conn     *Conn
	dir      Direction
	process  *Process
	peer     *socket
	in, out  *pipe
	reader   *task
	flushing []*task

	closed bool // by its own process
	eof    bool
	reset  bool
}

func (s *socket) Read(p []byte, timeout time.Duration) (int, error) {
	t, deadline := s.process.running(), s.process.machine.deadline(timeout)
	for inTime := true; ; {
		switch {
		case s.closed:
			return 0, host.ErrClosed
		case s.in.unread() > 0:
			n := s.in.take(p)
			s.peer.notifyFlushers()
			return n, nil
		case s.eof:
			return 0, io.EOF
		case s.reset:
			return 0, host.ErrReset
		case !inTime:
			return 0, host.ErrTimeout
		case s.reader != nil:
			panic("sim: two tasks are reading one connection")
		}
		s.reader = t
		inTime = t.wait(blocked, deadline)
		s.reader = nil
	}
}

func (s *socket) Write(p []byte) error {
	if err := s.broken(); err != nil || len(p) == 0 {
		return err
	}
	w, before := s.process.world, s.out.mark()
	if w.Hooks.Alter != nil {
		p = w.Hooks.Alter(s.conn, s.dir, p)
	}
	if len(p) > 0 {
		s.out.send(p)
	}
	if w.Hooks.Write == nil {
		return nil
	}
	action := w.Hooks.Write(s.conn, s.dir, p)
	if action.Replace != nil && s.broken() == nil {
		s.out.unsend(before)
		s.out.outstanding -= len(p)
		s.out.send(action.Replace)
	}
	switch {
	case action.Reset:
		s.out.unsend(before)
		s.conn.Reset()
	case action.Drop:
		s.out.unsend(before)
		s.out.dropping = true
	case action.Hold > 0:
		s.out.hold(before, action.Hold)
	}
	s.process.afterHook()
	return nil
}

func (s *socket) broken() error {
	switch {
	case s.closed:
		return host.ErrClosed
	case s.reset:
		return host.ErrReset
	}
	return nil
}

func (s *socket) Queued() int {
	if s.closed || s.reset {
		return 0
	}
	return max(s.out.outstanding-socketBuffer, 0)
}

func (s *socket) Flush(timeout time.Duration) error {
	t, deadline := s.process.running(), s.process.machine.deadline(timeout)
	for inTime := true; s.Queued() > 0; {
		if !inTime {
			return host.ErrTimeout
		}
		s.flushing = append(s.flushing, t)
		inTime = t.wait(blocked, deadline)
		s.flushing = slices.DeleteFunc(s.flushing, func(x *task) bool { return x == t })
	}
	return s.broken()
}

func (s *socket) notifyFlushers() {
	if len(s.flushing) > 0 && s.Queued() == 0 {
		for _, t := range s.flushing {
			t.unblock()
		}
	}
}

func (s *socket) notify() {
	s.reader.unblock()
	s.notifyFlushers()
}

func (s *socket) WasReset() bool { return s.reset && s.in.unread() == 0 }

func (s *socket) HungUp() bool { return s.eof || s.reset }

func (s *socket) RemoteAddress() string {
	if s.dir == Request {
		return s.conn.address
	}
	const firstEphemeralPort, ephemeralPorts = 32768, 28000
	return s.conn.Client.machine.name + ":" + strconv.FormatUint(firstEphemeralPort+s.conn.ID%ephemeralPorts, 10)
}

func (s *socket) Close() {
	if !s.closed {
		s.release(segmentClose)
	}
}

func (s *socket) Abort() {
	if !s.closed {
		s.release(segmentReset)
		s.peer.abort()
	}
}

// release gives the socket up, by Close or by death, and tells the peer if it can.
func (s *socket) release(how segmentKind) {
	p, w := s.process, s.process.world
	s.closed = true
	s.in.dropUnread()
	s.notify()
	i := slices.Index(p.sockets, s)
	p.sockets = slices.Delete(p.sockets, i, i+1)
	switch {
	case s.peer.closed, s.dir == Request && !w.config.LateRequests:
		s.in.discard()
		s.peer.abort()
	case !p.machine.off:
		s.out.end(how)
	}
	if w.Hooks.Close != nil {
		w.Hooks.Close(s.conn, s.dir)
	}
}

// abort resets this end now, and loses all that was on its way to it.
func (s *socket) abort() {
	s.reset = true
	s.in.discard()
	s.notify()
}

package host

// Processor is a Host that knows that work takes time. Work is counted in the
// bytes that it goes through.
type Processor interface {
	// Spend notes work that the running task has done in its own turn, during
	// which nothing else on the host could run. It never waits.
	Spend(bytes int)
	// Compute waits while work runs, and other tasks take their turns. On a real
	// machine they run in parallel, so work must not use the host, or anything
	// that another task may change. It returns how much it did.
	Compute(work func() (bytes int))
}

// ProcessorOf returns h's Processor. On a host that has none, work runs in the
// caller's turn, and other tasks get theirs after it.
func ProcessorOf(h Host) Processor {
	if p, ok := h.(Processor); ok {
		return p
	}
	return plainProcessor{h}
}

type plainProcessor struct{ host Host }

func (plainProcessor) Spend(int) {}

func (p plainProcessor) Compute(work func() int) {
	work()
	p.host.Sleep(0)
}

// ServerConn is a Conn with what a server needs to take back the resources
// that a client holds. Neither method waits.
type ServerConn interface {
	Conn
	// HungUp reports whether the peer is known to have closed or reset the
	// connection. Bytes that it sent before may still be unread.
	HungUp() bool
	// Abort is Close, but drops the send queue at once and resets the peer.
	Abort()
}

// ServerConnOf returns c as a ServerConn. If it is none, the result knows only
// of resets, and aborts by closing.
func ServerConnOf(c Conn) ServerConn {
	if s, ok := c.(ServerConn); ok {
		return s
	}
	return plainConn{c}
}

type plainConn struct{ Conn }

func (c plainConn) HungUp() bool { return c.WasReset() }
func (c plainConn) Abort()       { c.Close() }

// Dispatcher is a Conn that can serve its reader without a switch to the reader's task.
type Dispatcher interface {
	// Dispatch waits, and calls read whenever Read would not wait, until it reports
	// false. read may call Read once, and must not wait for anything else.
	Dispatch(read func() (more bool))
}

// Dispatch is Dispatcher.Dispatch. If c is none, it is the Read in read that waits.
func Dispatch(c Conn, read func() (more bool)) {
	if d, ok := c.(Dispatcher); ok {
		d.Dispatch(read)
		return
	}
	for read() {
	}
}

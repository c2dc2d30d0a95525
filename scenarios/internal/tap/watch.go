package tap

import (
	"time"

	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// Watch returns a client's connection that shows its messages to see, as that
// client has them: a request before it leaves, and a reply when it is read, which
// a paused or dead client never does. see runs in the client's task, so it may
// wait. The messages have no Conn and no times.
func Watch(c host.Conn, see func(*Message)) host.Conn {
	return &watched{Conn: c, splitter: splitter{keepsMessages: true}, see: see}
}

type watched struct {
	host.Conn
	splitter splitter
	see      func(*Message)
}

func (w *watched) Write(p []byte) error {
	// This comes first, because a fault may end the process during the write.
	w.split(sim.Request, p)
	return w.Conn.Write(p)
}

func (w *watched) Read(p []byte, timeout time.Duration) (int, error) {
	n, err := w.Conn.Read(p, timeout)
	w.split(sim.Reply, p[:n])
	return n, err
}

func (w *watched) split(dir sim.Direction, p []byte) {
	for len(p) > 0 {
		_, whole := w.splitter.advance(dir, &p)
		if whole != nil {
			w.see(whole)
		}
	}
}

// mostHeldBack bounds the part of a frame that waits for its rest, so that a false
// length reaches the reader, who can refuse it.
const mostHeldBack = 1 << 20

// Reframe is for a server's connection whose replies come from a real socket, cut
// anywhere. It writes each reply whole and by itself, so that a fault on one spares
// its neighbours, and shows it to see first. Bytes that make no sense pass too.
func Reframe(c host.Conn, see func(*Message)) host.Conn {
	return &reframed{Conn: c, splitter: splitter{keepsMessages: true}, see: see}
}

type reframed struct {
	host.Conn
	splitter splitter
	see      func(*Message)
	heldBack []byte
}

func (r *reframed) Read(p []byte, timeout time.Duration) (int, error) {
	n, err := r.Conn.Read(p, timeout)
	for rest := p[:n]; len(rest) > 0; {
		r.splitter.advance(sim.Request, &rest)
	}
	return n, err
}

func (r *reframed) Write(p []byte) error {
	for len(p) > 0 {
		before := p
		_, whole := r.splitter.advance(sim.Reply, &p)
		r.heldBack = append(r.heldBack, before[:len(before)-len(p)]...)
		if whole != nil {
			r.see(whole)
		}
		if r.splitter.streams[sim.Reply].betweenFrames() || len(r.heldBack) > mostHeldBack {
			if err := r.release(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reframed) release() error {
	data := r.heldBack
	r.heldBack = nil
	return r.Conn.Write(data)
}

func (r *reframed) Close() {
	_ = r.release() // the reader may as well see how far the last reply got
	r.Conn.Close()
}

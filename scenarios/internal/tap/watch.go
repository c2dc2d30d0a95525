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

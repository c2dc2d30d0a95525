package sim_test

import (
	"testing"
	"time"

	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

const ms = time.Millisecond

// steady takes the chance out of timing: every write takes 1ms, and every sync 2ms.
var steady = sim.Config{Latency: sim.Range{Min: ms, Max: ms}, SyncTime: sim.Range{Min: 2 * ms, Max: 2 * ms}}

// newWorld makes a world in which no process may exit or panic.
func newWorld(t testing.TB, seed uint64, config sim.Config) *sim.World {
	w := sim.New(seed, config)
	t.Cleanup(w.Close)
	w.Hooks.Exit = func(p *sim.Process, cause error) { t.Errorf("%s ended: %v", p.Machine().Name(), cause) }
	return w
}

func ok(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	ok(err)
	return v
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// end is one end of a connection, with a task that reads all that comes.
type end struct {
	host.Conn
	*sim.Machine
	got            string
	err            error
	gotAt, endedAt time.Duration
}

func (e *end) send(s string) { ok(e.Write([]byte(s))) }

func (e *end) readAll(w *sim.World) {
	buf := make([]byte, 256)
	for {
		n, err := e.Read(buf, host.Forever)
		if err != nil {
			e.err, e.endedAt = err, w.Now()
			return
		}
		e.got, e.gotAt = e.got+string(buf[:n]), w.Now()
	}
}

// connect returns a connected pair, with the clock at one second.
func connect(w *sim.World) (client, server *end) {
	client, server = &end{Machine: w.Machine("client")}, &end{Machine: w.Machine("server")}
	server.Run(func(h host.Host) {
		server.Conn = must(must(h.Listen(":1")).Accept())
		server.readAll(w)
	})
	client.Run(func(h host.Host) {
		client.Conn = must(h.Dial("server:1", time.Second))
		client.readAll(w)
	})
	w.RunUntil(time.Second)
	return client, server
}

// do runs fn to its end as a task of the machine's process, or of a new one.
func do(w *sim.World, m *sim.Machine, fn func(h host.Host)) {
	if !m.Up() {
		m.Start()
	}
	h := m.Process().Host()
	h.Go("do", func() { fn(h) })
	w.Run()
}

package bridge_test

import (
	"errors"
	"io"
	"net"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/bridge"
	"github.com/oncesim/oncesim/sim/host"
)

// relayed is a world whose machine "server" stands for a real listener.
type relayed struct {
	*bridge.Driver
	world    *sim.World
	listener net.Listener
	began    time.Time
}

func newRelayed(t *testing.T) *relayed {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	r := &relayed{world: sim.New(1, sim.Config{LateRequests: true}), listener: listener}
	r.Driver = bridge.NewDriver(r.world)
	r.began = time.Now()
	t.Cleanup(r.Close)
	relay := bridge.Relay{Driver: r.Driver}
	if err := relay.Serve(r.world.Machine("server").Start().Host(), r.address()); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *relayed) address() string { return r.listener.Addr().String() }

// run steps the world until a simulated client and the real server have both returned.
func (r *relayed) run(t *testing.T, client func(host.Host, host.Conn), server func(net.Conn)) {
	clientDone := make(chan struct{})
	r.world.Machine("client").Run(func(h host.Host) {
		defer close(clientDone)
		conn, err := h.Dial(r.address(), time.Minute)
		if err != nil {
			t.Error(err)
			return
		}
		client(h, conn)
	})
	r.Run(func() {
		if conn, err := r.listener.Accept(); err == nil {
			defer conn.Close()
			server(conn)
		}
		<-clientDone
	})
}

func TestEndpointGetsWhatASimulatedServerWould(t *testing.T) {
	const hold = 200 * time.Millisecond
	for name, c := range map[string]struct {
		fate     sim.Action
		want     string
		ending   error
		earliest time.Duration
	}{
		"no fault":              {want: "first second"},
		"held past the hang-up": {fate: sim.Action{Hold: hold}, want: "first second", earliest: hold},
		"reset":                 {fate: sim.Action{Reset: true}, want: "first ", ending: syscall.ECONNRESET},
		"dropped, then a crash": {fate: sim.Action{Drop: true}, want: "first ", ending: syscall.ECONNRESET},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRelayed(t)
			r.world.Hooks.Write = func(_ *sim.Conn, _ sim.Direction, p []byte) sim.Action {
				if string(p) != "second" {
					return sim.Action{}
				}
				if c.fate.Drop {
					r.world.After(hold, r.world.Machine("server").Kill)
				}
				return c.fate
			}
			r.run(t, func(h host.Host, conn host.Conn) {
				_ = conn.Write([]byte("first "))
				_, _ = conn.Read(make([]byte, 1), host.Forever)
				_ = conn.Write([]byte("second"))
				conn.Close()
			}, func(conn net.Conn) {
				got := make([]byte, len("first second"))
				n, _ := io.ReadFull(conn, got[:len("first ")])
				acknowledged := time.Now()
				_, _ = conn.Write([]byte("!"))
				more, err := io.ReadFull(conn, got[n:])
				if took := time.Since(acknowledged); took < c.earliest {
					t.Errorf("it came after %v", took)
				}
				if string(got[:n+more]) != c.want || !errors.Is(err, c.ending) {
					t.Errorf("got %q and %v, want %q and %v", got[:n+more], err, c.want, c.ending)
				}
			})
		})
	}
}

func TestLaggingWorldBracketsTheRealExchange(t *testing.T) {
	r := newRelayed(t)
	var call, arrival, returned time.Duration
	r.run(t, func(h host.Host, conn host.Conn) {
		time.Sleep(100 * time.Millisecond) // the world stands still meanwhile
		call = r.world.Now()
		_ = conn.Write([]byte("?"))
		_, _ = conn.Read(make([]byte, 1), host.Forever)
		returned = r.world.Now()
	}, func(conn net.Conn) {
		_, _ = conn.Read(make([]byte, 1))
		arrival = time.Since(r.began)
		_, _ = conn.Write([]byte("!"))
	})
	if call >= arrival || returned < arrival {
		t.Errorf("the world has %v to %v for an exchange at %v", call, returned, arrival)
	}
}

func TestUnreachableEndpointEndsTheConnection(t *testing.T) {
	r := newRelayed(t)
	_ = r.listener.Close()
	var traced []string
	r.world.Hooks.Trace = func(e sim.TraceEvent) { traced = append(traced, e.Event) }
	r.run(t, func(_ host.Host, conn host.Conn) {
		if _, err := conn.Read(make([]byte, 1), time.Minute); err != io.EOF || traced[len(traced)-1] != "unreachable" {
			t.Errorf("got %v after %v", err, traced)
		}
	}, nil)
}

func TestErrandsKeepTheirOrderAndTheWorldsPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		world := sim.New(1, sim.Config{})
		driver := bridge.NewDriver(world)
		defer driver.Close()
		errands, began := driver.Errands(), time.Now()
		var ran []time.Duration
		note := func() { ran = append(ran, time.Since(began)) }
		errands.Add(func() { time.Sleep(10 * time.Second) })
		world.At(2*time.Second, func() {
			errands.AddSpaced(note)
			errands.Add(note)
		})
		driver.Step()
		<-errands.Done()
		if want := []time.Duration{12 * time.Second, 12 * time.Second}; !slices.Equal(ran, want) {
			t.Errorf("they ran at %v, want %v", ran, want)
		}
	})
}

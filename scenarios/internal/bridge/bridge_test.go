package bridge_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oncesim/oncesim/scenarios/internal/bridge"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

const latency = time.Second

// inBubble gives a test a server that echoes on one connection at server:7.
func inBubble(t *testing.T, test func(*testing.T, *sim.World, *bridge.Bridge)) {
	synctest.Test(t, func(t *testing.T) {
		world := sim.New(1, sim.Config{Latency: sim.Range{Min: latency, Max: latency}})
		defer world.Close()
		world.Machine("server").Run(func(h host.Host) {
			listener, _ := h.Listen("server:7")
			conn, err := listener.Accept()
			for buf := make([]byte, 64); err == nil; {
				var n int
				if n, err = conn.Read(buf, host.Forever); err == nil {
					err = conn.Write(buf[:n])
				}
			}
		})
		b := bridge.Start(world, world.Machine("client").Start())
		defer b.Close()
		test(t, world, b)
	})
}

func dial(t *testing.T, b *bridge.Bridge) net.Conn {
	conn, err := b.Dial(t.Context(), "tcp", "server:7")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestBothSidesShareOneClock(t *testing.T) {
	inBubble(t, func(t *testing.T, world *sim.World, b *bridge.Bridge) {
		origin, conn := time.Now(), dial(t, b)
		time.Sleep(time.Hour)
		sent, echo := time.Now(), make([]byte, 5)
		if _, err := conn.Write([]byte("hello")); err != nil {
			t.Fatal(err)
		}
		if _, err := io.ReadFull(conn, echo); err != nil || string(echo) != "hello" || time.Since(sent) != 2*latency {
			t.Errorf("read %q and error %v after %v", echo, err, time.Since(sent))
		}
		_ = b.Do(func() {
			if world.Now() != time.Since(origin) {
				t.Errorf("the world is at %v, the bubble at %v", world.Now(), time.Since(origin))
			}
		})
	})
}

func TestReadEndsAtItsDeadlineOrWithEitherSide(t *testing.T) {
	for _, victim := range []string{"server", "client"} {
		inBubble(t, func(t *testing.T, world *sim.World, b *bridge.Bridge) {
			conn := dial(t, b)
			_ = conn.SetDeadline(time.Now().Add(time.Minute))
			if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("a silent peer gives %v", err)
			}
			_ = conn.SetDeadline(time.Time{})
			_ = b.Do(func() { world.Machine(victim).Kill() })
			if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
				t.Errorf("a dead %s gives %v", victim, err)
			}
		})
	}
}

func TestDialFails(t *testing.T) {
	inBubble(t, func(t *testing.T, _ *sim.World, b *bridge.Bridge) {
		if _, err := b.Dial(t.Context(), "tcp", "server:8"); !errors.Is(err, host.ErrRefused) {
			t.Errorf("a closed port gives %v", err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), latency/2)
		defer cancel()
		if _, err := b.Dial(ctx, "tcp", "server:7"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("an impatient dial gives %v", err)
		}
		b.Close()
		if _, err := b.Dial(t.Context(), "tcp", "server:7"); !errors.Is(err, bridge.ErrStopped) {
			t.Errorf("a closed bridge gives %v", err)
		}
	})
}

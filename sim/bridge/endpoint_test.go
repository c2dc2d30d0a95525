package bridge_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/bridge"
	"github.com/oncesim/oncesim/sim/host"
)

const latency = 5 * time.Millisecond

type rig struct {
	*bridge.Driver
	*bridge.Endpoint
	world *sim.World
	conn  net.Conn
}

// withEcho runs test with a connection from "app" to a server that echoes.
func withEcho(t *testing.T, test func(*testing.T, rig)) {
	synctest.Test(t, func(t *testing.T) {
		world := sim.New(1, sim.Config{Latency: sim.Range{Min: latency, Max: latency}})
		world.Machine("echo").Run(func(h host.Host) {
			listener, _ := h.Listen(":7")
			conn, err := listener.Accept()
			for buf := make([]byte, 64); err == nil; {
				var n int
				n, err = conn.Read(buf, host.Forever)
				_ = conn.Write(buf[:n])
			}
		})
		driver := bridge.NewDriver(world)
		defer driver.Close()
		endpoint := driver.Endpoint(world.Machine("app").Start(), nil)
		driver.Run(func() {
			conn, err := endpoint.Dial(t.Context(), "tcp", "echo:7")
			if err != nil {
				t.Error(err)
				return
			}
			test(t, rig{driver, endpoint, world, conn})
		})
	})
}

func (r rig) echo(text string) (string, error) {
	if _, err := io.WriteString(r.conn, text); err != nil {
		return "", err
	}
	reply := make([]byte, len(text))
	_, err := io.ReadFull(r.conn, reply)
	return string(reply), err
}

func TestBothClocksAgree(t *testing.T) {
	withEcho(t, func(t *testing.T, r rig) {
		time.Sleep(time.Hour)
		start := time.Now()
		if got, err := r.echo("hello"); got != "hello" || err != nil || time.Since(start) != 2*latency {
			t.Errorf("got %q, %v after %v", got, err, time.Since(start))
		}
		var now time.Duration
		r.Driver.Do(func() { now = r.world.Now() })
		if want := time.Hour + 4*latency; now != want {
			t.Errorf("the world is at %v, want %v", now, want)
		}
	})
}

func TestADeadlineCanMoveUnderAReader(t *testing.T) {
	withEcho(t, func(t *testing.T, r rig) {
		start := time.Now()
		time.AfterFunc(time.Second, func() { _ = r.conn.SetReadDeadline(time.Now().Add(time.Second)) })
		if _, err := r.conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(start) != 2*time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
		_ = r.conn.SetDeadline(time.Time{})
		if got, err := r.echo("again"); got != "again" {
			t.Errorf("after the timeout got %q, %v", got, err)
		}
	})
}

func TestAPauseOutlastsDeadlines(t *testing.T) {
	withEcho(t, func(t *testing.T, r rig) {
		start := time.Now()
		r.Driver.Do(func() {
			r.world.Machine("app").Pause()
			r.world.After(time.Minute, r.world.Machine("app").Resume)
		})
		_ = r.conn.SetReadDeadline(start.Add(time.Second))
		if _, err := r.conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(start) != time.Minute {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestErrorsAreThoseOfRealSockets(t *testing.T) {
	withEcho(t, func(t *testing.T, r rig) {
		if _, err := r.Dial(t.Context(), "tcp", "echo:8"); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("dialling a closed port: %v", err)
		}
		r.Driver.Do(r.world.Machine("echo").PowerOff)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := r.Dial(ctx, "tcp", "echo:7"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("dialling a machine that is off: %v", err)
		}
		time.AfterFunc(time.Second, func() { _ = r.conn.Close() })
		if _, err := r.conn.Read(make([]byte, 1)); !errors.Is(err, net.ErrClosed) {
			t.Errorf("reading a connection that is then closed: %v", err)
		}
	})
}

func TestNothingEscapesADeadProcess(t *testing.T) {
	withEcho(t, func(t *testing.T, r rig) {
		time.AfterFunc(time.Second, func() { r.Post(r.world.Machine("app").Kill) })
		if _, err := r.conn.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("read: %v", err)
		}
		if _, err := r.Dial(t.Context(), "tcp", "echo:7"); err == nil || r.Context().Err() == nil {
			t.Errorf("dial: %v, context: %v", err, r.Context().Err())
		}
		if err := r.Endpoint.Do(func() { t.Error("a dead process acted") }); err != bridge.ErrDead {
			t.Errorf("Do: %v", err)
		}
	})
}

package bridge_test

import (
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
)

func TestGoroutinesListen(t *testing.T) {
	withEcho(t, func(t *testing.T, r rig) {
		listener, err := r.Listen("app:80")
		if err != nil {
			t.Error(err)
			return
		}
		if _, err := r.Listen("app:80"); err == nil {
			t.Error("a port was opened twice")
		}
		go func() {
			served, _ := listener.Accept()
			_, _ = io.WriteString(served, "from "+served.LocalAddr().String())
			_ = served.Close()
		}()
		conn, _ := r.Dial(t.Context(), "tcp", listener.Addr().String())
		if got, err := io.ReadAll(conn); string(got) != "from app:80" || err != nil {
			t.Errorf("read %q, %v", got, err)
		}

		unaccepted, _ := r.Dial(t.Context(), "tcp", "app:80")
		_ = listener.Close()
		if _, err := listener.Accept(); !errors.Is(err, net.ErrClosed) {
			t.Errorf("Accept after Close: %v", err)
		}
		if n, err := unaccepted.Read(make([]byte, 1)); err == nil {
			t.Errorf("read %d bytes from a connection that nobody accepted", n)
		}
		if _, err := r.Dial(t.Context(), "tcp", "app:80"); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("Dial after Close: %v", err)
		}

		listener, _ = r.Listen("app:80")
		r.Post(r.world.Machine("app").Kill)
		if _, err := listener.Accept(); !errors.Is(err, net.ErrClosed) {
			t.Errorf("Accept in a dead process: %v", err)
		}
	})
}

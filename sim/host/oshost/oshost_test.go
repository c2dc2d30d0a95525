package oshost_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/oncesim/oncesim/sim/host"
	"github.com/oncesim/oncesim/sim/host/oshost"
)

// patience is a timeout that only a broken host reaches.
const patience = 20 * time.Second

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func start(t testing.TB, options oshost.Options) *oshost.Host {
	h := must(oshost.New(options))
	t.Cleanup(h.Stop)
	return h
}

func do(t testing.TB, h *oshost.Host, fn func()) {
	t.Helper()
	if err := h.Do(fn); err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

// serveEcho answers each connection with its first bytes, and closes it.
func serveEcho(h *oshost.Host) (address string) {
	l := must(h.Listen("127.0.0.1:0"))
	h.Go("acceptor", func() {
		for {
			c := must(l.Accept())
			h.Go("echo", func() {
				defer c.Close()
				buf := make([]byte, 64)
				if n, err := c.Read(buf, host.Forever); err == nil {
					_ = c.Write(buf[:n])
				}
			})
		}
	})
	return oshost.Address(l)
}

func TestTLS(t *testing.T) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: time.Now().Add(time.Hour)}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	roots := x509.NewCertPool()
	roots.AddCert(must(x509.ParseCertificate(der)))
	address := serveEcho(start(t, oshost.Options{
		ServerTLS: &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}},
	}))

	silent := must(net.Dial("tcp", address)) // must not hold up the others
	defer silent.Close()
	stranger := start(t, oshost.Options{ClientTLS: &tls.Config{RootCAs: x509.NewCertPool()}})
	do(t, stranger, func() {
		if _, err := stranger.Dial(address, patience); !errors.As(err, new(x509.UnknownAuthorityError)) {
			t.Errorf("dialling an untrusted server: %v", err)
		}
	})
	client := start(t, oshost.Options{ClientTLS: &tls.Config{RootCAs: roots}})
	do(t, client, func() {
		c, buf := must(client.Dial(address, patience)), make([]byte, 64)
		must(0, c.Write([]byte("secret")))
		if got := buf[:must(c.Read(buf, patience))]; string(got) != "secret" {
			t.Errorf("read %q", got)
		}
		if _, err := c.Read(buf, patience); err != io.EOF {
			t.Errorf("after the server's close: %v", err)
		}
	})
}

func TestStopResetsPeersAndLeavesNothing(t *testing.T) {
	before := runtime.NumGoroutine()
	dir := filepath.Join(t.TempDir(), "new", "folder")
	server, client := start(t, oshost.Options{Dir: dir}), start(t, oshost.Options{})
	l := must(server.Listen("127.0.0.1:0"))
	var c host.Conn
	do(t, client, func() { c = must(client.Dial(oshost.Address(l), patience)) })
	do(t, server, func() {
		must(l.Accept())
		must(must(server.Disk().Create("f")).WriteAt([]byte("x"), 0))
	})
	server.Stop()
	if err := server.Do(func() { t.Error("ran after Stop") }); !errors.Is(err, oshost.ErrEnded) || server.Wait() != nil {
		t.Errorf("Do gave %v and Wait %v", err, server.Wait())
	}
	eventually(t, "a reset that nobody reads for", func() (reset bool) {
		do(t, client, func() { reset = c.WasReset() })
		return reset
	})

	again := start(t, oshost.Options{Dir: dir})
	do(t, again, func() {
		must(again.Listen(oshost.Address(l)))
		if size := must(must(again.Disk().Open("f")).Size()); size != 1 {
			t.Errorf("the file has %d bytes", size)
		}
	})
	again.Stop()
	client.Stop()
	eventually(t, "the end of every goroutine", func() bool { return runtime.NumGoroutine() <= before })
}

func TestClosedConnectionsLeaveNoGoroutine(t *testing.T) {
	h := start(t, oshost.Options{})
	address := serveEcho(h)
	before := runtime.NumGoroutine()
	do(t, h, func() {
		for i := range 20 {
			c := must(h.Dial(address, patience))
			must(0, c.Write(make([]byte, i<<15)))
			c.Close()
		}
	})
	eventually(t, "the end of their goroutines", func() bool { return runtime.NumGoroutine() <= before })
}

func TestTasksTakeTurns(t *testing.T) {
	h := start(t, oshost.Options{})
	count := 0
	h.Go("counter", func() {
		for ; ; h.Sleep(0) {
			count++
		}
	})
	do(t, h, func() {
		seen := count
		time.Sleep(5 * time.Millisecond)
		if count != seen {
			t.Error("two tasks ran at once")
		}
		for count == seen {
			h.Sleep(time.Millisecond)
		}
	})
}

func TestTraceProbesAndPanic(t *testing.T) {
	var log bytes.Buffer
	h := start(t, oshost.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	err := h.Do(func() {
		h.Trace("leader", "term", 3)
		h.Probe("p")
		h.ProbeStall("p")
		must(h.Disk().List())
	})
	var report *oshost.PanicError
	if !errors.As(err, &report) || !bytes.Contains(report.Stack, []byte("oshost_test.must")) || !strings.Contains(err.Error(), "no folder") {
		t.Errorf("ended with %v", err)
	}
	if !strings.Contains(log.String(), "msg=leader term=3") || h.Probes()["p"] != 2 {
		t.Errorf("logged %q and counted %v", &log, h.Probes())
	}
}

func TestDoReturnsAfterGoexit(t *testing.T) {
	if err := start(t, oshost.Options{}).Do(runtime.Goexit); !errors.Is(err, oshost.ErrEnded) {
		t.Errorf("ended with %v", err)
	}
}

// BenchmarkRoundTrip sends 200 bytes between two hosts over loopback, and back.
func BenchmarkRoundTrip(b *testing.B) {
	server, client := start(b, oshost.Options{}), start(b, oshost.Options{})
	l := must(server.Listen("127.0.0.1:0"))
	server.Go("echo", func() {
		c, buf := must(l.Accept()), make([]byte, 200)
		for n, err := 0, error(nil); err == nil; n, err = c.Read(buf, host.Forever) {
			_ = c.Write(buf[:n])
		}
	})
	do(b, client, func() {
		c, buf := must(client.Dial(oshost.Address(l), patience)), make([]byte, 200)
		for range b.N {
			must(0, c.Write(buf))
			must(c.Read(buf, patience))
		}
	})
}

func Example() {
	h, err := oshost.New(oshost.Options{})
	if err != nil {
		fmt.Println(err)
		return
	}
	h.Go("main", func() {
		h.Sleep(time.Millisecond)
		h.Exit(errors.New("disk on fire"))
	})
	fmt.Println(h.Wait())
	// Output: disk on fire
}

package host_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"testing"
	"time"

	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
	"github.com/oncesim/oncesim/sim/host/oshost"
)

const (
	ms = time.Millisecond
	// patience is a timeout that only a broken host reaches.
	patience = 20 * time.Second
)

// env is a host under test. Its checks panic, which both hosts report.
type env struct {
	host.Host
	listen func() (host.Listener, string)
}

func check(ok bool, format string, args ...any) {
	if !ok {
		panic(fmt.Sprintf(format, args...))
	}
}

func is(err, want error) { check(errors.Is(err, want), "got error %v, want %v", err, want) }

func must[T any](v T, err error) T {
	is(err, nil)
	return v
}

func errorOf[T any](_ T, err error) error { return err }

func (e env) pair() (client, server host.Conn) {
	l, address := e.listen()
	defer l.Close()
	return must(e.Dial(address, patience)), must(l.Accept())
}

func (e env) eventually(what string, done func() bool) {
	for start := e.Now(); !done(); e.Sleep(ms) {
		check(e.Now()-start < patience, "never happened: %s", what)
	}
}

func readAll(c host.Conn) (all []byte, err error) {
	buf := make([]byte, 64<<10)
	for err == nil {
		var n int
		n, err = c.Read(buf, patience)
		all = append(all, buf[:n]...)
	}
	return all, err
}

func contents(f host.File) string {
	buf := make([]byte, must(f.Size()))
	must(f.ReadAt(buf, 0))
	return string(buf)
}

// hosts run fn as a task, and return why the process ended if fn did not finish.
var hosts = map[string]func(t *testing.T, fn func(env)) error{
	"sim": func(_ *testing.T, fn func(env)) error {
		w := sim.New(1, sim.Config{SplitChance: 0.3, SpikeChance: 0.05})
		defer w.Close()
		result, port := errors.New("the task never finished"), 0
		w.Hooks.Exit = func(_ *sim.Process, cause error) { result = cause }
		m := w.Machine("a")
		m.Run(func(h host.Host) {
			fn(env{h, func() (host.Listener, string) {
				port++
				return must(h.Listen(m.Address(port))), m.Address(port)
			}})
			result = nil
		})
		w.Run()
		return result
	},
	"oshost": func(t *testing.T, fn func(env)) error {
		h := must(oshost.New(oshost.Options{Dir: t.TempDir()}))
		defer h.Stop()
		return h.Do(func() {
			fn(env{h, func() (host.Listener, string) {
				l := must(h.Listen("127.0.0.1:0"))
				return l, oshost.Address(l)
			}})
		})
	},
}

var promises = map[string]func(e env){
	"tasks start in order, after their caller waits": func(e env) {
		var order []int
		for i := range 5 {
			e.Go("child", func() { order = append(order, i) })
		}
		check(len(order) == 0, "a task ran before its parent waited")
		e.Sleep(0)
		check(slices.Equal(order, []int{0, 1, 2, 3, 4}), "order %v", order)
	},
	"park ends by wake or by timeout": func(e env) {
		self, start := e.Self(), e.Now()
		self.Wake() // not parked, so forgotten
		check(!e.Park(3*ms) && e.Now()-start >= 3*ms, "park ended early")
		check(!e.Park(0) && !e.Park(-1), "an expired park was woken")
		e.Go("waker", self.Wake)
		check(e.Park(host.Forever), "park was not woken")
	},
	"wake cuts short neither sleep nor read": func(e env) {
		client, _ := e.pair()
		start := e.Now()
		e.Go("waker", e.Self().Wake)
		e.Sleep(5 * ms)
		e.Go("waker", e.Self().Wake)
		is(errorOf(client.Read(make([]byte, 1), 5*ms)), host.ErrTimeout)
		check(e.Now()-start >= 10*ms, "waited only %v", e.Now()-start)
	},
	"timers fire in order unless stopped": func(e env) {
		var order []string
		note := func(s string) func() { return func() { order = append(order, s) } }
		var second host.Timer
		first := e.After(0, func() { note("first")(); second.Stop() })
		second = e.After(0, note("stopped while due"))
		e.After(ms, note("stopped")).Stop()
		e.After(ms, note("middle"))
		e.After(3*ms, note("last"))
		e.After(host.Forever, note("never"))
		e.eventually("the last timer", func() bool { return slices.Contains(order, "last") })
		first.Stop()
		check(slices.Equal(order, []string{"first", "middle", "last"}), "order %v", order)
	},
	"broadcast wakes every waiter in order": func(e env) {
		var signal host.Signal
		var order []int
		for i := range 3 {
			e.Go("waiter", func() {
				check(signal.Wait(e, patience), "not woken")
				order = append(order, i)
			})
		}
		check(!signal.Wait(e, ms), "woken by nobody")
		signal.Broadcast()
		e.Sleep(0)
		check(slices.Equal(order, []int{0, 1, 2}), "order %v", order)
	},
	"a reply written before close arrives": func(e env) {
		client, server := e.pair()
		is(errorOf(client.Read(make([]byte, 1), 0)), host.ErrTimeout)
		is(client.Write([]byte("never read")), nil)
		reply := []byte("goodbye")
		is(server.Write(reply), nil)
		clear(reply)
		server.Close()
		server.Close()
		is(server.Write(reply), host.ErrClosed)
		got, err := readAll(client)
		is(err, io.EOF)
		check(string(got) == "goodbye", "read %q", got)
	},
	"the server learns of the client's close": func(e env) {
		client, server := e.pair()
		check(client.RemoteAddress() != server.RemoteAddress() && !server.WasReset(), "bad fresh connection")
		client.Close()
		_, err := readAll(server)
		check(err == io.EOF || errors.Is(err, host.ErrReset), "got %v", err)
	},
	"close wakes a reader and an acceptor": func(e env) {
		client, _ := e.pair()
		e.After(ms, client.Close)
		is(errorOf(client.Read(make([]byte, 1), host.Forever)), host.ErrClosed)
		l, _ := e.listen()
		e.After(ms, l.Close)
		is(errorOf(l.Accept()), host.ErrClosed)
	},
	"a port has one listener": func(e env) {
		_, address := e.listen()
		check(errorOf(e.Listen(address)) != nil, "listened twice on %s", address)
	},
	"a closed port refuses": func(e env) {
		l, address := e.listen()
		l.Close()
		is(errorOf(e.Dial(address, patience)), host.ErrRefused)
	},
	"a slow reader fills the send queue and loses nothing": func(e env) {
		client, server := e.pair()
		var sent []byte
		for server.Queued() < 1<<20 || server.Flush(2*ms) == nil {
			check(len(sent) < 256<<20, "the queue never grew")
			chunk := bytes.Repeat(fmt.Appendf(nil, "%010d,", len(sent)), 20_000)
			is(server.Write(chunk), nil)
			sent = append(sent, chunk...)
		}
		e.Go("closer", func() {
			is(server.Flush(patience), nil)
			check(server.Queued() == 0, "queued after a flush")
			server.Close()
		})
		got, err := readAll(client)
		is(err, io.EOF)
		check(bytes.Equal(got, sent), "read %d bytes that differ from the %d sent", len(got), len(sent))
	},
	"frames survive splitting and timeouts": func(e env) {
		client, server := e.pair()
		frames := host.FrameReader{Conn: server, Limit: 3000}
		is(client.Write([]byte{0, 0, 0x0b}), nil)
		is(errorOf(frames.Next(2*ms)), host.ErrTimeout)
		body := bytes.Repeat([]byte("abc"), 1000)
		is(client.Write(slices.Concat([]byte{0xb8}, body, []byte{0, 0, 0, 0, 0, 0, 0x0b, 0xb9})), nil)
		check(bytes.Equal(must(frames.Next(patience)), body), "wrong frame")
		check(len(must(frames.Next(patience))) == 0, "wrong empty frame")
		is(errorOf(frames.Next(patience)), host.ErrFrameSize)
	},
	"files read back, with zeros in holes": func(e env) {
		f := must(e.Disk().Create("f"))
		must(f.WriteAt([]byte("abcdef"), 0))
		is(f.Truncate(2), nil)
		must(f.WriteAt([]byte("z"), 4))
		is(f.Truncate(6), nil)
		is(f.Sync(), nil)
		check(contents(f) == "ab\x00\x00z\x00", "contents %q", contents(f))
		n, err := f.ReadAt(make([]byte, 4), 4)
		check(n == 2 && err == io.EOF, "short read gave %d, %v", n, err)
		is(errorOf(f.ReadAt(make([]byte, 1), 99)), io.EOF)
		check(errorOf(f.ReadAt(make([]byte, 1), -1)) != nil, "read at a negative offset")
		f.Close()
		is(errorOf(f.WriteAt([]byte("x"), 0)), fs.ErrClosed)
		is(f.Sync(), fs.ErrClosed)
	},
	"handles outlive their names": func(e env) {
		d, handles := e.Disk(), map[string]host.File{}
		for _, name := range []string{"removed", "replaced", "moved", "covered"} {
			handles[name] = must(d.Create(name))
			must(handles[name].WriteAt([]byte(name), 0))
		}
		is(d.Remove("removed"), nil)
		check(contents(must(d.Create("replaced"))) == "", "a new file is not empty")
		is(d.Rename("moved", "covered"), nil)
		is(d.SyncDir(), nil)
		for name, f := range handles {
			check(contents(f) == name, "%s holds %q", name, contents(f))
		}
		check(contents(must(d.Open("covered"))) == "moved", "the rename did not replace")
		check(slices.Equal(must(d.List()), []string{"covered", "replaced"}), "list %v", must(d.List()))
	},
	"missing and bad names are errors": func(e env) {
		d := e.Disk()
		is(errorOf(d.Open("x")), fs.ErrNotExist)
		is(d.Remove("x"), fs.ErrNotExist)
		is(d.Rename("x", "y"), fs.ErrNotExist)
		for _, name := range []string{"", ".", "a/b"} {
			is(errorOf(d.Create(name)), fs.ErrInvalid)
		}
	},
	"hundreds of files may be open, and outlive their names": func(e env) {
		d := e.Disk()
		var files []host.File
		for i := range 200 {
			files = append(files, must(d.Create(fmt.Sprint(i))))
			must(files[i].WriteAt(fmt.Append(nil, i), 0))
		}
		is(d.Remove("0"), nil)
		is(d.Rename("1", "2"), nil)
		must(d.Create("3"))
		for range 2 {
			for i, f := range files {
				check(contents(f) == fmt.Sprint(i), "file %d holds %q", i, contents(f))
			}
		}
		is(files[4].Sync(), nil)
	},
	"a server learns of a hang-up without reading, and can drop its queue": func(e env) {
		client, accepted := e.pair()
		server := host.ServerConnOf(accepted)
		is(client.Write([]byte("unread")), nil)
		check(!server.HungUp(), "a fresh connection has hung up")
		client.Close()
		e.eventually("the hang-up", server.HungUp)

		client, accepted = e.pair()
		server = host.ServerConnOf(accepted)
		for server.Queued() == 0 {
			is(server.Write(make([]byte, 1<<20)), nil)
		}
		server.Abort()
		check(server.Queued() == 0, "queued after an abort")
		is(errorOf(readAll(client)), host.ErrReset)
	},
	"other tasks run during a computation": func(e env) {
		ran, computed := false, false
		e.Go("other", func() { ran = true })
		host.ProcessorOf(e.Host).Compute(func() int {
			computed = true
			return 1 << 10
		})
		check(ran && computed, "the other task ran: %v, the work: %v", ran, computed)
	},
	"a file may be closed during its sync": func(e env) {
		f := must(e.Disk().Create("f"))
		must(f.WriteAt([]byte("x"), 0))
		e.Go("closer", f.Close)
		is(f.Sync(), nil)
	},
}

func TestConformance(t *testing.T) {
	for hostName, run := range hosts {
		for name, promise := range promises {
			t.Run(hostName+"/"+name, func(t *testing.T) {
				if err := run(t, promise); err != nil {
					t.Fatal(err)
				}
			})
		}
	}
}

func TestExitUnwindsEveryTask(t *testing.T) {
	for name, run := range hosts {
		t.Run(name, func(t *testing.T) {
			cause, unwound := errors.New("cause"), 0
			var lateWrite error
			err := run(t, func(e env) {
				client, _ := e.pair()
				l, _ := e.listen()
				f := must(e.Disk().Create("f"))
				for _, wait := range []func(){
					func() { e.Park(host.Forever) },
					func() { e.Sleep(host.Forever) },
					func() { _, _ = client.Read(make([]byte, 1), host.Forever) },
					func() { _, _ = l.Accept() },
				} {
					e.Go("waiter", func() {
						defer func() { unwound++; e.Sleep(ms) }()
						wait()
						t.Error("a wait returned in a dead process")
					})
				}
				e.Sleep(0)
				defer func() { _, lateWrite = f.WriteAt([]byte("x"), 0) }()
				e.Go("unborn", func() { t.Error("a task started in a dead process") })
				e.Exit(cause)
			})
			if !errors.Is(err, cause) || unwound != 4 || lateWrite == nil {
				t.Errorf("ended with %v, unwound %d of 4 tasks, and a deferred write gave %v", err, unwound, lateWrite)
			}
		})
	}
}

func TestPanicsEndOnlyTheProcess(t *testing.T) {
	for hostName, run := range hosts {
		for want, fn := range map[string]func(env){
			"panic in worker: boom": func(e env) { e.Go("worker", func() { panic("boom") }) },
			"panic in timer: boom":  func(e env) { e.After(0, func() { panic("boom") }) },
			"panic in solver: boom": func(e env) {
				e.Go("solver", func() { host.ProcessorOf(e.Host).Compute(func() int { panic("boom") }) })
			},
			"may wait, not a timer": func(e env) { e.After(0, func() { e.Sleep(ms) }) },
		} {
			err := run(t, func(e env) { fn(e); e.Sleep(patience) })
			if !bytes.Contains(fmt.Append(nil, err), []byte(want)) {
				t.Errorf("%s: ended with %v, want %q", hostName, err, want)
			}
		}
	}
}

package sim_test

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// actOn applies an action to the writes of exactly that text.
func actOn(w *sim.World, text string, action sim.Action) {
	w.Hooks.Write = func(_ *sim.Conn, _ sim.Direction, p []byte) sim.Action {
		if string(p) == text {
			return action
		}
		return sim.Action{}
	}
}

func dialError(w *sim.World, from *sim.Machine, address string) (err error) {
	do(w, from, func(h host.Host) { _, err = h.Dial(address, time.Second) })
	return errors.Unwrap(err)
}

func TestStreamsKeepTheirOrderUnderAnyDelay(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := sim.New(rapid.Uint64().Draw(t, "seed"), sim.Config{SplitChance: 0.5, SpikeChance: 0.2, StallChance: 0.1})
		defer w.Close()
		client, server := connect(w)
		link := w.Link(server.Machine, client.Machine)
		actOn(w, "held", sim.Action{Hold: 30 * ms})
		var sent, tapped string
		w.Hooks.Deliver = func(_ *sim.Conn, _ sim.Direction, p []byte) { tapped += string(p) }
		send := func(s string) { server.send(s); sent += s }
		steps := []func(){
			link.Block, link.Unblock, client.Pause, client.Resume,
			func() { link.Clog(10 * ms) },
			func() { send("held") },
			func() { send(strings.Repeat(fmt.Sprint(len(sent), ","), 1+len(sent)%90)) },
			func() { w.RunUntil(w.Now() + ms) },
			func() { w.RunUntil(w.Now() + 50*ms) },
		}
		for _, i := range rapid.SliceOfN(rapid.IntRange(0, len(steps)-1), 20, 80).Draw(t, "steps") {
			steps[i]()
		}
		server.Close()
		w.HealNetwork()
		client.Resume()
		if w.Run(); client.got != sent || tapped != sent || client.err != io.EOF {
			t.Fatalf("sent %q, tapped %q, read %q and then %v", sent, tapped, client.got, client.err)
		}
	})
}

func TestWritesAreSplit(t *testing.T) {
	w := newWorld(t, 1, sim.Config{SplitChance: 1})
	client, server := connect(w)
	pieces := 0
	w.Hooks.Deliver = func(*sim.Conn, sim.Direction, []byte) { pieces++ }
	client.send("0123456789")
	w.Run()
	equal(t, "read", server.got, "0123456789")
	equal(t, "split", pieces > 1, true)
}

func TestBlocksAreOneWayAndNest(t *testing.T) {
	w := newWorld(t, 1, steady)
	client, server := connect(w)
	link := w.Link(client.Machine, server.Machine)
	link.Block()
	link.Block()
	client.send("request")
	server.send("reply")
	link.Unblock()
	equal(t, "dial", dialError(w, client.Machine, "server:1"), host.ErrTimeout)
	equal(t, "dial against the block", dialError(w, server.Machine, "client:1"), host.ErrTimeout)
	equal(t, "read", server.got+"|"+client.got, "|reply")
	link.Unblock()
	link.Clog(time.Second)
	start := w.Now()
	w.Run()
	equal(t, "read after the block", server.got, "request")
	equal(t, "delay", server.gotAt-start, time.Second+ms)
	equal(t, "dial to nowhere", dialError(w, client.Machine, "nowhere:1"), host.ErrRefused)
}

func TestTapActions(t *testing.T) {
	for _, c := range []struct {
		action sim.Action
		got    string
		gotAt  time.Duration
		err    error
	}{
		{sim.Action{Hold: time.Second}, "abc", 2*time.Second + ms, nil},
		{sim.Action{Drop: true}, "a", time.Second + ms, nil},
		{sim.Action{Reset: true}, "", 0, host.ErrReset},
	} {
		t.Run(fmt.Sprintf("%+v", c.action), func(t *testing.T) {
			w := newWorld(t, 1, steady)
			client, server := connect(w)
			actOn(w, "b", c.action)
			client.send("a")
			client.send("b")
			equal(t, "next write", client.Write([]byte("c")), c.err)
			w.Run()
			equal(t, "read", server.got, c.got)
			equal(t, "last arrival", server.gotAt, c.gotAt)
			equal(t, "error", server.err, c.err)
			equal(t, "reply", server.Write([]byte("r")), c.err)
			w.Run()
			equal(t, "the other direction works", client.got == "r", c.err == nil)
		})
	}
}

func TestAbandonedRequests(t *testing.T) {
	for name, c := range map[string]struct {
		abandon func(client *end)
		lateErr error
	}{
		"close":     {func(c *end) { c.Close() }, io.EOF},
		"kill":      {func(c *end) { c.Kill() }, host.ErrReset},
		"reset":     {func(c *end) { c.ResetConns() }, host.ErrReset},
		"power-off": {func(c *end) { c.PowerOff() }, nil},
	} {
		for _, late := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " late=", late), func(t *testing.T) {
				config := steady
				config.LateRequests = late
				w := newWorld(t, 1, config)
				client, server := connect(w)
				actOn(w, "held", sim.Action{Hold: 5 * time.Second})
				server.Pause()
				client.send("unread,")
				w.Run()
				client.send("flying,")
				client.send("held")
				c.abandon(client)
				equal(t, "reset at once", server.WasReset(), !late)
				_ = server.Write([]byte("a reply must not hasten the news"))
				server.Resume()
				w.Run()
				if !late {
					equal(t, "read", server.got, "")
					equal(t, "error", server.err, host.ErrReset)
					return
				}
				equal(t, "read", server.got, "unread,flying,held")
				equal(t, "error", server.err, c.lateErr)
				equal(t, "time to act", c.lateErr == nil || server.endedAt-server.gotAt >= 50*ms, true)
			})
		}
	}
}

func TestPeersOfAPoweredOffServerLearnNothing(t *testing.T) {
	w := newWorld(t, 1, steady)
	client, server := connect(w)
	server.PowerOff()
	client.send("lost")
	equal(t, "dial while off", dialError(w, client.Machine, "server:1"), host.ErrTimeout)
	server.Start()
	equal(t, "dial after the start", dialError(w, client.Machine, "server:1"), host.ErrRefused)
	equal(t, "before writing", client.err, nil)
	client.send("anybody?")
	w.Run()
	equal(t, "after writing", client.err, host.ErrReset)
}

func TestHooksSeeAConnectionsLife(t *testing.T) {
	w := newWorld(t, 1, steady)
	var log []string
	w.Hooks.Write = func(c *sim.Conn, dir sim.Direction, p []byte) sim.Action {
		c.State = string(p)
		log = append(log, fmt.Sprint(c.Sender(dir).Machine().Name(), " wrote a ", dir))
		return sim.Action{}
	}
	w.Hooks.Deliver = func(c *sim.Conn, dir sim.Direction, _ []byte) {
		log = append(log, fmt.Sprint(c.Receiver(dir).Machine().Name(), " got ", c.State))
		c.Server.Machine().Kill()
	}
	w.Hooks.Close = func(c *sim.Conn, dir sim.Direction) { log = append(log, c.Sender(dir).Machine().Name()+" closed") }
	client, server := connect(w)
	client.send("x")
	w.Run()
	client.Close()
	equal(t, "log", strings.Join(log, "; "), "client wrote a request; server got x; server closed; client closed")
	equal(t, "read", server.got, "")
}

func TestLinkResetSparesOtherPeers(t *testing.T) {
	w := newWorld(t, 1, steady)
	client, server := connect(w)
	w.Link(server.Machine, w.Machine("third")).Reset()
	equal(t, "reset by another link", client.WasReset(), false)
	w.Link(server.Machine, client.Machine).Reset()
	equal(t, "reset", client.WasReset() && server.WasReset(), true)
}

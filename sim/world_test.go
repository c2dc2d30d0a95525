package sim_test

import (
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// gossip logs what it hears to disk, and sends random bytes to random peers.
func gossip(h host.Host) {
	log := must(h.Disk().Create("log"))
	l := must(h.Listen(":1"))
	h.Go("acceptor", func() {
		for {
			c := must(l.Accept())
			h.Go("reader", func() {
				defer c.Close()
				buf := make([]byte, 64)
				for n, err := 0, error(nil); err == nil; n, err = c.Read(buf, 50*ms) {
					must(log.WriteAt(buf[:n], must(log.Size())))
					ok(log.Sync())
					h.Trace("stored", "bytes", n)
				}
			})
		}
	})
	for ; ; h.Sleep(5 * ms) {
		if c, err := h.Dial(fmt.Sprintf("m%d:1", h.Rand().IntN(3)), 20*ms); err == nil {
			_ = c.Write(fmt.Append(nil, h.Rand().Uint64()))
			h.After(10*ms, c.Close)
		}
	}
}

// chaos runs gossip under random faults for two seconds.
func chaos(t *testing.T, seed uint64, prepare func(*sim.World)) *sim.World {
	w := newWorld(t, seed, sim.Config{SplitChance: 0.3, SpikeChance: 0.05, StallChance: 0.01, LateRequests: seed%2 == 0})
	prepare(w)
	for i := range 3 {
		w.Machine(fmt.Sprint("m", i)).Run(gossip)
	}
	for random := w.Rand("faults"); w.Now() < 2*time.Second; w.RunUntil(w.Now() + 20*ms) {
		m, peer := w.Machines()[random.IntN(3)], w.Machines()[random.IntN(3)]
		if !m.Up() {
			m.Run(gossip)
			continue
		}
		faults := []func(){
			m.Kill, m.PowerOff, m.Pause, m.Resume, m.Resume, m.ResetConns, w.HealNetwork, w.Link(m, peer).Block,
			func() { m.SetDrift(random.IntN(200_000) - 100_000) },
		}
		faults[random.IntN(len(faults))]()
	}
	w.Close()
	return w
}

func TestASeedDecidesTheRun(t *testing.T) {
	seen, lines := map[uint64]bool{}, 0
	for seed := range uint64(30) {
		plain := chaos(t, seed, func(*sim.World) {})
		watched := chaos(t, seed, func(w *sim.World) {
			w.Hooks.Trace = func(sim.TraceEvent) { lines++ }
			w.Hooks.Write = func(*sim.Conn, sim.Direction, []byte) sim.Action { return sim.Action{} }
		})
		equal(t, "digest when watched", watched.Digest(), plain.Digest())
		equal(t, "events when watched", watched.Events(), plain.Events())
		seen[plain.Digest()] = true
	}
	equal(t, "distinct digests", len(seen), 30)
	equal(t, "traced", lines > 1000, true)
}

func TestReseedBranches(t *testing.T) {
	branch := func(seed uint64) (before, after uint64) {
		w := chaos(t, 7, func(w *sim.World) {
			w.At(time.Second, func() { before = w.Digest(); w.Reseed(seed) })
		})
		return before, w.Digest()
	}
	before1, after1 := branch(1)
	before2, after2 := branch(2)
	_, again := branch(1)
	equal(t, "prefix", before2, before1)
	equal(t, "same branch", again, after1)
	equal(t, "branches differ", after1 != after2, true)
}

func TestStreamsDependOnSeedAndNameAlone(t *testing.T) {
	a, b := newWorld(t, 1, steady), newWorld(t, 2, steady)
	early := b.Rand("x")
	early.Uint64()
	b.Reseed(1)
	other := b.Rand("y").Uint64()
	first := a.Rand("x").Uint64()
	equal(t, "reseeded in place", early.Uint64(), first)
	equal(t, "made after the reseed", other, a.Rand("y").Uint64())
	equal(t, "names differ", other != first, true)
}

func TestDigestCoversBytesAndTimes(t *testing.T) {
	digests := map[uint64]bool{}
	for _, text := range []string{"a", "b"} {
		for _, wait := range []time.Duration{0, 1} {
			for _, onDisk := range []bool{false, true} {
				w := newWorld(t, 1, steady)
				client, _ := connect(w)
				do(w, client.Machine, func(h host.Host) {
					f := must(h.Disk().Create("f"))
					if h.Sleep(wait); onDisk {
						must(f.WriteAt([]byte(text), 0))
					} else {
						client.send(text)
					}
				})
				digests[w.Digest()] = true
			}
		}
	}
	equal(t, "distinct digests", len(digests), 8)
}

func TestEventsRunInOrderAndCancelledOnesVanish(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := sim.New(1, steady)
		defer w.Close()
		times := rapid.SliceOf(rapid.IntRange(0, 20)).Draw(t, "times")
		var timers []host.Timer
		var got, want []int
		for i, at := range times {
			timers = append(timers, w.At(time.Duration(at), func() { got = append(got, i) }))
		}
		for i, timer := range timers {
			if rapid.Bool().Draw(t, "stop") {
				timer.Stop()
			} else {
				want = append(want, i)
			}
		}
		slices.SortStableFunc(want, func(a, b int) int { return cmp.Compare(times[a], times[b]) })
		w.Run()
		if !slices.Equal(got, want) || w.Events() != uint64(len(want)) {
			t.Fatalf("ran %v in %d events, want %v", got, w.Events(), want)
		}
	})
}

// A bubble fails its test if a goroutine is left in it.
func TestOutsideGoroutinesShareTheLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 1, steady)
		client, server := connect(w)
		requests, start := make(chan string), time.Now().Add(-w.Now())
		go func() {
			time.Sleep(10 * ms)
			requests <- "from outside"
		}()
		for server.got == "" {
			var due <-chan time.Time
			if at, pending := w.NextTime(); pending {
				due = time.After(at - w.Now())
			}
			select {
			case request := <-requests:
				w.RunUntil(time.Since(start))
				client.send(request)
			case <-due:
				w.Step()
			}
		}
		equal(t, "arrival", server.gotAt, time.Second+11*ms)
		equal(t, "the bubble's clock", time.Since(start), w.Now())
	})
}

func TestCloseLeavesNoGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { chaos(t, 3, func(*sim.World) {}) })
}

func TestCloseAfterATaskCalledGoexit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		returned := false
		go func() {
			w := sim.New(1, steady)
			defer w.Close()
			connect(w)
			do(w, w.Machine("a"), func(host.Host) { runtime.Goexit() }) // as t.Fatal does
			returned = true
		}()
		synctest.Wait()
		equal(t, "returned", returned, false)
	})
}

func TestWaitingAndMessagesAllocateNothing(t *testing.T) {
	w := newWorld(t, 1, sim.Config{SplitChance: 0.2})
	pingPong(w)
	w.Machine("idler").Run(func(h host.Host) {
		for {
			h.Park(ms)
		}
	})
	w.RunUntil(time.Second)
	equal(t, "allocations", testing.AllocsPerRun(20, func() { w.RunUntil(w.Now() + 100*ms) }), 0)
}

func TestClockDrift(t *testing.T) {
	w := newWorld(t, 1, steady)
	m := w.Machine("a")
	var timerAt, slept time.Duration
	h := m.Run(func(h host.Host) {
		h.After(3*time.Second, func() { timerAt = w.Now() })
		h.Sleep(5 * time.Second)
		slept = h.Now()
	}).Host()
	wall := h.UnixMilli()
	w.At(time.Second, func() { m.SetDrift(1_000_000); m.JumpClock(-time.Hour) })
	w.Run()
	equal(t, "timer", timerAt, 2*time.Second)
	equal(t, "true time", w.Now(), 3*time.Second)
	equal(t, "own time", slept, 5*time.Second)
	equal(t, "wall clock", h.UnixMilli()-wall, (5*time.Second - time.Hour).Milliseconds())
}

func TestSleepIsNeverShortUnderDrift(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := sim.New(1, steady)
		defer w.Close()
		m := w.Machine("a")
		d, slept := time.Duration(rapid.Int64Range(0, 1e15).Draw(t, "sleep")), time.Duration(-1)
		m.Run(func(h host.Host) { h.Sleep(d); slept = h.Now() })
		for range 3 {
			m.SetDrift(rapid.Int().Draw(t, "ppm"))
			w.RunUntil(w.Now() + d/40)
		}
		if w.Run(); slept < d || slept > d+10 {
			t.Fatalf("slept %d for %d", slept, d)
		}
	})
}

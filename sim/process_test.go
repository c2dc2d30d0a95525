package sim_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

func TestNothingEscapesAKillAtAProbe(t *testing.T) {
	for name, launch := range map[string]func(host.Host, func()){
		"task":  func(h host.Host, fn func()) { h.Go("victim", fn) },
		"timer": func(h host.Host, fn func()) { h.After(0, fn) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, steady)
			client, server := connect(w)
			var bystander host.Task
			do(w, client.Machine, func(h host.Host) {
				bystander = h.Self()
				h.Park(host.Forever)
				t.Error("a dead process woke a live one's task")
			})
			w.Hooks.Probe = func(hit sim.ProbeHit) time.Duration {
				hit.Process.Machine().Kill()
				return 0
			}
			h, unwound := server.Process().Host(), false
			escaped := func() { t.Error("a dead process ran") }
			launch(h, func() {
				f := must(h.Disk().Create("kept"))
				must(f.WriteAt([]byte("before"), 0))
				server.send("before")
				h.After(ms, escaped)
				h.Go("unborn", escaped)
				defer func() {
					unwound = true
					_ = server.Write([]byte("after"))
					_, _ = f.WriteAt([]byte("after"), 0)
					_ = f.Truncate(0)
					_ = h.Disk().Remove("kept")
					_, _ = h.Disk().Create("new")
					_, _ = h.Listen(":2")
					h.Go("late", escaped)
					h.After(0, escaped)
					h.Probe("late")
					bystander.Wake()
					panic("not a finding")
				}()
				h.Probe("here")
				escaped()
			})
			w.Run()
			equal(t, "unwound", unwound, true)
			equal(t, "client read", client.got, "before")
			equal(t, "client's error", client.err, host.ErrReset)
			equal(t, "files", fmt.Sprint(server.Disk().Names()), "[kept]")
			equal(t, "page cache", string(server.Disk().Contents("kept")), "before")
			equal(t, "probes", fmt.Sprint(w.Probes()), "map[here:1]")
			do(w, server.Machine, func(h host.Host) { must(h.Listen(":1")); must(h.Listen(":2")) })
		})
	}
}

func TestPanicIsReportedWithItsStack(t *testing.T) {
	w := newWorld(t, 1, steady)
	var report *sim.PanicError
	restarted := false
	w.Hooks.Exit = func(p *sim.Process, cause error) {
		errors.As(cause, &report)
		p.Machine().Run(func(host.Host) { restarted = true })
	}
	do(w, w.Machine("a"), func(host.Host) { ok(errors.New("boom")) })
	if report == nil || !strings.Contains(string(report.Stack), "sim_test.ok(") || !restarted {
		t.Fatalf("report %+v, restarted %v", report, restarted)
	}
}

func TestOnlyProbeStallStalls(t *testing.T) {
	w := newWorld(t, 1, steady)
	w.Hooks.Probe = func(hit sim.ProbeHit) time.Duration { return time.Duration(hit.Count) * time.Second }
	do(w, w.Machine("a"), func(h host.Host) {
		h.Probe("p")
		h.ProbeStall("p")
		h.After(0, func() { h.ProbeStall("p") }) // a timer cannot wait
	})
	equal(t, "time", w.Now(), 2*time.Second)
	equal(t, "count", w.Probes()["p"], 3)
}

func TestPauseHoldsTasksTimersAndBytes(t *testing.T) {
	w := newWorld(t, 1, steady)
	client, server := connect(w)
	h := server.Process().Host()
	var firedAt time.Duration
	h.After(ms, func() { firedAt = w.Now() })
	stopped := h.After(ms, func() { t.Error("a timer fired after Stop") })
	server.Pause()
	client.send("hello")
	w.RunUntil(5 * time.Second)
	equal(t, "read while paused", server.got, "")
	stopped.Stop()
	server.Resume()
	w.Run()
	equal(t, "read", server.got, "hello")
	equal(t, "timer", firedAt, 5*time.Second)
}

func TestPauseAtAProbeKeepsTheTurnWhole(t *testing.T) {
	w := newWorld(t, 1, steady)
	m := w.Machine("a")
	w.Hooks.Probe = func(sim.ProbeHit) time.Duration {
		m.Pause()
		w.After(time.Second, func() { m.Resume(); m.Pause() })
		w.After(2*time.Second, m.Resume)
		return 0
	}
	var log []string
	do(w, m, func(h host.Host) {
		h.Go("other", func() { log = append(log, "other") })
		h.Probe("p")
		log = append(log, fmt.Sprint("continued at ", w.Now()))
	})
	equal(t, "order", strings.Join(log, ", "), "continued at 2s, other")
}

func TestKillWhilePausedAtAProbe(t *testing.T) {
	w := newWorld(t, 1, steady)
	m, unwound := w.Machine("a"), false
	w.Hooks.Probe = func(sim.ProbeHit) time.Duration { m.Pause(); return 0 }
	do(w, m, func(h host.Host) {
		defer func() { unwound = true }()
		h.Probe("p")
		t.Error("a killed task went on")
	})
	equal(t, "unwound before the kill", unwound, false)
	m.Kill()
	equal(t, "unwound", unwound, true)
}

func TestATurnThatWouldSilenceAProcessEndsIt(t *testing.T) {
	w := sim.New(1, sim.Config{WorkTime: time.Millisecond})
	defer w.Close()
	var cause error
	w.Hooks.Exit = func(_ *sim.Process, err error) { cause = err }
	w.Machine("a").Run(func(h host.Host) {
		processor := host.ProcessorOf(h)
		processor.Spend(600 << 10)
		processor.Compute(func() int { return 5000 << 10 })
		processor.Spend(600 << 10)
		processor.Spend(600 << 10)
	})
	w.Run()
	if w.Now() != 5*time.Second || !strings.Contains(fmt.Sprint(cause), "silent for 1.2s") {
		t.Errorf("ended at %v with %v", w.Now(), cause)
	}
}

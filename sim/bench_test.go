package sim_test

import (
	"testing"
	"time"

	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// pingPong bounces 200 bytes between two machines for ever.
func pingPong(w *sim.World) {
	echo := func(c host.Conn) {
		for buf := make([]byte, 1024); ; {
			ok(c.Write(buf[:must(c.Read(buf, time.Minute))]))
		}
	}
	w.Machine("server").Run(func(h host.Host) { echo(must(must(h.Listen(":1")).Accept())) })
	w.Machine("client").Run(func(h host.Host) {
		c := must(h.Dial("server:1", time.Second))
		ok(c.Write(make([]byte, 200)))
		echo(c)
	})
}

func benchmarkSteps(b *testing.B, w *sim.World, steps int) {
	b.ReportAllocs()
	for b.Loop() {
		for range steps {
			if !w.Step() {
				b.Fatal("nothing left to run")
			}
		}
	}
}

// BenchmarkTimer sets and fires one timer among a hundred.
func BenchmarkTimer(b *testing.B) {
	w := newWorld(b, 1, sim.Config{})
	h := w.Machine("a").Start().Host()
	var tick func()
	tick = func() { h.After(time.Duration(h.Rand().IntN(1000)), tick) }
	for range 100 {
		tick()
	}
	benchmarkSteps(b, w, 1)
}

// BenchmarkTaskSwitch wakes a task and parks with a timeout.
func BenchmarkTaskSwitch(b *testing.B) {
	w := newWorld(b, 1, sim.Config{})
	h := w.Machine("a").Start().Host()
	var signal host.Signal
	for range 2 {
		h.Go("player", func() {
			for {
				signal.Broadcast()
				signal.Wait(h, time.Minute)
			}
		})
	}
	benchmarkSteps(b, w, 1)
}

// BenchmarkMessage writes, delivers, hashes and reads 200 bytes.
func BenchmarkMessage(b *testing.B) {
	w := newWorld(b, 1, sim.Config{})
	pingPong(w)
	benchmarkSteps(b, w, 2)
}

// BenchmarkSync writes and syncs 200 bytes of a 16 MiB file.
func BenchmarkSync(b *testing.B) {
	const size = 16 << 20
	w := newWorld(b, 1, sim.Config{})
	w.Machine("a").Run(func(h host.Host) {
		f, record := createDurable(h, "f", make([]byte, size)), make([]byte, 200)
		for at := int64(0); ; at = (at + 200) % (size - 200) {
			must(f.WriteAt(record, at))
			ok(f.Sync())
		}
	})
	w.RunUntil(time.Second)
	benchmarkSteps(b, w, 1)
}

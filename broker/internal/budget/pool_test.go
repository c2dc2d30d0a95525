package budget

import (
	"slices"
	"testing"
	"time"

	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

func simulate(t *testing.T, main func(h host.Host)) {
	w := sim.New(1, sim.Config{})
	defer w.Close()
	w.Hooks.Exit = func(_ *sim.Process, cause error) { t.Error(cause) }
	w.Machine("node").Run(main)
	w.Run()
}

func TestSmallSharesOvertakeLargeOnesButNotForEver(t *testing.T) {
	var order []int
	simulate(t, func(h host.Host) {
		pool := NewPool(h, 100)
		use := func(size int) {
			pool.Take(size)
			order = append(order, size)
			h.Sleep(time.Second)
			pool.Give(size)
		}
		for _, size := range []int{100, 500, 60} {
			h.Go("once", func() { use(size) })
		}
		for range 2 {
			h.Go("often", func() {
				for range 100 {
					use(70)
				}
			})
		}
	})
	if place := slices.Index(order, 500); len(order) != 203 || order[1] != 60 || place > 30 {
		t.Errorf("the share larger than the pool came at %d, in %v", place, order)
	}
}

func TestManyBusyTasksDoNotKeepAnotherWaiting(t *testing.T) {
	const slice, tasks, rounds = 1000, 50, 5
	done, longest := 0, 0
	simulate(t, func(h host.Host) {
		pacer := NewPacer(h, slice)
		for range tasks {
			h.Go("busy", func() {
				for range rounds {
					pacer.Pause()
					pacer.Spend(slice)
					done += slice
				}
			})
		}
		for done < slice*tasks*rounds {
			before := done
			h.Sleep(time.Microsecond)
			longest = max(longest, done-before)
		}
	})
	if longest > 2*slice {
		t.Errorf("%d bytes of work came between two turns of one task", longest)
	}
}

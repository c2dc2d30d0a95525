package sim_test

import (
	"fmt"
	"time"

	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// A program that reports a save before it has synced loses the data in some
// power cuts, and the seed that shows it does so every time.
func Example() {
	lost := func(seed uint64) bool {
		w := sim.New(seed, sim.Config{})
		defer w.Close()
		w.Hooks.Probe = func(hit sim.ProbeHit) time.Duration {
			hit.Process.Machine().PowerOff()
			return 0
		}
		m := w.Machine("store")
		m.Run(func(h host.Host) {
			f, err := h.Disk().Create("balance")
			if err == nil {
				_, err = f.WriteAt([]byte("100"), 0)
			}
			if err != nil {
				h.Exit(err)
			}
			h.Probe("saved")
		})
		w.Run()
		return string(m.Disk().Contents("balance")) != "100"
	}
	seed := uint64(1)
	for !lost(seed) {
		seed++
	}
	fmt.Println("lost again on replay:", lost(seed))
	// Output: lost again on replay: true
}

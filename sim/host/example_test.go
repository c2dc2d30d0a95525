package host_test

import (
	"fmt"
	"time"

	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// Tasks share variables without locks, and wait for each other on a Signal.
func Example() {
	w := sim.New(1, sim.Config{})
	defer w.Close()
	w.Machine("a").Run(func(h host.Host) {
		var changed host.Signal
		ready := false
		h.After(time.Hour, func() {
			ready = true
			changed.Broadcast()
		})
		for !ready {
			changed.Wait(h, host.Forever)
		}
		fmt.Println("ready after", h.Now())
	})
	w.Run()
	// Output: ready after 1h0m0s
}

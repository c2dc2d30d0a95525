package cli

import (
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/oncesim/oncesim/sim"
)

// stillLimit is far longer than any sound event takes.
const stillLimit = 20 * time.Second

// warnIfStill says, once, that a run has had no event for a while. It cannot end the run, as a campaign would.
func warnIfStill(w io.Writer, seed uint64, limit time.Duration) (watch func(*sim.World), stop func()) {
	var events atomic.Uint64
	stopped := make(chan struct{})
	go func() {
		for last := events.Load(); ; last = events.Load() {
			select {
			case <-stopped:
				return
			case <-time.After(limit):
			}
			if events.Load() == last {
				fmt.Fprintf(w, "warning: seed %d has had no event for %v. Unless its history is huge, "+
					"a process, fault or check loops, or waits for something other than its Host. "+
					"A campaign shows where.\n", seed, limit)
				return
			}
		}
	}()
	return func(*sim.World) { events.Add(1) }, func() { close(stopped) }
}

package bubbled

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"github.com/oncesim/oncesim/scenarios/internal/seeded"
	"github.com/oncesim/oncesim/scenarios/internal/worker"
	"github.com/oncesim/oncesim/sim"
)

const (
	// The watchdog counts its looks, so that a debugger's pause is not a hang.
	lookInterval = time.Second
	// mostCPU is how long goroutines may run without a simulated event. It is not by the
	// clock, so that a busy machine causes no failure. mostLooks ends a system call that hangs.
	mostCPU   = time.Minute
	mostLooks = 1800
)

// inBubble runs one simulation in virtual time. progress counts its events.
func inBubble(t *testing.T, seed uint64, progress func() uint64, simulate func() error) error {
	cryptotest.SetGlobalRandom(t, seed)
	defer emptyPools()
	// The seeded runtime takes a wait for a mutex to be idle, so nothing outside
	// the bubble may hold one that it wants. A process's first ticker takes one.
	ticker := time.NewTicker(lookInterval)
	defer ticker.Stop()
	ended := make(chan error, 1)
	go func() {
		err := errors.New("the simulation was stopped from inside, as by t.Fatal in Reset or Expect")
		finished := false
		defer func() {
			// Once the run is over, a panic is synctest's complaint about the
			// goroutines of crashed instances, which are left blocked.
			if value := recover(); value != nil && !finished {
				err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
			}
			ended <- err
		}()
		seeded.NextBubble(seed)
		synctest.Test(t, func(*testing.T) {
			time.Sleep(time.Until(sim.DefaultEpoch())) // so that the application's clock agrees with the nodes'
			err = simulate()
			finished = true
		})
	}()
	return watch(ended, ticker.C, progress)
}

// emptyPools keeps one run's leftovers from the next. A pooled zstd codec holds a
// channel, and to use that outside its own bubble is fatal.
func emptyPools() {
	runtime.GC()
	runtime.GC()
}

// watch waits for the end of a run, and turns a hang into an error.
func watch(ended <-chan error, ticks <-chan time.Time, progress func() uint64) error {
	cpu := worker.CPUTime()
	for last, looks, blocked := progress(), 0, 0; ; looks++ {
		select {
		case err := <-ended:
			return err
		case <-ticks:
		}
		if now := progress(); now != last {
			last, looks, blocked, cpu = now, 0, 0, worker.CPUTime()
			continue
		}
		busy, held := obstacles()
		if blocked++; len(busy) > 0 || len(held) == 0 {
			blocked = 0
		}
		switch {
		case blocked >= 3:
			return fmt.Errorf("%w: %s\n\n%s", errHung, blockedAdvice(held[0]), held[0])
		case worker.CPUTime()-cpu >= mostCPU || looks >= mostLooks:
			return fmt.Errorf("%w: a goroutine has run for %v without blocking; does a loop ignore the end of its context?\n\n%s",
				errHung, mostCPU, strings.Join(busy, "\n\n"))
		}
	}
}

var errHung = errors.New("virtual time has stopped")

func blockedAdvice(stack string) string {
	if state, _, _ := strings.Cut(stack, "\n"); strings.Contains(state, "Mutex") {
		return `a goroutine waits for a sync.Mutex that is held across a wait. Only "oncesim test" lets time pass then`
	}
	return "a goroutine waits for something outside the simulation, such as a real socket, or a channel that was made before Main began"
}

// obstacles returns the stacks of the newest bubble's goroutines that keep its
// clock from moving: those that run, and those that are not durably blocked.
func obstacles() (busy, held []string) {
	const marker = "synctest bubble "
	buf := make([]byte, 16<<20)
	newest := 0
	for stack := range strings.SplitSeq(string(buf[:runtime.Stack(buf, true)]), "\n\n") {
		state, _, _ := strings.Cut(stack, "\n")
		_, number, _ := strings.Cut(state, marker)
		id, err := strconv.Atoi(number[:len(number)-len(strings.TrimLeft(number, "0123456789"))])
		if err != nil || id < newest {
			continue
		}
		if id > newest {
			newest, busy, held = id, nil, nil
		}
		is := func(words ...string) bool {
			return slices.ContainsFunc(words, func(w string) bool { return strings.Contains(state, w) })
		}
		switch {
		case is("(durable)") || seeded.Runtime && is("Mutex"):
		case is("Mutex", "chan ", "select", "IO wait", "WaitGroup"):
			held = append(held, stack)
		default:
			busy = append(busy, stack)
		}
	}
	return busy, held
}

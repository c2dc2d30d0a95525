package scenarios

import (
	"fmt"
	"io"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/internal/ballast"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/scenarios/internal/trace"
	"github.com/oncesim/oncesim/sim"
)

// Options say how to watch a run. None of them changes what happens in it.
type Options struct {
	// Trace receives a line for each request, reply, election, probe and fault.
	Trace io.Writer
	// Listen is called before the first event, and its listeners hear of the run.
	Listen func(*sim.World) []tap.Listener
	// Watch is called before the first event and after each. It must change nothing.
	Watch func(*sim.World)
}

// Run simulates a script and checks the result. The same script always gives
// the same result, and runs may go in parallel. An error means that the script
// is bad or the trace could not be written, never that a promise broke.
func Run(script *faults.Script, options Options) (*Result, error) {
	defer ballast.Hold()()
	s, err := simulate(script, options, 0)
	if err != nil {
		return nil, err
	}
	defer s.world.Close()
	return s.result(), nil
}

// Inspect simulates a script up to and including an event, as numbered in the
// trace, and describes the state of the cluster there.
func Inspect(script *faults.Script, options Options, event uint64) (string, error) {
	if event == 0 {
		return "", fmt.Errorf("events are numbered from 1")
	}
	s, err := simulate(script, options, event)
	if err != nil {
		return "", err
	}
	defer s.world.Close()
	if s.world.Events() < event {
		return "", fmt.Errorf("the run ends at event %d, before event %d", s.world.Events(), event)
	}
	return s.describe(), nil
}

func simulate(script *faults.Script, options Options, lastEvent uint64) (*simulation, error) {
	p, err := prepare(script)
	if err != nil {
		return nil, err
	}
	s := newSimulation(p)
	s.watch = options.Watch
	if options.Listen != nil {
		s.listeners = options.Listen(s.world)
	}
	if options.Trace == nil {
		s.run(lastEvent)
		return s, nil
	}
	text := trace.NewText(s.world, options.Trace)
	s.listeners = append(s.listeners, text.Listener())
	s.run(lastEvent)
	if err := text.Flush(); err != nil {
		s.world.Close()
		return nil, fmt.Errorf("writing the trace: %w", err)
	}
	return s, nil
}

// breakpoint is called just before the event that [Inspect] stops at, for a
// debugger to break on.
//
//go:noinline
func breakpoint(*simulation) {}

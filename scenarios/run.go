package scenarios

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/cluster"
	"github.com/oncesim/oncesim/sim"
)

// Options say how to watch a run. None of them changes what happens in it.
type Options struct {
	// Trace receives a line for each request, reply, election, probe and fault.
	Trace io.Writer
	// Timeline keeps the events for the report. Without it, [Result.Save] gets
	// them by running the script again.
	Timeline bool
	// Listen is called before the first event, and its listeners hear of the run.
	Listen func(*sim.World) []cluster.Listener
	// Watch is called before the first event and after each. It must change nothing.
	Watch func(*sim.World)
	// Context, if set, can interrupt a run in real time.
	Context context.Context
}

// Run carries out a script and checks the result. Unless it is in real time, the
// same script always gives the same result. Runs may go in parallel.
//
// An error means bad input or a broken environment, never that a promise broke.
// If the run had begun by then, the result comes too, with its history so far.
func (s Suite) Run(script *faults.Script, options Options) (*Result, error) {
	r, err := s.start(script, options)
	if err != nil {
		return nil, err
	}
	r.run(0)
	result := r.result()
	return result, errors.Join(r.aborted, r.close())
}

// Inspect runs a script up to and including an event, as numbered in the trace,
// and describes the state of the cluster there.
func (s Suite) Inspect(script *faults.Script, options Options, event uint64) (string, error) {
	if event == 0 {
		return "", errors.New("events are numbered from 1")
	}
	r, err := s.start(script, options)
	if err != nil {
		return "", err
	}
	r.run(event)
	if reached := r.world.Events(); reached < event {
		r.Abort(fmt.Errorf("the run ends at event %d, before event %d", reached, event))
	}
	state := r.describe()
	return state, errors.Join(r.aborted, r.close())
}

// breakpoint is called just before the event that [Suite.Inspect] stops at, for a
// debugger to break on.
//
//go:noinline
func breakpoint(*runner) {}

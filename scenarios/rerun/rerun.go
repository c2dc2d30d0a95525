// Package rerun follows up a failure that cannot be replayed, because a real cluster
// or a real program took part. It runs the script again, and then with fewer faults,
// within a limit of time. Failures that replay have [faults.Shrinker], which needs
// hundreds of runs. The package may import scenarios and all that it does.
package rerun

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
)

// Search says how to run a script, and where to look first.
type Search struct {
	// Run makes one run, and gives it up when ctx ends. A run with an error is not counted.
	Run func(ctx context.Context, title string, script *faults.Script) (*scenarios.Result, error)
	// Jobs is how many runs may go side by side.
	Jobs int
	// Suspect picks the faults of a failed run that are the likeliest to matter.
	Suspect func(*scenarios.Result, faults.Outcome) bool
	// NeedsFault is true if a run without faults is known to pass.
	NeedsFault bool
}

// Findings is what further runs showed.
type Findings struct {
	// Reruns counts the further runs of the same script that ended, and FailedAgain those that failed as it did.
	Reruns      int `json:"reruns,omitempty"`
	FailedAgain int `json:"failed_again,omitempty"`
	// Shrunk, if set, has fewer faults, and failed in the same check.
	Shrunk *faults.Script `json:"-"`
}

// Investigate follows up a run that has a violation, and leaves that run as it is.
func (s Search) Investigate(ctx context.Context, failed *scenarios.Result, limit time.Duration) (found Findings) {
	const reruns = 2
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	again := trials{Search: s, ctx: ctx, check: failed.Violations[0].Check}
	shrinking := again
	repeat := func() {
		passed, failures := again.run("again", slices.Repeat([]*faults.Script{failed.Script}, reruns), false)
		found.Reruns, found.FailedAgain = len(passed)+len(failures), len(failures)
	}
	if s.Jobs > reruns {
		var beside sync.WaitGroup
		beside.Go(repeat)
		defer beside.Wait()
		shrinking.Jobs -= reruns
	} else {
		repeat()
	}
	found.Shrunk = shrinking.shrink(failed)
	return found
}

// trials looks for scripts that fail in one check.
type trials struct {
	Search
	ctx   context.Context
	check string
}

// shrink returns nil if no script with fewer faults failed.
func (t trials) shrink(failed *scenarios.Result) (smallest *faults.Script) {
	var harmless []*faults.Script
	for t.ctx.Err() == nil {
		var candidates []*faults.Script
		for _, kept := range t.fewer(failed) {
			same := func(s *faults.Script) bool { return slices.Equal(s.Faults, kept) }
			if !slices.ContainsFunc(harmless, same) && !slices.ContainsFunc(candidates, same) {
				script := failed.Script.Clone()
				script.Faults, script.Expect = kept, faults.Expectation{}
				candidates = append(candidates, script)
			}
		}
		passed, failures := t.run("shrinking", candidates, true)
		if len(failures) == 0 {
			break
		}
		harmless = append(harmless, passed...)
		failed, smallest = failures[0], failures[0].Script
	}
	return smallest
}

// fewer lists subsets of a run's faults. Each takes many seconds to try, so
// those that gain most and are likeliest to fail come first.
func (t trials) fewer(failed *scenarios.Result) (subsets [][]faults.Fault) {
	var fired, suspects []faults.Fault
	for _, o := range failed.Outcomes {
		o.Fault.Optional, o.Fault.Line = false, 0
		if o.Fired {
			fired = append(fired, o.Fault)
		}
		if o.Fired && t.Suspect(failed, o) {
			suspects = append(suspects, o.Fault)
		}
	}
	subsets = append(subsets, nil)
	if len(suspects) <= 2*t.Jobs {
		subsets = slices.AppendSeq(subsets, slices.Chunk(suspects, 1))
	}
	subsets = append(subsets, suspects)
	// Leave out each half, then each quarter, and so on. Late faults go first, since they cannot have been a cause.
	for size := len(fired); size > 1; {
		size = (size + 1) / 2
		for end := len(fired); end > 0; end -= size {
			subsets = append(subsets, slices.Delete(slices.Clone(fired), max(end-size, 0), end))
		}
	}
	subsets = append(subsets, fired)
	return slices.DeleteFunc(subsets, func(kept []faults.Fault) bool {
		return len(kept) == len(failed.Outcomes) || len(kept) == 0 && t.NeedsFault
	})
}

// run sorts the scripts that ran to their end. With one, it stops at the first failure.
func (t trials) run(
	title string, scripts []*faults.Script, one bool,
) (passed []*faults.Script, failures []*scenarios.Result) {
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	var mu sync.Mutex
	var running sync.WaitGroup
	turns := make(chan struct{}, t.Jobs)
	for i, script := range scripts {
		turns <- struct{}{}
		if ctx.Err() != nil {
			break
		}
		running.Go(func() {
			defer func() { <-turns }()
			result, err := t.Run(ctx, fmt.Sprintf("%s %d", title, i+1), script)
			if err != nil {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			if !slices.ContainsFunc(result.Violations, func(v checker.Violation) bool { return v.Check == t.check }) {
				passed = append(passed, script)
				return
			}
			failures = append(failures, result)
			if one {
				cancel()
			}
		})
	}
	running.Wait()
	return passed, failures
}

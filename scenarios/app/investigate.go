package app

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/client"
)

// confirm rules out the innocent causes of a difference. It may come from how the
// partitions interleave, or from a fault-free run that ended before a slow timer
// fired. So it must show again on one partition, against runs that wait longer.
func (t *Test) confirm(first *Result) (*Result, error) {
	const tries, longerSettle = 2, 6
	was := valuesOf(first.Script)
	if was.Int("partitions") == 1 && was.Int("settle-seconds") != defaultSettleSeconds {
		return blameOrExcuse(first), nil
	}
	t.tell("%s: the output differs from a fault-free run; trying that on one partition", first.run.title)
	script := first.Script.Clone()
	script.Set("partitions", "1")
	if was.Int("settle-seconds") == defaultSettleSeconds {
		script.Set("settle-seconds", strconv.Itoa(longerSettle*defaultSettleSeconds))
	}
	ref, err := t.referenceFor(script)
	if err != nil {
		return nil, err
	}
	if ref.unfit != nil {
		first.excuse("On one partition the fault-free runs cannot be compared with: %s", ref.unfit.Explain())
		return first, nil
	}
	script = onOnePartition(script, first.run.reference.counts, ref.counts)
	for range tries {
		result, err := t.try(t.ctx, first.run.title+" on one partition", script, nil)
		if err != nil {
			return nil, err
		}
		if result.Verdict == checker.Violated {
			return blameOrExcuse(result), nil
		}
	}
	first.excuse("That may come from how the partitions interleave, since %d runs on one partition did not show it. "+
		"If the order of records matters to the program, use --set partitions=1.", tries)
	return first, nil
}

// blameOrExcuse lets a difference on one partition stand, unless the order of records was free even there.
func blameOrExcuse(result *Result) *Result {
	r := result.run
	spread := r.ledger.partitions(func(p client.Partition) bool { return p.Index > 0 })
	switch {
	case !onlyDiffers(result):
	case len(spread) > 0:
		result.excuse("That may come from how the partitions of %s interleave, whose number the program sets.",
			spread[0].Topic)
	case r.overlapped || r.reference.overlapped:
		result.excuse("That may come from how the input topics interleave, " +
			"since the program's commits did not show when it was done with each.")
	}
	return result
}

// Investigate runs a failed script again, since no run of a real program repeats
// exactly, and looks for a shorter one that fails in the same check. It stops at the limit.
func (t *Test) Investigate(failed *Result, limit time.Duration) {
	const reruns = 2
	ctx, cancel := context.WithTimeout(t.ctx, limit)
	defer cancel()
	script := failed.Script.Clone()
	script.Faults, script.Expect = nil, faults.Expectation{}
	for _, o := range failed.Outcomes {
		if o.Fired {
			o.Fault.Optional = false
			script.Faults = append(script.Faults, o.Fault)
		}
	}
	t.tell("%s: running it again, and shrinking it, for at most %v", failed.run.title, limit)
	search := search{Test: t, ctx: ctx, check: failed.Violations[0].Check, width: t.Jobs}
	again := search
	rerun := func() {
		ended, failures := again.tryAll("again", slices.Repeat([]*faults.Script{failed.Script}, reruns), false)
		failed.Reruns, failed.FailedAgain = ended, len(failures)
	}
	if t.Jobs > reruns {
		var beside sync.WaitGroup
		beside.Go(rerun)
		defer beside.Wait()
		search.width -= reruns
	} else {
		rerun()
	}
	for len(script.Faults) > 1 && ctx.Err() == nil {
		_, failures := search.tryAll("shrinking", smaller(script), true)
		if len(failures) == 0 {
			return
		}
		script, failed.Shrunk = failures[0], failures[0]
	}
}

// smaller lists scripts with fewer faults, the likeliest to fail first. Each run
// takes many seconds, so they are tried side by side, and not by bisection.
func smaller(script *faults.Script) (list []*faults.Script) {
	add := func(kept []faults.Fault) {
		known := slices.ContainsFunc(list, func(s *faults.Script) bool { return slices.Equal(s.Faults, kept) })
		if len(kept) > 0 && len(kept) < len(script.Faults) && !known {
			c := script.Clone()
			c.Faults = kept
			list = append(list, c)
		}
	}
	onInstances := slices.DeleteFunc(slices.Clone(script.Faults), func(f faults.Fault) bool {
		return f.Target.Role != faults.Client && f.Kind != scaleUp
	})
	for _, f := range onInstances {
		add([]faults.Fault{f})
	}
	add(onInstances)
	for i := range script.Faults {
		add(slices.Delete(slices.Clone(script.Faults), i, i+1))
	}
	return list
}

// search looks for scripts that fail in one check.
type search struct {
	*Test
	ctx   context.Context
	check string
	// width is how many of its runs go side by side.
	width int
}

// tryAll returns how many of the scripts ran to their end, and those that failed. With one, it stops at the first.
func (s search) tryAll(title string, scripts []*faults.Script, one bool) (ended int, failures []*faults.Script) {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	var mu sync.Mutex
	var running sync.WaitGroup
	turns := make(chan struct{}, s.width)
	for i, script := range scripts {
		turns <- struct{}{}
		running.Go(func() {
			defer func() { <-turns }()
			result, err := s.try(ctx, fmt.Sprintf("%s %d", title, i+1), script, nil)
			if err != nil {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			ended++
			if slices.ContainsFunc(result.Violations, func(v checker.Violation) bool { return v.Check == s.check }) {
				failures = append(failures, script)
				if one {
					cancel()
				}
			}
		})
	}
	running.Wait()
	return ended, failures
}

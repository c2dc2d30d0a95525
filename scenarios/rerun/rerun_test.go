package rerun_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/rerun"
)

// outcome fails in a check if the script has all the needed faults, which are told apart by Number.
func outcome(script *faults.Script, check string, needed ...int) *scenarios.Result {
	r := &scenarios.Result{Script: script}
	for _, f := range script.Faults {
		r.Outcomes = append(r.Outcomes, faults.Outcome{Fault: f, Fired: true})
		needed = slices.DeleteFunc(slices.Clone(needed), func(n int) bool { return n == f.Number })
	}
	if len(needed) == 0 {
		r.Violations = []checker.Violation{{Check: check}}
	}
	return r
}

// investigate follows up a failure of twelve faults. Each further run takes a minute.
func investigate(t *testing.T, jobs int, limit time.Duration, run func(*faults.Script) *scenarios.Result) (
	found rerun.Findings, took time.Duration,
) {
	script := &faults.Script{}
	for n := range 12 {
		script.Faults = append(script.Faults, faults.Fault{Number: n, Optional: true})
	}
	search := rerun.Search{Jobs: jobs, Suspect: func(_ *scenarios.Result, o faults.Outcome) bool {
		return o.Fault.Number == 5
	}}
	search.Run = func(ctx context.Context, _ string, script *faults.Script) (*scenarios.Result, error) {
		select {
		case <-time.After(time.Minute):
			return run(script), nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		found = search.Investigate(t.Context(), outcome(script, "order"), limit)
		took = time.Since(began)
	})
	return found, took
}

func TestOnlyTheNeededFaultsAreLeft(t *testing.T) {
	for _, needed := range [][]int{nil, {5}, {11}, {2, 9}, {0, 5, 7}} {
		for _, jobs := range []int{1, 4} {
			found, _ := investigate(t, jobs, time.Hour, func(s *faults.Script) *scenarios.Result {
				return outcome(s, "order", needed...)
			})
			var want []faults.Fault
			for _, n := range needed {
				want = append(want, faults.Fault{Number: n})
			}
			if found.FailedAgain != 2 || found.Shrunk == nil || !slices.Equal(found.Shrunk.Faults, want) {
				t.Errorf("needing %v, with %d jobs: %+v", needed, jobs, found)
			}
		}
	}
}

func TestAnotherFailureIsNotTheSameOne(t *testing.T) {
	var runs atomic.Int32
	found, _ := investigate(t, 1, time.Hour, func(s *faults.Script) *scenarios.Result {
		if runs.Add(1) == 2 {
			return outcome(s, "order")
		}
		return outcome(s, "progress")
	})
	if want := (rerun.Findings{Reruns: 2, FailedAgain: 1}); found != want {
		t.Errorf("got %+v, want %+v", found, want)
	}
}

func TestTheLimitCutsARunShort(t *testing.T) {
	const limit = 90 * time.Second
	found, took := investigate(t, 1, limit, func(s *faults.Script) *scenarios.Result { return outcome(s, "order") })
	if want := (rerun.Findings{Reruns: 1, FailedAgain: 1}); found != want || took != limit {
		t.Errorf("got %+v after %v, want %+v after %v", found, took, want, limit)
	}
}

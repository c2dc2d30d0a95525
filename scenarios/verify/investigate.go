package verify

import (
	"context"
	"slices"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/rerun"
)

// Investigate runs the script of a run that has a violation again, and then with fewer
// faults, and sets failed.Findings. At the limit it gives up the run in hand, which still
// undoes its faults and cleans up. An error is trouble with the cluster, which ends it early.
func (v Runner) Investigate(ctx context.Context, failed *Result, o Options, limit time.Duration) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	v.Trace, o.KeepTopics = nil, false
	tell := o.Progress
	o.Progress = nil
	search := rerun.Search{Jobs: 1, Suspect: nearEvidence}
	search.Run = func(ctx context.Context, _ string, script *faults.Script) (*scenarios.Result, error) {
		result, err := v.Run(ctx, script, o)
		if err != nil {
			if ctx.Err() == nil {
				stop(err)
			}
			return nil, err
		}
		if tell != nil {
			tell("once more: " + result.String())
		}
		return result.Run, nil
	}
	failed.Findings = search.Investigate(ctx, failed.Run, limit)
	return context.Cause(ctx)
}

// nearEvidence reports whether a fault was in force during, or shortly before, an operation that the violation cites.
func nearEvidence(failed *scenarios.Result, o faults.Outcome) bool {
	const aftermath = 2 * time.Second
	return slices.ContainsFunc(failed.Violations[0].Evidence, func(e checker.Evidence) bool {
		return o.Start <= max(e.Call, e.Return) && e.Call <= o.End+aftermath
	})
}

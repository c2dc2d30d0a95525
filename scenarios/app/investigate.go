package app

import (
	"context"
	"strconv"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/rerun"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// confirm rules out the innocent causes of a difference. It may come from how the
// partitions interleave, or from a fault-free run that ended before a slow timer
// fired. So it must show again on one partition, against runs that wait longer.
func (t *Test) confirm(first *Result) (*Result, error) {
	const tries, longerSettle = 2, 6
	was := workload.ValuesOf(first.Script)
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

// Investigate runs a failed script again, since no run of a real program repeats exactly, and
// looks for a shorter one that fails in the same check. It stops at the limit, and sets failed.Findings.
func (t *Test) Investigate(failed *Result, limit time.Duration) {
	t.tell("%s: running it again, and shrinking it, for at most %v", failed.run.title, limit)
	search := rerun.Search{Jobs: t.Jobs, Suspect: strikesInstance, NeedsFault: true}
	search.Run = func(ctx context.Context, title string, script *faults.Script) (*scenarios.Result, error) {
		result, err := t.try(ctx, title, script, nil)
		if err != nil {
			return nil, err
		}
		return result.Result, nil
	}
	failed.Findings = search.Investigate(t.ctx, failed.Result, limit)
}

func strikesInstance(_ *scenarios.Result, o faults.Outcome) bool {
	return o.Fault.Target.Role == faults.Client || o.Fault.Kind == scaleUp
}

package campaign

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/scenarios/internal/worker"
)

const (
	checkDeterminism = "determinism"
	kindMismatch     = "mismatch"
)

// rechecks picks the sample by seed, so it is the same however the seeds are sharded.
func (c *campaign) rechecks(run runID) bool {
	return c.RecheckEvery > 0 && xxhash.Sum64String(run.String())%uint64(c.RecheckEvery) == 0
}

// markMismatch makes a run that did not repeat a failure. One that had failed
// already stays as it is: studying it shows that it does not replay.
func markMismatch(first, again *worker.Outcome) {
	if first.Verdict == checker.Violated {
		return
	}
	tell := func(o *worker.Outcome) string {
		return fmt.Sprintf("%s with digest %s after %d events", strings.TrimSpace(string(o.Verdict)+" "+o.Signature), o.Digest, o.Events)
	}
	first.Summary = fmt.Sprintf("one script ended %s, and then %s", tell(first), tell(again))
	first.Verdict, first.Check, first.Kind, first.Signature = checker.Violated, checkDeterminism, kindMismatch, checkDeterminism+"/"+kindMismatch
	first.Explanation = fmt.Sprintf("%s (%s): %s\n  promise: A script always gives the same run.\n", kindMismatch, checkDeterminism, first.Summary)
}

// findDivergence runs a script in a used worker and in fresh ones until two runs
// differ, and leaves their trails in dir. It returns nil if none do.
func findDivergence(ctx context.Context, used *meter, script, dir string) (*divergence, error) {
	const attempts = 8
	a, b := filepath.Join(dir, "a.trace"), filepath.Join(dir, "b.trace")
	first, err := used.run(ctx, worker.Request{Script: script, TrailTo: a})
	if err != nil || first.Died {
		return nil, err
	}
	for range attempts {
		again, err := used.runFresh(ctx, worker.Request{Script: script, TrailTo: b})
		if err != nil || again.Died {
			return nil, err
		}
		if d, err := worker.CompareTrails(a, b); err != nil || d != nil {
			return (*divergence)(d), err
		}
	}
	os.Remove(a)
	os.Remove(b)
	return nil, nil
}

// String shows the lines around the divergence, as a diff would.
func (d *divergence) String() string {
	const longest = 300
	var b strings.Builder
	line := func(mark, text string) {
		if len(text) > longest {
			text = strings.ToValidUTF8(text[:longest], "") + "..."
		}
		fmt.Fprintf(&b, "  %s %s\n", mark, text)
	}
	fmt.Fprintf(&b, "  the runs first differ at event %d (a.trace and b.trace hold both):\n", d.Event)
	for _, text := range d.Before {
		line(" ", text)
	}
	line("a", d.A)
	line("b", d.B)
	return b.String()
}

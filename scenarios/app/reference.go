package app

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/app/internal/compare"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// reference is what the program does without faults.
type reference struct {
	// unfit, if set, is a fault-free run that shows why nothing can be compared with it.
	unfit *Result

	history *model.History
	tallies map[string]*compare.Tally
	counts  counts
	// unsettled has the topics that the program reads, and does not commit to their end.
	unsettled  map[string]bool
	longestGap time.Duration
	// commitsApart is true if it has transactions, and commits offsets outside them.
	commitsApart    bool
	commitsPromptly bool
	// writesLater is true if output may still come once the input is committed.
	writesLater bool
	// overlapped is true if the order between input topics was not fixed.
	overlapped bool
}

// referenceFor makes the fault-free runs for a pinned script, once for all that have the same input.
func (t *Test) referenceFor(script *faults.Script) (*reference, error) {
	plain := &faults.Script{Scenario: Name, Seed: 1}
	plain.Set("txn-version", "2")
	for _, s := range t.Settings {
		plain.Set(s.Name, s.Value)
	}
	plain.Set("workers", "1")
	plain.Set("abort-percent", "0")
	plain.Set(workload.Span, "1")
	values := workload.ValuesOf(script)
	for _, name := range []string{workload.Size, "partitions", "guarantee", "settle-seconds", "patience-seconds"} {
		plain.Set(name, values[name])
	}
	key := plain.String()
	t.mu.Lock()
	if t.references[key] == nil {
		t.references[key] = sync.OnceValues(func() (*reference, error) { return t.makeReference(plain) })
	}
	get := t.references[key]
	t.mu.Unlock()
	return get()
}

// makeReference runs the program twice. The second run gets the same input in smaller
// bursts and under another name, so that a rule which hangs on those does not pass.
func (t *Test) makeReference(script *faults.Script) (*reference, error) {
	ctx, cancel := context.WithCancelCause(t.ctx)
	defer cancel(nil)
	errOtherFailed := errors.New("the other fault-free run failed")
	var results [2]*Result
	var errs [2]error
	var both sync.WaitGroup
	for i := range results {
		both.Go(func() {
			r := &run{title: fmt.Sprintf("fault-free run %d", i+1), script: script, variation: i == 1}
			results[i], errs[i] = t.execute(ctx, r, nil)
			if errs[i] != nil || results[i].Verdict != checker.OK {
				cancel(errOtherFailed)
			}
		})
	}
	both.Wait()
	for i, result := range results {
		switch {
		case errors.Is(errs[i], errOtherFailed):
		case errs[i] != nil:
			return nil, errs[i]
		case result.Verdict != checker.OK:
			return &reference{unfit: result}, nil
		}
	}
	return t.joinRuns(results[0], results[1]), nil
}

func (t *Test) joinRuns(first, second *Result) *reference {
	a, b := first.run, second.run
	ref := &reference{
		history: first.History, tallies: map[string]*compare.Tally{}, counts: a.counts,
		unsettled: a.ledger.unsettled, longestGap: max(a.longestGap(), b.longestGap()),
		commitsApart: a.ledger.transacts && a.ledger.commitsPlainly, overlapped: a.overlapped,
		writesLater: a.ledger.writesLater || b.ledger.writesLater, commitsPromptly: a.commitsPromptly,
	}
	maps.Copy(ref.unsettled, b.ledger.unsettled)
	for name, n := range first.Probes {
		// Elections and the like are counted while the cluster starts, and say nothing of the work.
		if area, _, _ := strings.Cut(name, "."); area == "txn" || area == "group" || area == "worker" {
			ref.counts[name] = n
		}
	}
	for _, o := range t.outputs {
		ref.tallies[o.topic] = o.tallyOf(first.History.Ops)
		differences := o.tallyOf(second.History.Ops).Differences(ref.tallies[o.topic], false)
		if len(differences) > 0 && o.rule != judged {
			second.doubt(checkSameOutput,
				"Two runs without faults do not give %s, so the rule %s cannot tell a bug. %s. %s",
				o.rule.Text(), o.rule, describe(o, differences, "the first run"), advice(o.rule))
			return &reference{unfit: second}
		}
	}
	return ref
}

func advice(rule compare.Rule) string {
	other := map[compare.Rule]string{
		compare.All:  "Use last for a table or an aggregate, whose updates depend on batching; ",
		compare.Last: "Use sum for amounts that a timer puts out; ",
		compare.Sum:  "Use last for running totals; ",
	}[rule]
	return other + "--ignore FIELD for a time or a random id in JSON; --set partitions=1 if the order of records " +
		"matters; a higher --set settle-seconds if output comes late; or --judge. State must live under {dir}."
}

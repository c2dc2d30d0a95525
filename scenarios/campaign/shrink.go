package campaign

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/internal/settings"
	"github.com/oncesim/oncesim/scenarios/internal/worker"
	"github.com/oncesim/oncesim/scenarios/internal/workload"
)

// DefaultShrinkBudget is how many events are simulated to shrink one script.
const DefaultShrinkBudget = 5_000_000

const (
	// eventsPerRun is what starting and checking a run is worth in events.
	eventsPerRun = 500
	// mostDeaths bounds the trials that end their process, which are slow in few events.
	mostDeaths = 8
)

// ShrinkOptions adjust [Shrink]. The zero value has the defaults.
type ShrinkOptions struct {
	// Budget is how many events may be simulated in all, by default [DefaultShrinkBudget].
	Budget uint64
	Limits Limits
}

// Shrunk is the result of [Shrink].
type Shrunk struct {
	Script *faults.Script
	// Kind and Explanation describe the violation in the shrunk run.
	Kind, Explanation string
	Before, After     Size
	Effort            Effort
}

// Size is how large a script and its run are.
type Size struct {
	Faults int `json:"faults"`
	// Transactions counts all that the run's clients began.
	Transactions int `json:"transactions"`
}

func (s Size) String() string {
	return plural(s.Faults, "fault") + " and " + plural(s.Transactions, "transaction")
}

func sizeOf(script *faults.Script, o *worker.Outcome) *Size {
	return &Size{Faults: len(script.Faults), Transactions: o.Txns.Committed + o.Txns.Aborted + o.Txns.Unknown}
}

// Shrink finds a small script whose first violation has the same signature. The
// result depends on the script and the budget alone. If ctx ends, Shrink returns
// its error with the smallest script so far. For a script without a violation
// the error is [faults.ErrPasses].
func Shrink(ctx context.Context, script *faults.Script, options ShrinkOptions) (*Shrunk, error) {
	script, err := pinned(script)
	if err != nil {
		return nil, err
	}
	ownCPU := worker.CPUTime()
	m := &meter{worker: &worker.Worker{Limits: options.Limits.orDefaults()}}
	defer m.worker.Close()
	original, err := m.run(ctx, worker.Request{Script: script.String()})
	switch {
	case err != nil:
		return nil, err
	case original.Refused != "":
		return nil, errors.New(original.Refused)
	case original.Verdict != checker.Violated:
		return nil, fmt.Errorf("%w: its verdict is %s, so there is no violation to keep", faults.ErrPasses, original.Verdict)
	}
	small, outcome, err := shrink(ctx, m, script, original.Signature, cmp.Or(options.Budget, DefaultShrinkBudget))
	if small == nil {
		return nil, err
	}
	record(small, outcome)
	return &Shrunk{
		Script: small, Kind: outcome.Kind, Explanation: outcome.Explanation,
		Before: *sizeOf(script, original), After: *sizeOf(small, outcome),
		Effort: Effort{Runs: m.runs, CPUSeconds: seconds(m.cpu + worker.CPUTime() - ownCPU)},
	}, err
}

// pinned writes out the settings that a script leaves to its seed, so that the
// seed is free to change.
func pinned(script *faults.Script) (*faults.Script, error) {
	// The first event is enough to have the script checked, with its own line numbers.
	if _, err := scenarios.Inspect(script, scenarios.Options{}, 1); err != nil {
		return nil, err
	}
	scenario, _ := workload.Find(script.Scenario)
	values, err := settings.Resolve(script, scenario)
	if err != nil {
		return nil, err
	}
	script = script.Clone()
	settings.Pin(script, scenario, values)
	return script, nil
}

// shrink returns a script and its outcome, or neither, even with an error.
func shrink(ctx context.Context, m *meter, script *faults.Script, signature string, budget uint64) (*faults.Script, *worker.Outcome, error) {
	scenario, _ := workload.Find(script.Scenario)
	failures := map[string]*worker.Outcome{}
	shrinker := faults.Shrinker{Size: settings.Size, Span: settings.Span, Knobs: settings.Knobs(scenario), Budget: budget}
	shrinker.Try = func(candidate *faults.Script) (faults.Trial, error) {
		text := candidate.String()
		o, err := m.run(ctx, worker.Request{Script: text})
		if err != nil {
			return faults.Trial{}, err
		}
		trial := faults.Trial{Fails: o.Signature == signature, Unfired: o.Unfired, Cost: eventsPerRun + o.Events}
		if o.Died && o.Kind != "crash" {
			trial.Cost += budget / mostDeaths
		} else if o.Died {
			trial.Cost += budget / (20 * mostDeaths)
		}
		if trial.Fails {
			failures[text] = o
		}
		return trial, nil
	}
	small, err := shrinker.Shrink(script)
	if small == nil || failures[small.String()] == nil {
		return nil, nil, err
	}
	outcome := failures[small.String()]
	small.Comment = describe(script, small, outcome, shrinker.Knobs)
	return small, outcome, err
}

const keptSettings = "Settings above their simplest: "

// describe writes the comment of a shrunk script, below what its author wrote.
func describe(original, small *faults.Script, outcome *worker.Outcome, knobs []faults.Knob) []string {
	const opening = "Shrunk from "
	comment := original.Comment
	origin := fmt.Sprintf("%s%s, with %s.", opening, Seed{original.Scenario, original.Seed}, plural(len(original.Faults), "fault"))
	if i := slices.IndexFunc(comment, func(line string) bool { return strings.HasPrefix(line, opening) }); i >= 0 {
		comment, origin = comment[:i], comment[i]
	}
	comment = append(slices.Clone(comment), origin, outcome.Kind+": "+outcome.Summary)
	var needed []string
	for _, k := range slices.Concat([]faults.Knob{{Name: settings.Size, Simplest: "1"}}, knobs) {
		if value, _ := small.Get(k.Name); value != k.Simplest {
			needed = append(needed, k.Name+"="+value)
		}
	}
	if len(needed) > 0 {
		comment = append(comment, keptSettings+strings.Join(needed, " "))
	}
	return comment
}

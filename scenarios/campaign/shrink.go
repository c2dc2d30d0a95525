package campaign

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/checker/plural"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/internal/worker"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// DefaultShrinkBudget is how many events are simulated to shrink one script.
const DefaultShrinkBudget = 5_000_000

const (
	// eventsPerRun is what starting and checking a run is worth in events.
	eventsPerRun = 500
	eventBudget  = "event-budget"
)

// ShrinkOptions adjust [Suite.Shrink]. The zero value has the defaults.
type ShrinkOptions struct {
	// Budget is how many events may be simulated in all, by default [DefaultShrinkBudget].
	Budget uint64
	Limits Limits
}

// Shrunk is the result of [Suite.Shrink].
type Shrunk struct {
	Script *faults.Script
	// Kind and Explanation describe the violation in the shrunk run.
	Kind, Explanation string

	before, after scriptSize
	effort        effort
}

// String says how much smaller the script became, and at what cost.
func (s *Shrunk) String() string {
	return fmt.Sprintf("shrunk from %s to %s, in %d runs and %.1f CPU-seconds", s.before, s.after, s.effort.Runs, s.effort.CPUSeconds)
}

// scriptSize is how large a script and its run are.
type scriptSize struct {
	Faults int `json:"faults"`
	// Transactions counts all that the run's clients began, or its bursts of input
	// if those are more, as they are where no client is transactional.
	Transactions int `json:"transactions"`
}

func (s scriptSize) String() string {
	return plural.Of(s.Faults, "fault") + " and " + plural.Of(s.Transactions, "transaction")
}

func sizeOf(script *faults.Script, o *worker.Outcome) *scriptSize {
	text, _ := script.Get(workload.Size)
	bursts, _ := strconv.Atoi(text) // a pinned script has it
	return &scriptSize{Faults: len(script.Faults), Transactions: max(o.Txns.Committed+o.Txns.Aborted+o.Txns.Unknown, bursts)}
}

// Shrink finds a small script whose first violation has the same signature. The
// result depends on the script and the budget alone. If ctx ends, Shrink returns
// its error with the smallest script so far. For a script without a violation
// the error is [faults.ErrPasses].
func (s Suite) Shrink(ctx context.Context, script *faults.Script, options ShrinkOptions) (*Shrunk, error) {
	script, err := scenarios.Suite(s).Prepare(script)
	if err != nil {
		return nil, err
	}
	if err := options.Limits.checkSize(script); err != nil {
		return nil, err
	}
	ownCPU := worker.CPUTime()
	m := &meter{suite: scenarios.Suite(s), worker: &worker.Worker{Limits: options.Limits.orDefaults()}}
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
		before: *sizeOf(script, original), after: *sizeOf(small, outcome),
		effort: effort{Runs: m.runs, CPUSeconds: seconds(m.cpu + worker.CPUTime() - ownCPU)},
	}, err
}

// shrink returns a script and its outcome, or neither, even with an error.
func shrink(ctx context.Context, m *meter, script *faults.Script, signature string, budget uint64) (*faults.Script, *worker.Outcome, error) {
	language, err := m.suite.Language()
	if err != nil {
		return nil, nil, err
	}
	shrinker, err := m.suite.Shrinker(script)
	if err != nil {
		return nil, nil, err
	}
	isKept := func(k faults.Knob) bool { return slices.Contains(m.unshrunk, k.Name) }
	shrinker.Knobs = slices.DeleteFunc(shrinker.Knobs, isKept)
	if slices.Contains(m.unshrunk, shrinker.Size) {
		shrinker.Size = ""
	}
	t := &trials{meter: m, signature: signature, budget: budget, failures: map[string]*worker.Outcome{}}
	shrinker.Try = func(candidate *faults.Script) (faults.Trial, error) { return t.try(ctx, candidate) }
	shrinker.Budget = budget
	small, err := language.Shrink(shrinker, script)
	if small == nil || t.failures[small.String()] == nil {
		return nil, nil, err
	}
	outcome := t.failures[small.String()]
	small.Comment = describe(script, small, outcome, shrinker.Knobs)
	return small, outcome, err
}

// trials runs a shrinker's trials.
type trials struct {
	*meter
	signature string
	budget    uint64
	failures  map[string]*worker.Outcome
	latest    *worker.Outcome
}

// eventLimit is the number of events at which a trial is dropped, or 0. A broken
// cluster often livelocks, and one such run costs as much as hundreds of others.
func (t *trials) eventLimit(candidate *faults.Script) uint64 {
	// ownBudget is the least that a run allows itself, unless its script says.
	const ownBudget, allowance = 1_000_000, 50_000
	if given, _ := candidate.Get(eventBudget); given != "0" || t.latest == nil || t.latest.Died {
		return 0
	}
	if events := 2*t.latest.Events + allowance; events < ownBudget {
		return events
	}
	if t.latest.Stuck && t.latest.Kind != string(checker.Stuck) {
		return 4 * allowance // the livelock is not the violation to keep
	}
	return 0
}

func (t *trials) try(ctx context.Context, candidate *faults.Script) (faults.Trial, error) {
	limited, eventLimit := candidate.Clone(), t.eventLimit(candidate)
	if eventLimit > 0 {
		limited.Set(eventBudget, strconv.FormatUint(eventLimit, 10))
	}
	o, err := t.run(ctx, worker.Request{Script: limited.String()})
	if err != nil {
		return faults.Trial{}, err
	}
	trial := faults.Trial{Fails: o.Signature == t.signature && (eventLimit == 0 || o.Events < eventLimit), Cost: t.cost(o)}
	trial.Unfired = o.Unfired
	if trial.Fails {
		t.failures[candidate.String()], t.latest = o, o
	}
	return trial, nil
}

func (t *trials) cost(o *worker.Outcome) uint64 {
	// A run that spins or crashes takes long but counts few events, so it is charged
	// a fixed share of the budget. A long run's charge is capped, so that the
	// budget always pays for a few trials.
	const mostSpins, mostCrashes, fewestTrials = 8, 200, 16
	events := eventsPerRun + min(o.Events, t.budget/fewestTrials)
	switch {
	case o.Died && o.Kind == "crash":
		return events + t.budget/mostCrashes
	case o.Died:
		return events + t.budget/mostSpins
	}
	return events
}

const keptSettings = "Settings above their simplest: "

// describe writes the comment of a shrunk script, below what its author wrote.
func describe(original, small *faults.Script, outcome *worker.Outcome, knobs []faults.Knob) []string {
	const opening = "Shrunk from "
	comment := original.Comment
	origin := fmt.Sprintf("%s%s, with %s.", opening,
		runID{Scenario: original.Scenario, Seed: original.Seed}, plural.Of(len(original.Faults), "fault"))
	if i := slices.IndexFunc(comment, func(line string) bool { return strings.HasPrefix(line, opening) }); i >= 0 {
		comment, origin = comment[:i], comment[i]
	}
	comment = append(slices.Clone(comment), origin, outcome.Kind+": "+outcome.Summary)
	var needed []string
	for _, k := range slices.Concat([]faults.Knob{{Name: workload.Size, Simplest: "1"}}, knobs) {
		if value, _ := small.Get(k.Name); value != k.Simplest {
			needed = append(needed, k.Name+"="+value)
		}
	}
	if len(needed) > 0 {
		comment = append(comment, keptSettings+strings.Join(needed, " "))
	}
	return comment
}

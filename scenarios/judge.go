package scenarios

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/internal/stacks"
	"github.com/oncesim/oncesim/scenarios/internal/trace"
	"github.com/oncesim/oncesim/sim"
)

func (r *runner) result() *Result {
	result := &Result{
		Scenario: r.script.Scenario, Seed: r.script.Seed,
		Digest:     fmt.Sprintf("%016x", r.world.Digest()),
		SimSeconds: float64(r.world.Now()/time.Millisecond) / 1000,
		Events:     r.world.Events(),
		Faults:     map[string]int{}, Probes: r.world.Probes(),
		Script: r.script, Outcomes: r.injector.Outcomes(), History: r.history(),
		suite: r.suite, repeatable: !r.paced(), unmarked: r.unmarked,
	}
	if r.timeline != nil || r.paced() {
		result.timeline = cmp.Or(r.timeline, trace.NewTimeline()).Events(result.History, r.world.Now(), result.Outcomes)
		result.repeatable = false
	}
	for _, o := range result.Outcomes {
		if o.Fired {
			result.Faults[string(o.Fault.Kind)]++
		} else {
			result.Unfired = append(result.Unfired, o.Fault.String())
		}
	}
	if !r.realTime() {
		result.recordDigest()
	}
	result.judge(r.failure, r.audited, checker.Options{References: r.workPlan.References, Promises: r.suite.Promises})
	result.demandFaults()
	// The cluster's hint is about time, so it suits only a run that ran out of that.
	if r.failure != nil && r.failure.Kind == checker.Stuck && result.Violations[0].Kind == checker.Stuck {
		result.Violations[0].Hint = cmp.Or(result.Violations[0].Hint, r.clusterPlan.StuckHint)
	}
	return result
}

// recordDigest notes in the script which run it gave.
func (r *Result) recordDigest() {
	if was := r.Script.Recorded; was.Digest != "" && was.Digest != r.Digest {
		r.Stale = fmt.Sprintf("the script no longer replays the run that it was saved from: "+
			"build %s gave digest %s, and this build (%s) gives %s", was.Build, was.Digest, Build(), r.Digest)
	}
	r.Script.Recorded = faults.Recording{Build: Build(), Digest: r.Digest}
}

func (r *runner) history() *model.History {
	h := r.env.Recorder.History()
	h.Header.ClockSkew += r.injector.ClockSkew()
	h.Header.TransactionalIDExpiryMs = r.clusterPlan.TransactionalIDExpiry.Milliseconds()
	h.Header.NoLateRequests = !r.world.LateRequests()
	// In the history, so that checking it again says why the work was not done.
	if f := r.failure; f != nil && (f.Kind == checker.Stuck || f.Kind == kindWrongAnswer && r.phase == phaseRead) {
		now := r.world.Now()
		h.Ops = append(h.Ops, &model.Op{
			Kind: model.Stuck, Client: "simulator", ID: 1, Call: now, Return: now, Outcome: model.OK, Error: f.Summary,
		})
	}
	return h
}

// judge joins the checker's verdict with what the runner and the cluster found themselves.
func (r *Result) judge(own *failure, audited []checker.CheckResult, options checker.Options) {
	// A run that failed early may leave too little history to check.
	broken := r.check(options)
	own = cmp.Or(own, broken)
	r.Checks = append(r.Checks, audited...)
	if own != nil {
		r.Stack = own.stack
		// The checker only repeats what the history's last operation says.
		if i := slices.IndexFunc(r.Violations, func(v checker.Violation) bool { return v.Kind == checker.Stuck }); i >= 0 && own.Kind == checker.Stuck {
			r.Violations[i].Summary, r.Violations[i].Evidence = own.Summary, nil
		} else {
			r.Add(own.Violation)
		}
	}
	if len(r.Violations) > 0 {
		first := r.Violations[0]
		r.Signature = first.Check + "/" + string(first.Kind)
		if own != nil && own.Kind == first.Kind && own.cause != "" {
			r.Signature += ": " + own.cause
		}
	}
}

// check runs the checker, and returns what kept it from giving a verdict.
func (r *Result) check(options checker.Options) (broken *failure) {
	defer func() {
		if value := recover(); value != nil {
			broken = panicked("the checker", &sim.PanicError{Task: "Check", Value: value, Stack: debug.Stack()})
		}
	}()
	checked, err := checker.Check(r.History, options)
	if err != nil {
		return &failure{cause: stacks.WithoutNumbers(err.Error()), Violation: checker.Violation{
			Check: checkAssertions, Kind: checker.Assertion, Summary: "the history could not be judged: " + err.Error(),
		}}
	}
	r.Result = *checked
	return nil
}

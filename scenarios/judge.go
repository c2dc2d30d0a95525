package scenarios

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"slices"
	"strconv"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/sim"
)

func (s *simulation) result() *Result {
	r := &Result{
		Scenario: s.script.Scenario, Seed: s.script.Seed,
		Digest:     fmt.Sprintf("%016x", s.world.Digest()),
		SimSeconds: float64(s.world.Now()/time.Millisecond) / 1000,
		Events:     s.world.Events(),
		Faults:     map[string]int{}, Probes: s.world.Probes(),
		Script: s.script, Outcomes: s.injector.Outcomes(), History: s.history(),
		references: s.references,
	}
	for _, o := range r.Outcomes {
		if o.Fired {
			r.Faults[string(o.Fault.Kind)]++
		} else {
			r.Unfired = append(r.Unfired, o.Fault.String())
		}
	}
	if was := s.script.Recorded; was.Digest != "" && was.Digest != r.Digest {
		r.Stale = fmt.Sprintf("the script no longer replays the run that it was saved from: build %s gave digest %s, and this build (%s) gives %s",
			was.Build, was.Digest, Build(), r.Digest)
	}
	r.Script.Recorded = faults.Recording{Build: Build(), Digest: r.Digest}
	r.judge(s.failure, s.replicas.Groups)
	if len(r.Violations) > 0 && r.Violations[0].Kind == checker.Stuck {
		r.Violations[0].Hint = cmp.Or(s.tightTimeout(), r.Violations[0].Hint)
	}
	return r
}

func (s *simulation) history() *model.History {
	h := s.work.History()
	h.Header.Scenario, h.Header.Seed = s.script.Scenario, strconv.FormatUint(s.script.Seed, 10)
	h.Header.Profile = model.Strict
	h.Header.ClockSkew += s.injector.ClockSkew()
	if f := s.failure; f != nil && f.Kind == checker.Stuck {
		now := s.world.Now()
		h.Ops = append(h.Ops, &model.Op{Kind: model.Stuck, Client: "simulator", ID: 1, Call: now, Return: now, Outcome: model.OK, Error: f.Summary})
	}
	return h
}

// judge joins the checker's verdict with what the runner found itself.
func (r *Result) judge(own *failure, groupsCompared int) {
	// A run that failed early may leave too little history to check.
	if broken := r.check(); own == nil {
		own = broken
	}
	if groupsCompared > 0 {
		r.Checks = append(r.Checks, checker.CheckResult{Name: checkReplicas, Verdict: checker.OK, Ops: groupsCompared})
	}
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
func (r *Result) check() (broken *failure) {
	defer func() {
		if value := recover(); value != nil {
			broken = panicked("the checker", &sim.PanicError{Task: "Check", Value: value, Stack: debug.Stack()})
		}
	}()
	checked, err := checker.Check(r.History, checker.Options{References: r.references})
	if err != nil {
		return &failure{cause: withoutNumbers(err.Error()), Violation: checker.Violation{
			Check: checkAssertions, Kind: checker.Assertion, Summary: "the workload recorded a malformed history: " + err.Error(),
		}}
	}
	r.Result = *checked
	return nil
}

package scenarios

import (
	"cmp"
	"fmt"
	"io"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/sim"
)

// Result is the outcome of a run. As JSON it is a line of "oncesim run --json".
type Result struct {
	Scenario string `json:"scenario"`
	Seed     uint64 `json:"seed,string"`
	// Result holds the verdict, the checks and the violations.
	checker.Result
	// Digest hashes all that was delivered or written. Equal digests mean the same run.
	Digest     string  `json:"digest"`
	SimSeconds float64 `json:"sim_seconds"`
	Events     uint64  `json:"events"`
	// Faults counts those that fired, by kind, and Probes those reached, by name.
	Faults map[string]int `json:"faults"`
	Probes map[string]int `json:"probes"`
	// Unfired has the line of each fault that never fired.
	Unfired []string `json:"unfired,omitempty"`
	// Signature is equal for violations that probably have one cause.
	Signature string `json:"signature,omitempty"`
	// Stack lists the calls that led to a panic.
	Stack []string `json:"stack,omitempty"`
	// Stale is set if the script records a run other than this one, and says so.
	Stale string `json:"stale,omitempty"`
	// Dir is where [Result.Save] wrote.
	Dir string `json:"dir,omitempty"`

	// Script replays the run: it pins every setting, and records the digest.
	Script *faults.Script `json:"-"`
	// Outcomes says when and where each of the script's faults struck.
	Outcomes []faults.Outcome `json:"-"`
	History  *model.History   `json:"-"`

	references map[string]model.Reference
	// report, if set, writes the report in place of a second simulation.
	report func(io.Writer) error
}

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

// Unmet lists how the run falls short as a regression test: by a fault that
// never fired, or by an outcome other than the script expects, which by
// default is ok.
func (r *Result) Unmet() []string {
	var unmet []string
	if text := r.unexpected(); text != "" {
		unmet = append(unmet, text)
	}
	return append(unmet, r.unfired()...)
}

// AsExpected reports whether the verdict is the one that the script expects,
// which by default is ok.
func (r *Result) AsExpected() bool { return r.unexpected() == "" }

func (r *Result) unexpected() string {
	want := r.Script.Expect
	if want.Verdict == "" {
		want.Verdict = string(checker.OK)
	}
	got := faults.Expectation{Verdict: string(r.Verdict)}
	if len(r.Violations) > 0 {
		got.Kinds = []string{string(r.Violations[0].Kind)}
	}
	if got.Verdict == want.Verdict && (len(want.Kinds) == 0 || len(got.Kinds) > 0 && slices.Contains(want.Kinds, got.Kinds[0])) {
		return ""
	}
	return fmt.Sprintf("expected %q, got %q", want, got)
}

func (r *Result) unfired() []string {
	var lines []string
	for _, o := range r.Outcomes {
		if !o.Fired {
			lines = append(lines, r.Script.Errorf(o.Fault.Line, "never fired: %q: %s", o.Fault, o.Reason).Error())
		}
	}
	return lines
}

// String sums the run up in one line.
func (r *Result) String() string {
	verdict := string(r.Verdict)
	if len(r.Violations) > 0 {
		verdict += " (" + string(r.Violations[0].Kind) + ")"
	}
	return fmt.Sprintf("%s seed %d: %s  committed=%d aborted=%d unknown=%d faults=%d/%d simulated=%.1fs digest=%s",
		r.Scenario, r.Seed, verdict, r.Txns.Committed, r.Txns.Aborted, r.Txns.Unknown,
		len(r.Outcomes)-len(r.Unfired), len(r.Outcomes), r.SimSeconds, r.Digest)
}

// Explain says on one screen which promise broke and on what evidence, or why
// the run is undecided. It is empty for a run that is ok.
func (r *Result) Explain() string {
	var b strings.Builder
	b.WriteString(Explain(&r.Result))
	for _, call := range r.Stack {
		fmt.Fprintf(&b, "    in %s\n", call)
	}
	return b.String()
}

// Explain is [Result.Explain] for a history that was checked on its own.
func Explain(r *checker.Result) string {
	var b strings.Builder
	if len(r.Violations) == 0 {
		for _, c := range r.Checks {
			if c.Verdict == checker.Undecided {
				fmt.Fprintf(&b, "undecided (%s): %s\n", c.Name, c.Reason)
			}
		}
		return b.String()
	}
	b.WriteString(r.Violations[0].String())
	var others []string
	for _, v := range r.Violations {
		if name := fmt.Sprintf("%s (%s)", v.Kind, v.Check); !slices.Contains(others, name) {
			others = append(others, name)
		}
	}
	if len(others) > 1 {
		fmt.Fprintf(&b, "  also: %s\n", strings.Join(others[1:], ", "))
	}
	return b.String()
}

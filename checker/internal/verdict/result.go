// Package verdict collects what the checks of a history find, ranks it, and puts it into words.
package verdict

import (
	"slices"
	"time"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/search"
	"github.com/oncesim/oncesim/model"
)

// A Verdict is the judgement of one check, or of all.
type Verdict string

// The verdicts. Undecided means that a search spent its budget, or that the
// history shows too little to tell.
const (
	OK        Verdict = "ok"
	Violated  Verdict = "violation"
	Undecided Verdict = "undecided"
)

// A Kind classifies a violation. docs/promises.md describes each.
type Kind string

// The kinds that this package treats specially.
const (
	NotLinearizable Kind = "not-linearizable"
	Stuck           Kind = "stuck"
	Assertion       Kind = "assertion"
)

// A Result is the judgement of a history.
type Result struct {
	Verdict Verdict       `json:"verdict"`
	Txns    TxnCounts     `json:"txns"`
	Checks  []CheckResult `json:"checks"`
	// Violations holds the first few of each check and kind. The one that
	// best names the cause comes first.
	Violations []Violation `json:"violations,omitempty"`

	// excerpts are the parts of Porcupine's searches that a report may show.
	excerpts []*search.Excerpt
	// facts are those that were judged, which spares a report the work of finding them again.
	facts *facts.Facts
}

// NewResult returns the result of checking nothing yet against f.
func NewResult(f *facts.Facts, txns TxnCounts) *Result {
	return &Result{Verdict: OK, Txns: txns, facts: f}
}

// TxnCounts counts transactions by what their clients learned.
type TxnCounts struct {
	Committed int `json:"committed"`
	// Aborted includes those whose commit was never requested, or refused.
	Aborted int `json:"aborted"`
	// Unknown counts commits without a definite answer.
	Unknown int `json:"unknown"`
}

// A CheckResult is the judgement of one check.
type CheckResult struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	// Ops counts the operations that the check looked at.
	Ops int `json:"ops"`
	// Reason says why the verdict is Undecided.
	Reason string `json:"reason,omitempty"`
}

// A Violation is one broken promise, with its proof.
type Violation struct {
	Check string `json:"check"`
	Kind  Kind   `json:"kind"`
	// Summary says in one sentence what happened.
	Summary string `json:"summary"`
	// Promise says in one sentence what should have.
	Promise string `json:"promise,omitempty"`
	// Hint names a possible cause.
	Hint string `json:"hint,omitempty"`
	// Evidence is the few operations that prove it, in order of time.
	Evidence []Evidence `json:"evidence,omitempty"`
	// Places are the offsets concerned.
	Places []model.Position `json:"places,omitempty"`
}

// Evidence is one operation, and the part it plays in a violation.
type Evidence struct {
	// Client and ID identify the operation in the history.
	Client string        `json:"client"`
	ID     int64         `json:"id"`
	Call   time.Duration `json:"call"`
	Return time.Duration `json:"return,omitempty"`
	// Text describes the operation, and Note why it matters.
	Text string `json:"text"`
	Note string `json:"note,omitempty"`
}

// Add records a violation that was found outside the history, such as a panic
// or replicas that differ. An Assertion goes first. Any other kind goes last, but
// ahead of work that is Stuck, which may only be undone because v ended the run.
func (r *Result) Add(v Violation) {
	r.Verdict = Violated
	if i := slices.IndexFunc(r.Checks, func(c CheckResult) bool { return c.Name == v.Check }); i >= 0 {
		r.Checks[i].Verdict, r.Checks[i].Reason = Violated, ""
	} else {
		r.Checks = append(r.Checks, CheckResult{Name: v.Check, Verdict: Violated})
	}
	at := slices.IndexFunc(r.Violations, func(other Violation) bool { return other.Kind == Stuck })
	if at < 0 {
		at = len(r.Violations)
	}
	if v.Kind == Assertion {
		at = 0
	}
	r.Violations = slices.Insert(r.Violations, at, v)
}

// FactsOf returns the facts that r judges, or nil if it is not the result of a check.
func FactsOf(r *Result) *facts.Facts { return r.facts }

// ExcerptsOf returns a part of each search that failed, and of each check's first search.
func ExcerptsOf(r *Result) []*search.Excerpt { return r.excerpts }

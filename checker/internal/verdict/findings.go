package verdict

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/oncesim/oncesim/checker/internal/evidence"
	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/search"
	"github.com/oncesim/oncesim/checker/internal/show"
)

// A Promise is one thing that must hold of a history.
type Promise struct {
	// Name is such as "conservation": lower-case letters, digits and hyphens.
	Name string
	// Text says in one sentence what must hold.
	Text string
	// Kinds are the violations that Check may report, the most telling first. They are spelt like Name.
	Kinds []Kind
	// Check looks at the facts, which it must not change, and says what it finds. To say nothing is to pass.
	Check func(*facts.Facts, *Findings)
}

// Findings collects what the check of one promise finds.
type Findings struct {
	promise Promise
	known   *facts.Facts
	budget  int

	summary  CheckResult
	found    map[Kind][]dated
	excerpts []*search.Excerpt
	misuse   error
}

// A dated violation has the time by which it had happened.
type dated struct {
	Violation
	at time.Duration
	// final is true if its evidence includes the final look.
	final bool
}

// Of one check and kind, so many violations are described, and the earliest of those are kept.
const (
	maxDescribed = 50
	maxKept      = 3
)

// Count adds to the number of operations that the check looked at, which the result shows.
func (c *Findings) Count(ops int) { c.summary.Ops += ops }

// Report records a violation of the promise.
func (c *Findings) Report(kind Kind, f evidence.Finding) {
	c.ReportFunc(kind, c.promise.Text, func() evidence.Finding { return f })
}

// ReportFunc is Report for a promise of several clauses, or a finding that is costly to describe. clause stands in
// place of the promise's text, and describe runs only if the violation may be listed.
func (c *Findings) ReportFunc(kind Kind, clause string, describe func() evidence.Finding) {
	if !slices.Contains(c.promise.Kinds, kind) {
		c.misuse = fmt.Errorf("promise %q: expected one of its kinds %v, but it reported %q",
			c.promise.Name, c.promise.Kinds, kind)
		return
	}
	c.summary.Verdict, c.summary.Reason = Violated, ""
	if len(c.found[kind]) < maxDescribed {
		c.found[kind] = append(c.found[kind], c.violation(kind, clause, describe()))
	}
}

// Undecided says why the history shows too little to judge. A violation outweighs it.
func (c *Findings) Undecided(format string, args ...any) {
	if c.summary.Verdict == OK {
		c.summary.Verdict, c.summary.Reason = Undecided, fmt.Sprintf(format, args...)
	}
}

// Linearize has Porcupine look for a legal order of the search's operations. If there is none, it reports
// [NotLinearizable], which the promise must list.
func (c *Findings) Linearize(s *search.Search) {
	c.Count(len(s.Events))
	answer := search.Run(s, c.budget)
	if answer.GaveUp != "" {
		c.Undecided("%s", answer.GaveUp)
	}
	x := answer.Excerpt
	if answer.Illegal != nil {
		c.ReportFunc(NotLinearizable, cmp.Or(s.Promise, c.promise.Text), func() evidence.Finding {
			f := answer.Illegal()
			x.Check, x.Summary = c.promise.Name, f.Summary
			c.excerpts = append(c.excerpts, x)
			return f
		})
	} else if x != nil && len(c.excerpts) == 0 {
		x.Check = c.promise.Name
		c.excerpts = append(c.excerpts, x)
	}
}

func (c *Findings) violation(kind Kind, clause string, f evidence.Finding) dated {
	v := dated{Violation: Violation{
		Check: c.promise.Name, Kind: kind, Summary: f.Summary, Promise: clause, Hint: c.hint(f), Places: f.Places,
	}}
	byCall := func(a, b evidence.Citation) int { return cmp.Compare(a.Op.Call, b.Op.Call) }
	for _, cited := range slices.SortedStableFunc(slices.Values(f.Cited), byCall) {
		op := cited.Op
		v.Evidence = append(v.Evidence, Evidence{op.Client, op.ID, op.Call, op.Return, show.Op(op), cited.Note})
		v.final = v.final || op.Final
		if !op.Final && kind != Stuck {
			v.at = max(v.at, op.Call)
		}
	}
	return v
}

// Judge runs the check of p, and adds what it finds to r. budget bounds each search. The error is for a check that
// reports a kind which it did not declare.
func Judge(r *Result, p Promise, f *facts.Facts, budget int) error {
	c := &Findings{promise: p, known: f, budget: budget, found: map[Kind][]dated{}}
	c.summary = CheckResult{Name: p.Name, Verdict: OK}
	p.Check(f, c)
	if c.misuse != nil {
		return c.misuse
	}
	r.Checks = append(r.Checks, c.summary)
	r.excerpts = append(r.excerpts, c.excerpts...)
	for _, kind := range p.Kinds {
		found := withoutEchoes(c.found[kind])
		slices.SortStableFunc(found, func(a, b dated) int { return cmp.Compare(a.at, b.at) })
		for _, v := range found[:min(len(found), maxKept)] {
			r.Violations = append(r.Violations, v.Violation)
		}
	}
	if c.summary.Verdict == Violated || r.Verdict == OK {
		r.Verdict = c.summary.Verdict
	}
	return nil
}

// withoutEchoes drops what the final look shows of a place where a client had
// already met the same violation. The client's is the nearer to the cause.
func withoutEchoes(found []dated) []dated {
	return slices.DeleteFunc(slices.Clone(found), func(v dated) bool {
		return v.final && len(v.Places) > 0 && slices.ContainsFunc(found, func(other dated) bool {
			return !other.final && slices.Equal(other.Places, v.Places)
		})
	})
}

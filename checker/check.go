// Package checker judges a history: it gives a verdict, and evidence for each broken promise. It also writes the HTML
// report of a run.
//
// It sees only what clients saw, and imports only package model of oncesim. [Check] first works out the [Facts]: which
// send put each record where, and how each transaction ended. It then holds each [Promise] against them. Every
// check_*.go file is one built-in promise, and [Options] adds yours. docs/promises.md lists them.
package checker

import (
	"cmp"
	"slices"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/verdict"
	"github.com/oncesim/oncesim/model"
)

// Options adjust a check. The zero value is ready to use.
type Options struct {
	// Profile overrides the profile in the history's header.
	Profile model.Profile
	// References holds, by application name, the function of each application whose reference is "custom".
	References map[string]model.Reference
	// Promises are checked besides the built-in ones.
	Promises []Promise
	// Budget bounds the model steps of each Porcupine search, after which its check is Undecided. Zero means two
	// million.
	Budget int
	// BeforePromise, if set, is called before each promise is checked. The facts are known by then.
	BeforePromise func()
}

const defaultBudget = 2_000_000

// Check judges h, which it does not change. The same history always gets the same result. An error means that h or one
// of opts.Promises is malformed, not that a promise broke.
func Check(h *model.History, opts Options) (*Result, error) {
	promises, err := withBuiltIn(opts.Promises)
	if err != nil {
		return nil, err
	}
	j := judge{h, opts, promises}
	result, f, err := j.under(facts.Matching{})
	if err != nil || result.Verdict != Violated || !f.HadChoice() {
		return result, err
	}
	return j.tryOtherMatchings(result, f)
}

type judge struct {
	history  *model.History
	opts     Options
	promises []Promise
}

// maxMatchings bounds the ways of matching equal records with their sends that are tried.
const maxMatchings = 200

// tryOtherMatchings is for a violation that was found under a guess at which of several equal sends lies where. It
// stands if it needs no guess, or if every other guess fails too.
func (j judge) tryOtherMatchings(first *Result, f *Facts) (*Result, error) {
	certain, _, err := j.under(facts.Matching{Withheld: true})
	if err != nil || certain.Verdict == Violated {
		return certain, err
	}
	tries := min(maxMatchings, cmp.Or(j.opts.Budget, defaultBudget)/len(f.Ops))
	for {
		matching, more := f.NextMatching()
		if !more {
			return first, nil
		}
		if tries == 0 {
			break
		}
		tries--
		var result *Result
		result, f, err = j.under(matching)
		if err != nil || result.Verdict != Violated {
			return result, err
		}
	}
	certain.Verdict = Undecided
	certain.Checks = append(certain.Checks, CheckResult{
		Name: "equal-records", Verdict: Undecided,
		Reason: "equal records can be matched with their sends in too many ways, " +
			"and those tried break a promise: tag them",
	})
	return certain, nil
}

// under checks every promise, taking one matching as the truth.
func (j judge) under(matching facts.Matching) (*Result, *Facts, error) {
	opts := j.opts
	f, err := facts.Gather(j.history, opts.Profile, opts.References, matching)
	if err != nil {
		return nil, nil, err
	}
	result := verdict.NewResult(f, countTxns(f))
	for _, p := range j.promises {
		if opts.BeforePromise != nil {
			opts.BeforePromise()
		}
		if err := verdict.Judge(result, p, f, cmp.Or(opts.Budget, defaultBudget)); err != nil {
			return nil, nil, err
		}
	}
	// Most built-in promises concern only some histories, and would be noise in the results of the others.
	result.Checks = slices.DeleteFunc(result.Checks, func(c CheckResult) bool {
		added := slices.ContainsFunc(opts.Promises, func(p Promise) bool { return p.Name == c.Name })
		return !added && c.Ops == 0 && c.Verdict == OK
	})
	slices.SortStableFunc(result.Violations, func(a, b Violation) int { return cmp.Compare(tier(a), tier(b)) })
	return result, f, nil
}

// tier puts first what vanished from a log or a group. That explains all that follows, whichever check saw it.
func tier(v Violation) int {
	if v.Kind == Lost && (v.Check == "sequences" || v.Check == "durability" || v.Check == "group-offsets") {
		return 0
	}
	return 1
}

func countTxns(f *Facts) TxnCounts {
	var n TxnCounts
	for _, t := range f.Txns {
		switch {
		case t.Acknowledged():
			n.Committed++
		case t.Refused():
			n.Aborted++
		default:
			n.Unknown++
		}
	}
	return n
}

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
}

const defaultBudget = 2_000_000

// Check judges h, which it does not change. The same history always gets the same result. An error means that h or one
// of opts.Promises is malformed, not that a promise broke.
func Check(h *model.History, opts Options) (*Result, error) {
	promises, err := withBuiltIn(opts.Promises)
	if err != nil {
		return nil, err
	}
	f, err := facts.Gather(h, opts.Profile, opts.References)
	if err != nil {
		return nil, err
	}
	result := &Result{Verdict: OK, Txns: countTxns(f)}
	for _, p := range promises {
		if err := verdict.Judge(result, p, f, cmp.Or(opts.Budget, defaultBudget)); err != nil {
			return nil, err
		}
	}
	// Most built-in promises concern only some histories, and would be noise in the results of the others.
	result.Checks = slices.DeleteFunc(result.Checks, func(c CheckResult) bool {
		added := slices.ContainsFunc(opts.Promises, func(p Promise) bool { return p.Name == c.Name })
		return !added && c.Ops == 0 && c.Verdict == OK
	})
	slices.SortStableFunc(result.Violations, func(a, b Violation) int { return cmp.Compare(tier(a), tier(b)) })
	return result, nil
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

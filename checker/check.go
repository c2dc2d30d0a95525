// Package checker judges a history: it gives a verdict, and evidence for each
// broken promise. It also writes the HTML report of a run.
//
// It sees only what clients saw, and imports only package model of oncesim.
// docs/promises.md lists the promises.
//
// A check first works out the facts (facts.go to settle.go): which send put
// each record where, and how each transaction ended. Every check_*.go file then
// holds one promise against them.
package checker

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/oncesim/oncesim/model"
)

// Options adjust a check. The zero value is ready to use.
type Options struct {
	// Profile overrides the profile in the history's header.
	Profile model.Profile
	// References holds, by application name, the function of each
	// application whose reference is "custom".
	References map[string]model.Reference
	// Budget bounds the model steps of each Porcupine search, after which its
	// check is Undecided. Zero means two million.
	Budget int
}

const defaultBudget = 2_000_000

// Check judges h, which it does not change. The same history always gets the
// same result. An error means that h is malformed, not that a promise broke.
func Check(h *model.History, opts Options) (*Result, error) {
	f, err := gather(h, opts)
	if err != nil {
		return nil, err
	}
	result := &Result{Verdict: OK, Txns: f.countTxns()}
	// Causes stand before their symptoms, and that order ranks the violations.
	for _, each := range []struct {
		name string
		run  func(*check)
	}{
		{"durability", checkDurability},
		{"agreement", checkAgreement},
		{"isolation", checkIsolation},
		{"atomicity", checkAtomicity},
		{"group-offsets", checkGroupOffsets},
		{"idempotence", checkIdempotence},
		{"order", checkOrder},
		{"compaction", checkCompaction},
		{"fencing", checkFencing},
		{"output", checkOutput},
		{"join", checkJoin},
		{"exactly-once", checkExactlyOnce},
		{"log", checkLog},
		{"acl", checkACL},
		{"progress", checkProgress},
	} {
		c := &check{facts: f, result: result, found: map[Kind][]dated{}, CheckResult: CheckResult{Name: each.name, Verdict: OK}}
		each.run(c)
		c.finish()
	}
	// Whatever vanished explains all that follows, whichever check saw it.
	slices.SortStableFunc(result.Violations, func(a, b Violation) int { return cmp.Compare(a.tier(), b.tier()) })
	return result, nil
}

func (v Violation) tier() int {
	if v.Kind == Lost && v.Check != "output" {
		return 0
	}
	return 1
}

// A check collects the findings of one check.
type check struct {
	*facts
	CheckResult
	result *Result
	found  map[Kind][]dated
}

// A dated violation has the time by which it had happened.
type dated struct {
	Violation
	at time.Duration
	// final is true if its evidence includes the final look.
	final bool
}

// Of one check and kind, so many violations are described, and the earliest of
// those are kept.
const (
	maxDescribed = 50
	maxKept      = 3
)

// report records a violation. build runs only if it may be kept.
func (c *check) report(kind Kind, promise string, build func() finding) {
	c.Verdict, c.Reason = Violated, ""
	if len(c.found[kind]) == maxDescribed {
		return
	}
	f, at, final := build(), time.Duration(0), false
	for _, cited := range f.cited {
		final = final || cited.op.Final
		if !cited.op.Final && kind != Stuck {
			at = max(at, cited.op.Call)
		}
	}
	c.found[kind] = append(c.found[kind], dated{c.violation(kind, promise, f), at, final})
}

func (c *check) undecided(format string, args ...any) {
	if c.Verdict == OK {
		c.Verdict, c.Reason = Undecided, fmt.Sprintf(format, args...)
	}
}

// kindsByRank orders the violations of one check.
var kindsByRank = []Kind{
	Duplicate, Lost, AbortedRead, TornTransaction, PrecommittedRead, InconsistentOffsets, Phantom,
	Skipped, StaleOffsets, Reordered, Revived, WrongState, WrongOutput, NotLinearizable, Stuck,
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

func (c *check) finish() {
	if c.Ops == 0 && c.Verdict == OK {
		return
	}
	r := c.result
	r.Checks = append(r.Checks, c.CheckResult)
	for _, kind := range kindsByRank {
		found := withoutEchoes(c.found[kind])
		slices.SortStableFunc(found, func(a, b dated) int { return cmp.Compare(a.at, b.at) })
		for _, v := range found[:min(len(found), maxKept)] {
			r.Violations = append(r.Violations, v.Violation)
		}
	}
	if c.Verdict == Violated || r.Verdict == OK {
		r.Verdict = c.Verdict
	}
}

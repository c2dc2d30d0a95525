package faults

import (
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// Trial is what came of running a script for a [Shrinker].
type Trial struct {
	// Fails is true if the run failed in the way that the original did.
	Fails bool
	// Unfired has the indexes of the faults that never fired.
	Unfired []int
	// Cost is charged to the budget.
	Cost uint64
}

// Knob is a setting that a [Shrinker] may change.
type Knob struct {
	Name, Simplest string
	// Gradual is true of a number that gets simpler as it falls to Simplest.
	Gradual bool
}

// Shrinker makes a failing script small. It reads no clock, so the same script
// always shrinks to the same result.
type Shrinker struct {
	// Try runs a script, which it must not change. An error ends the search.
	Try func(*Script) (Trial, error)
	// Size names the setting that counts the work, and Span the one that spreads
	// it over time. They fall together, and the faults move up with them.
	Size, Span string
	Knobs      []Knob
	// Budget bounds the sum of the trials' costs.
	Budget uint64
}

// ErrPasses is the error for a script that has no failure to keep.
var ErrPasses = errors.New("the script does not fail")

// Shrink is [Language.Shrink] in the built-in language.
func (s Shrinker) Shrink(script *Script) (*Script, error) { return Builtin().Shrink(s, script) }

// Shrink returns the smallest failing script that it finds. If Try gives an
// error, it returns that with the best script so far.
func (l *Language) Shrink(s Shrinker, script *Script) (*Script, error) {
	r := &reduction{Shrinker: s, language: l, tried: map[uint64]bool{}, rand: rand.New(rand.NewPCG(script.Seed, 0))}
	r.best = script.Clone()
	r.best.Recorded = Recording{}
	// The faults that are left will be those that the failure needs.
	for i := range r.best.Faults {
		r.best.Faults[i].Optional = false
	}
	trial := r.try(r.best)
	if r.err == nil && !trial.Fails {
		return nil, ErrPasses
	}
	r.accept(withoutFaults(r.best, trial.Unfired))
	r.removeFaults(1)
	r.reduceWork(1)
	r.startSmall()

	// Any change shifts the timing of the run, so a smaller script often needs
	// luck to fail. Small runs are cheap: later rounds buy it with more attempts.
	const mostForDetails = 3
	for _, attempts := range []int{1, 3, 12, 48, 150} {
		for progress := true; progress && r.canGoOn(); {
			progress = r.removeFaults(attempts)
			progress = r.reduceWork(attempts) || progress
			if progress || attempts <= mostForDetails {
				details := min(attempts, mostForDetails)
				progress = r.turnKnobs(details) || progress
				progress = r.simplifyFaults() || progress
			}
		}
	}
	return r.best, r.err
}

// reduction is a Shrinker at work.
type reduction struct {
	Shrinker
	language *Language
	best     *Script
	tried    map[uint64]bool
	rand     *rand.Rand
	spent    uint64
	err      error
}

func (r *reduction) canGoOn() bool { return r.err == nil && r.spent < r.Budget }

func (r *reduction) try(script *Script) (trial Trial) {
	r.tried[xxhash.Sum64String(script.String())] = true
	if trial, r.err = r.Try(script); r.err != nil {
		return Trial{}
	}
	r.spent += max(trial.Cost, 1)
	return trial
}

// accept makes a candidate the best if it fails. Faults that never fire must be
// ones it can do without, as a regression test may have none.
func (r *reduction) accept(candidate *Script) bool {
	invalid := func(f Fault) bool { return r.language.Validate(f) != nil }
	if !r.canGoOn() || r.tried[xxhash.Sum64String(candidate.String())] || slices.ContainsFunc(candidate.Faults, invalid) {
		return false
	}
	trial := r.try(candidate)
	switch {
	case !trial.Fails:
		return false
	case len(trial.Unfired) > 0:
		return r.accept(withoutFaults(candidate, trial.Unfired))
	}
	r.best = candidate
	return true
}

// acceptWithLuck tries a candidate as it is, and then with other randomness.
func (r *reduction) acceptWithLuck(candidate *Script, attempts int) bool {
	if r.accept(candidate) {
		return true
	}
	for i := 1; i < attempts && r.canGoOn(); i++ {
		if r.accept(r.shaken(candidate)) {
			return true
		}
	}
	return false
}

// shaken returns a copy with another seed, in which some faults last a little
// longer or shorter.
func (r *reduction) shaken(script *Script) *Script {
	const seeds = 10_000
	c := script.Clone()
	c.Seed = r.rand.Uint64N(seeds)
	for i := range c.Faults {
		if f := &c.Faults[i]; f.For > 0 && r.rand.IntN(3) == 0 {
			f.For = rounded(scaled(f.For, 40+r.rand.IntN(90), 100), 2)
		}
	}
	return c
}

func withoutFaults(script *Script, indexes []int) *Script {
	c := script.Clone()
	c.Faults = nil
	for i, f := range script.Faults {
		if !slices.Contains(indexes, i) {
			c.Faults = append(c.Faults, f)
		}
	}
	return c
}

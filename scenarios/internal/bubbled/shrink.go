package bubbled

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
)

const (
	// defaultShrinkRuns is how many runs may go into shrinking a script.
	defaultShrinkRuns = 250
	// polishRuns of them go into settings and amounts, once few faults are left.
	polishRuns = 40
	fewFaults  = 3
)

// shrinking looks for the smallest run that fails as best does.
type shrinking struct {
	*Test
	t    *testing.T
	best *scenarios.Result
	// left counts the runs that may still be spent, and starved says that one was wanted beyond those.
	left    int
	starved bool
	err     error
}

// shrink returns the smallest run that fails as the original did. An error says why it may have needless faults.
func (s *Test) shrink(t *testing.T, original *scenarios.Result) (*scenarios.Result, error) {
	budget := uint64(defaultShrinkRuns)
	if text := os.Getenv("ONCESIM_SHRINK"); text != "" {
		var err error
		if budget, err = strconv.ParseUint(text, 10, 31); err != nil {
			return original, fmt.Errorf("ONCESIM_SHRINK is %q, expected a number of runs", text)
		}
	}
	if budget == 0 || original.Verdict != checker.Violated || os.Getenv("ONCESIM_SCRIPT") != "" {
		return original, nil
	}
	k := &shrinking{Test: s, t: t, best: original, left: int(budget)}
	k.isolateFaults()
	k.removeFaults()
	if !k.starved {
		before := k.best
		k.polish(min(k.left/2, polishRuns*max(1, len(before.Script.Faults)-fewFaults+1)))
		if k.best != before {
			k.removeFaults() // a simpler run may need fewer
		}
	}
	if k.err == nil && k.starved {
		k.err = fmt.Errorf("its %d runs are spent, so some faults may not matter; ONCESIM_SHRINK=%d goes further",
			budget, 4*budget)
	}
	return k.best, k.err
}

// attempt returns nil unless the script fails in the same way.
func (k *shrinking) attempt(script *faults.Script) *scenarios.Result {
	if k.left == 0 || k.err != nil {
		k.starved = true
		return nil
	}
	k.left--
	r, err := k.Simulate(k.t, scenarios.Options{}, script)
	if k.hung {
		k.err = err
	}
	// Another error is such as Steer waiting for more work than is left.
	if err != nil || r.Signature != k.best.Signature {
		return nil
	}
	return r
}

// keepOnly tries the best script with other faults. Any change shifts the timing of a run,
// so a fault that seems to matter may only bring luck, which further tries seek from other seeds.
func (k *shrinking) keepOnly(list []faults.Fault, tries int) bool {
	script := k.best.Script.Clone()
	script.Faults, script.Recorded = list, faults.Recording{}
	for range tries {
		if r := k.attempt(script); r != nil {
			k.best = r
			return true
		}
		script.Seed++
	}
	return false
}

// fired returns the faults of the best script that struck.
func (k *shrinking) fired() (list []faults.Fault) {
	for _, o := range k.best.Outcomes[:len(k.best.Script.Faults)] {
		if o.Fired {
			o.Fault.Optional = false
			list = append(list, o.Fault)
		}
	}
	return list
}

func aimsAtApplication(f faults.Fault) bool {
	return f.Target.Role == faults.Client || f.Trigger.OnCall()
}

// isolateFaults tries the likeliest answers first: no fault, and those on the application, together and alone.
func (k *shrinking) isolateFaults() {
	fired := k.fired()
	if len(k.best.Script.Faults) == 0 || k.keepOnly(nil, 1) {
		return
	}
	own := slices.DeleteFunc(slices.Clone(fired), func(f faults.Fault) bool { return !aimsAtApplication(f) })
	if len(own) == 0 || !k.keepOnly(own, 1) {
		k.keepOnly(fired, 1)
	}
	for _, f := range own {
		if len(k.best.Script.Faults) > 1 {
			k.keepOnly([]faults.Fault{f}, 1)
		}
	}
	if k.Script == "" { // a person's own script keeps its faults
		k.tryOtherMoments()
	}
}

// tryOtherMoments is for a run whose many faults may only bring an instance down at a bad moment.
// It aims one crash at each step of the work in turn.
func (k *shrinking) tryOtherMoments() {
	const lastCount = 8
	crash := faults.Fault{Kind: faults.Kill, Target: faults.Target{Role: faults.Client}, For: time.Second}
	for count := uint64(1); count <= lastCount; count++ {
		for _, crash.Trigger = range k.Steps {
			crash.Trigger.Count = count
			if len(k.best.Script.Faults) > fewFaults {
				k.keepOnly([]faults.Fault{crash}, 1)
			}
		}
	}
}

// removeFaults drops halves, then quarters, and so on, until no single fault can go.
func (k *shrinking) removeFaults() {
	for chunk := max(1, len(k.best.Script.Faults)/2); !k.starved; chunk = max(1, chunk/2) {
		if k.removeChunks(chunk, 1) || chunk > 1 {
			continue
		}
		const luckyTries = 3
		if len(k.best.Script.Faults) < 2 || !k.removeChunks(1, luckyTries) {
			return
		}
	}
}

func (k *shrinking) removeChunks(chunk, tries int) (progress bool) {
	for end := len(k.best.Script.Faults); end > 0; end = min(end-chunk, len(k.best.Script.Faults)) {
		rest := slices.Delete(slices.Clone(k.best.Script.Faults), max(0, end-chunk), end)
		progress = k.keepOnly(rest, tries) || progress
	}
	return progress
}

// polish has the general shrinker make the work, the settings and the faults' amounts smaller.
func (k *shrinking) polish(runs int) {
	shrinker, err := k.Suite.Shrinker(k.best.Script)
	if err != nil || runs < 2 {
		k.err = err
		return
	}
	if k.KeepsSize {
		shrinker.Size = ""
	}
	failures := map[string]*scenarios.Result{}
	shrinker.Knobs, shrinker.Budget = slices.DeleteFunc(shrinker.Knobs, k.isFixed), uint64(runs)
	shrinker.Try = func(candidate *faults.Script) (trial faults.Trial, err error) {
		r := k.best
		// The first candidate is the best so far, which need not fail twice under plain go test.
		if len(failures) > 0 {
			r = k.attempt(candidate)
		}
		if r == nil {
			return trial, k.err
		}
		for i, o := range r.Outcomes[:len(candidate.Faults)] {
			if !o.Fired {
				trial.Unfired = append(trial.Unfired, i)
			}
		}
		failures[candidate.String()], trial.Fails = r, true
		return trial, nil
	}
	if small, _ := shrinker.Shrink(k.best.Script); small != nil && failures[small.String()] != nil {
		k.best = failures[small.String()]
	}
}

// isFixed is true of a setting that the test gave, since the application may depend on it.
func (s *Test) isFixed(k faults.Knob) bool {
	return slices.ContainsFunc(s.settings, func(given faults.Setting) bool { return given.Name == k.Name })
}

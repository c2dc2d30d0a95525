package apptest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/internal/gotest"
	"github.com/oncesim/oncesim/scenarios/internal/seeded"
)

// defaultShrinkRuns is how many runs go into shrinking a script.
const defaultShrinkRuns = 150

// investigate shrinks a failed run and saves it. It returns the evidence, and
// how to see it again.
func (s *suite) investigate(t *testing.T, original *scenarios.Result) string {
	r, err := s.shrink(t, original)
	var text strings.Builder
	if err != nil {
		fmt.Fprintf(&text, "shrinking stopped early: %v\n", err)
	}
	suffix := strconv.FormatUint(original.Seed, 10)
	if os.Getenv("ONCESIM_SCRIPT") != "" {
		suffix = "replay" // which leaves the given script as it is
	}
	dir, err := filepath.Abs(filepath.Join(outputRoot(), folderName(s.t.Name())+"-"+suffix))
	if err != nil {
		return original.Explain() + "not saved: " + err.Error()
	}
	replay := fmt.Sprintf("ONCESIM_SCRIPT=%s oncesim test -run %s %s",
		scenarios.ShellWord(filepath.Join(dir, scenarios.ScriptFile)), scenarios.ShellWord(gotest.RunPattern(s.t.Name())), scenarios.ShellWord(startDir))
	r = s.withTimeline(t, r)
	r.Replay = replay
	if !seeded.Runtime {
		r.Script.Recorded = faults.Recording{}
	}

	text.WriteString(r.Explain())
	fmt.Fprintf(&text, "  faults: %d, of the %d that the run had\n", len(r.Script.Faults), len(original.Script.Faults))
	for _, f := range r.Script.Faults {
		fmt.Fprintf(&text, "    %s\n", f)
	}
	if err := r.Save(dir); err != nil {
		return text.String() + "  not saved: " + err.Error()
	}
	fmt.Fprintf(&text, "  report: %s\n  replay: %s", filepath.Join(dir, scenarios.ReportFile), replay)
	if !seeded.Runtime {
		fmt.Fprintf(&text, "\n  note: %s", looseReplay)
	}
	return text.String()
}

// shrink returns the smallest run that fails as the original did, even with an error.
func (s *suite) shrink(t *testing.T, original *scenarios.Result) (*scenarios.Result, error) {
	budget := uint64(defaultShrinkRuns)
	if text := os.Getenv("ONCESIM_SHRINK"); text != "" {
		var err error
		if budget, err = strconv.ParseUint(text, 10, 64); err != nil {
			return original, fmt.Errorf("ONCESIM_SHRINK is %q, expected a number of runs", text)
		}
	}
	if budget == 0 || original.Verdict != checker.Violated || os.Getenv("ONCESIM_SCRIPT") != "" {
		return original, nil
	}
	failures := map[string]*scenarios.Result{}
	shrinker, err := s.runner.Shrinker(original.Script)
	if err != nil {
		return original, err
	}
	shrinker.Knobs, shrinker.Budget = slices.DeleteFunc(shrinker.Knobs, s.isFixed), budget
	shrinker.Try = func(candidate *faults.Script) (faults.Trial, error) {
		r := original
		// The first candidate is the original, which need not fail twice under plain go test.
		if len(failures) > 0 {
			var err error
			if r, err = s.simulate(t, scenarios.Options{}, candidate); s.hung {
				return faults.Trial{}, err
			} else if err != nil {
				// Such as Steer waiting for more work than is left.
				return faults.Trial{}, nil
			}
		}
		trial := faults.Trial{Fails: r.Signature == original.Signature}
		for i, o := range r.Outcomes[:len(candidate.Faults)] {
			if !o.Fired {
				trial.Unfired = append(trial.Unfired, i)
			}
		}
		if trial.Fails {
			failures[candidate.String()] = r
		}
		return trial, nil
	}
	small, err := shrinker.Shrink(original.Script)
	if small == nil || failures[small.String()] == nil {
		return original, err
	}
	return failures[small.String()], err
}

// isFixed is true of a setting that the test gave, since the application may depend on it.
func (s *suite) isFixed(k faults.Knob) bool {
	return slices.ContainsFunc(s.settings, func(given faults.Setting) bool { return given.Name == k.Name })
}

// withTimeline repeats a run while tracing it. Under plain go test that may take
// some tries, and failing those the report shows the faults alone.
func (s *suite) withTimeline(t *testing.T, r *scenarios.Result) *scenarios.Result {
	const tries = 10
	for range tries {
		again, err := s.simulate(t, scenarios.Options{Timeline: true}, r.Script)
		if err != nil {
			break
		}
		if again.Verdict == r.Verdict && again.Signature == r.Signature {
			return again
		}
	}
	return r
}

func outputRoot() string {
	if root := os.Getenv("ONCESIM_OUT"); root != "" {
		return root
	}
	return "oncesim-out"
}

func isPlain(r rune) bool {
	return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '-' || r == '_'
}

func folderName(test string) string {
	return strings.Map(func(r rune) rune {
		if isPlain(r) {
			return r
		}
		return '_'
	}, test)
}

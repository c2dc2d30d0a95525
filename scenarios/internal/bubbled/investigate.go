package bubbled

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/internal/seeded"
)

// investigate shrinks a failed run and saves it. It returns the evidence, and
// how to see it again.
func (s *Test) investigate(t *testing.T, original *scenarios.Result) string {
	r, unfinished := s.shrink(t, original)
	var text strings.Builder
	suffix := strconv.FormatUint(original.Seed, 10)
	if len(s.Scenarios) != 1 {
		suffix = original.Scenario + "-" + suffix
	}
	if os.Getenv("ONCESIM_SCRIPT") != "" {
		suffix = "replay" // which leaves the given script as it is
	}
	dir, err := filepath.Abs(filepath.Join(outputRoot(), FolderName(s.t.Name())+"-"+suffix))
	if err != nil {
		return original.Explain() + "not saved: " + err.Error()
	}
	replay := s.replayCommand(filepath.Join(dir, scenarios.ScriptFile))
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
	if unfinished != nil {
		fmt.Fprintf(&text, "  shrinking stopped early: %v\n", unfinished)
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

// withTimeline repeats a run while tracing it. Under plain go test that may take
// some tries, and failing those the report shows the faults alone.
func (s *Test) withTimeline(t *testing.T, r *scenarios.Result) *scenarios.Result {
	const tries = 10
	for range tries {
		again, err := s.Simulate(t, scenarios.Options{Timeline: true}, r.Script)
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

// FolderName is a test's name, made safe for a folder.
func FolderName(test string) string {
	return strings.Map(func(r rune) rune {
		if isPlain(r) {
			return r
		}
		return '_'
	}, test)
}

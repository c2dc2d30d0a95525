// Package simtest runs scenarios and scripts as Go tests, in this module or any
// other. Each seed is a subtest that logs its digest as digest=HEX.
//
//	func TestPipeline(t *testing.T) {
//		simtest.Seeds(t, "pipeline", "1..20", "nodes=3")
//	}
//
//	func TestRegressions(t *testing.T) {
//		simtest.Files(t, "testdata/*.sim")
//	}
//
// ONCESIM_SEED=7 or ONCESIM_SEEDS=1..500 replaces the seeds of [Seeds]. A run
// that fails is saved under ONCESIM_OUT if that is set, and otherwise in the
// test's artifact folder, which "go test -artifacts" keeps. [Suite] does the
// same for your own scenarios. The package may import scenarios and faults.
package simtest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/internal/gotest"
)

// Suite runs the scripts of your own suite: simtest.Suite(mine).Seeds(t, "bank", "1..20").
type Suite scenarios.Suite

// Seeds is [Suite.Seeds] in the built-in suite.
func Seeds(t *testing.T, scenario, seeds string, set ...string) {
	t.Helper()
	Suite{}.Seeds(t, scenario, seeds, set...)
}

// Script is [Suite.Script] in the built-in suite.
func Script(t testing.TB, text string) *scenarios.Result {
	t.Helper()
	return Suite{}.Script(t, text)
}

// Files is [Suite.Files] in the built-in suite.
func Files(t *testing.T, pattern string) {
	t.Helper()
	Suite{}.Files(t, pattern)
}

// Seeds runs a scenario for a range of seeds such as "1..20", with generated
// faults, as parallel subtests that demand the verdict ok. Each of set is
// KEY=VALUE.
func (s Suite) Seeds(t *testing.T, scenario, seeds string, set ...string) {
	t.Helper()
	chosen, err := gotest.Seeds("seeds", seeds)
	if err != nil {
		t.Fatal(err)
	}
	given, err := scenarios.ParseSettings(set...)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := scenarios.Suite(s).Generate(scenario, chosen.First, given...); err != nil {
		t.Fatal(err)
	}
	pattern := scenarios.ShellWord(gotest.RunPattern(t.Name()))
	for seed := range chosen.All() {
		t.Run(fmt.Sprintf("seed=%d", seed), func(t *testing.T) {
			t.Parallel()
			script, err := scenarios.Suite(s).Generate(scenario, seed, given...)
			if err != nil {
				t.Fatal(err)
			}
			if result := s.run(t, script); !result.AsExpected() {
				t.Errorf("%s%s  replay: ONCESIM_SEED=%d go test -run %s", result.Explain(), save(t, result), seed, pattern)
			}
		})
	}
}

// Script runs the text of a script. The test fails if a fault never fires, or
// if the outcome is not what the script's "expect" line says, by default ok.
func (s Suite) Script(t testing.TB, text string) *scenarios.Result {
	t.Helper()
	script, err := scenarios.Suite(s).Parse("script", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return s.regression(t, script)
}

// Files runs each script file that matches a [filepath.Glob] pattern as a
// parallel subtest, on the terms of [Suite.Script]. At least one must match.
func (s Suite) Files(t *testing.T, pattern string) {
	t.Helper()
	for _, path := range gotest.Scripts(t, pattern) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			script, err := scenarios.Suite(s).ParseFile(path)
			if err != nil {
				t.Fatal(err)
			}
			s.regression(t, script)
			if t.Failed() {
				t.Log("replay:", scenarios.Suite(s).ReplayCommand(path))
			}
		})
	}
}

func (s Suite) regression(t testing.TB, script *faults.Script) *scenarios.Result {
	t.Helper()
	result := s.run(t, script)
	if unmet := result.Unmet(); len(unmet) > 0 {
		t.Errorf("%s\n%s%s", strings.Join(unmet, "\n"), result.Explain(), save(t, result))
	}
	return result
}

func (s Suite) run(t testing.TB, script *faults.Script) *scenarios.Result {
	t.Helper()
	result, err := scenarios.Suite(s).Run(script, scenarios.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Log(result)
	if result.Stale != "" {
		t.Log(result.Stale)
	}
	return result
}

// save returns a line that says where the run went.
func save(t testing.TB, result *scenarios.Result) string {
	root, note := os.Getenv("ONCESIM_OUT"), ""
	if root == "" {
		root, note = t.ArtifactDir(), " (kept only with -artifacts; or set ONCESIM_OUT)"
	}
	if err := result.Save(filepath.Join(root, fmt.Sprintf("%s-%d-%s", result.Scenario, result.Seed, result.Digest[:8]))); err != nil {
		return fmt.Sprintf("  not saved: %v\n", err)
	}
	return fmt.Sprintf("  saved: %s%s\n", result.Dir, note)
}

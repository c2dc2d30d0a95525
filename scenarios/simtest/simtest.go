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
// test's artifact folder, which "go test -artifacts" keeps. The package may
// import scenarios and faults.
package simtest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/internal/settings"
	"github.com/oncesim/oncesim/scenarios/internal/testseeds"
)

// Seeds runs a scenario for a range of seeds such as "1..20", with generated
// faults, as parallel subtests that demand the verdict ok. Each of set is
// KEY=VALUE.
func Seeds(t *testing.T, scenario, seeds string, set ...string) {
	t.Helper()
	chosen, err := testseeds.Choose("seeds", seeds)
	if err != nil {
		t.Fatal(err)
	}
	given, err := settings.Parse(set)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := scenarios.Generate(scenario, chosen.First, given...); err != nil {
		t.Fatal(err)
	}
	pattern := runPattern(t.Name())
	for seed := range chosen.All() {
		t.Run(fmt.Sprintf("seed=%d", seed), func(t *testing.T) {
			t.Parallel()
			script, err := scenarios.Generate(scenario, seed, given...)
			if err != nil {
				t.Fatal(err)
			}
			if result := run(t, script); !result.AsExpected() {
				t.Errorf("%s%s  replay: ONCESIM_SEED=%d go test -run '%s'", result.Explain(), save(t, result), seed, pattern)
			}
		})
	}
}

// Script runs the text of a script. The test fails if a fault never fires, or
// if the outcome is not what the script's "expect" line says, by default ok.
func Script(t testing.TB, text string) *scenarios.Result {
	t.Helper()
	script, err := faults.Parse("script", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return regression(t, script)
}

// Files runs each script file that matches a [filepath.Glob] pattern as a
// parallel subtest, on the terms of [Script]. At least one must match.
func Files(t *testing.T, pattern string) {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if err != nil {
		t.Fatalf("%s: %v", pattern, err)
	}
	if len(paths) == 0 {
		t.Fatalf("no script matches %s", pattern)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			script, err := faults.ParseFile(path)
			if err != nil {
				t.Fatal(err)
			}
			if regression(t, script); t.Failed() {
				t.Log("replay:", scenarios.ReplayCommand(path))
			}
		})
	}
}

func regression(t testing.TB, script *faults.Script) *scenarios.Result {
	t.Helper()
	result := run(t, script)
	if unmet := result.Unmet(); len(unmet) > 0 {
		t.Errorf("%s\n%s%s", strings.Join(unmet, "\n"), result.Explain(), save(t, result))
	}
	return result
}

func run(t testing.TB, script *faults.Script) *scenarios.Result {
	t.Helper()
	result, err := scenarios.Run(script, scenarios.Options{})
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

// runPattern is the -run argument that selects a test, ready for single quotes.
func runPattern(name string) string {
	levels := strings.Split(name, "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	return strings.ReplaceAll(strings.Join(levels, "/"), "'", `'\''`)
}

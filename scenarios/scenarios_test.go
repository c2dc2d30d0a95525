package scenarios_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/cluster"
	"github.com/oncesim/oncesim/scenarios/simtest"
)

func TestScenarios(t *testing.T) {
	for _, scenario := range scenarios.List().Scenarios {
		t.Run(scenario.Name, func(t *testing.T) {
			t.Parallel()
			simtest.Seeds(t, scenario.Name, "1..6")
		})
	}
}

func TestScripts(t *testing.T) {
	simtest.Files(t, "testdata/*.sim")
}

func generate(t testing.TB, scenario string, seed uint64, settings ...string) *faults.Script {
	t.Helper()
	var given []faults.Setting
	for _, text := range settings {
		name, value, _ := strings.Cut(text, "=")
		given = append(given, faults.Setting{Name: name, Value: value})
	}
	script, err := scenarios.Generate(scenario, seed, given...)
	if err != nil {
		t.Fatal(err)
	}
	return script
}

func run(t testing.TB, script *faults.Script) *scenarios.Result {
	t.Helper()
	result, err := scenarios.Run(script, scenarios.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestUnsafeSettingsAreCaught(t *testing.T) {
	for _, test := range []struct {
		settings string
		within   uint64
		kinds    []checker.Kind
		// check, if set, must reject the run by itself.
		check string
		// cure, if set, replaces a setting so that the same faults do no harm.
		cure *faults.Setting
	}{
		{"guarantee=at-least-once", 200, []checker.Kind{checker.Duplicate}, "exactly-once", nil},
		{"isolation=read_uncommitted", 200, []checker.Kind{checker.AbortedRead}, "", nil},
		{"fsync=off", 200, []checker.Kind{checker.Lost}, "", &faults.Setting{Name: "fsync", Value: "on"}},
		{"txn-version=1 late-requests=on", 500, []checker.Kind{checker.AbortedRead, checker.Lost, checker.TornTransaction}, "",
			&faults.Setting{Name: "txn-version", Value: "2"}},
	} {
		t.Run(test.settings, func(t *testing.T) {
			t.Parallel()
			for seed := range (scenarios.Seeds{First: 1, Last: test.within}).All() {
				script := generate(t, "pipeline", seed, strings.Fields(test.settings)...)
				result := run(t, script)
				if result.Verdict != checker.Violated || !slices.Contains(test.kinds, result.Violations[0].Kind) {
					continue
				}
				t.Log(result)
				rejects := func(c checker.CheckResult) bool { return c.Name == test.check && c.Verdict == checker.Violated }
				if test.check != "" && !slices.ContainsFunc(result.Checks, rejects) {
					t.Errorf("the %s check did not reject it: %+v", test.check, result.Checks)
				}
				if test.cure != nil {
					script.Set(test.cure.Name, test.cure.Value)
					if cured := run(t, script); cured.Verdict != checker.OK {
						t.Errorf("with %s=%s: %v\n%s", test.cure.Name, test.cure.Value, cured, cured.Explain())
					}
				}
				return
			}
			t.Errorf("no %v in %d seeds", test.kinds, test.within)
		})
	}
}

func TestFullLengthPipelineSeedsDoWorkAndKillLeaders(t *testing.T) {
	t.Parallel()
	const seeds = 20
	var busy, killed int
	for seed := range uint64(seeds) {
		result := run(t, generate(t, "pipeline", 100+seed, "length-percent=100"))
		if result.Txns.Committed >= 50 {
			busy++
		}
		if result.Probes[cluster.LeaderKilledMidTxn] > 0 {
			killed++
		}
	}
	if 2*busy < seeds || 2*killed < seeds {
		t.Errorf("of %d runs, %d committed 50 transactions and %d killed a leader in one; want half each", seeds, busy, killed)
	}
}

func TestTheLateEndTxnNeedsBothUnsafeSettings(t *testing.T) {
	for name, value := range map[string]string{"txn-version": "2", "late-requests": "off"} {
		script, err := faults.ParseFile("testdata/late-endtxn.sim")
		if err != nil {
			t.Fatal(err)
		}
		script.Set(name, value)
		if result := run(t, script); result.Verdict != checker.OK || len(result.Unfired) > 0 {
			t.Errorf("with %s=%s: %v\n%s", name, value, result, result.Explain())
		}
	}
}

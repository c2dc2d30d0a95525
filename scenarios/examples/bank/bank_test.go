package main

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/campaign"
	"github.com/oncesim/oncesim/scenarios/rapidsim"
	"github.com/oncesim/oncesim/scenarios/simtest"
)

func TestMain(m *testing.M) {
	campaign.Suite(suite).ServeIfWorker()
	// The same few scripts each time, unless the command line asks for others.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "20")
	os.Exit(m.Run())
}

func TestSeeds(t *testing.T) { simtest.Suite(suite).Seeds(t, "bank", "1..20") }

func TestTheBugNeedsOneVeto(t *testing.T) {
	simtest.Suite(suite).Script(t, `
		version 1
		set bug on
		on teller.debited 3: veto for 1ms
		expect violation unbalanced
	`)
}

func TestRapid(t *testing.T) {
	scripts := rapidsim.Suite(suite).Scripts("bank")
	rapid.Check(t, func(t *rapid.T) { rapidsim.Suite(suite).Hold(t, scripts.Draw(t, "script")) })
}

func TestShardsFindShrinkAndReportTheBug(t *testing.T) {
	bank, shards := campaign.Suite(suite), []string{t.TempDir(), t.TempDir()}
	for i, dir := range shards {
		if _, err := bank.Run(t.Context(), campaign.Options{
			Dir: dir, Shard: i, Shards: len(shards), Seeds: &scenarios.Seeds{First: 1, Last: 16},
			Settings: []faults.Setting{{Name: "bug", Value: "on"}},
		}); err != nil {
			t.Fatal(err)
		}
	}
	merged := t.TempDir()
	report, err := bank.Merge(merged, shards...)
	if err != nil || report.Verdict != checker.Violated {
		t.Fatalf("%v\n%v", err, report)
	}
	findings, _ := filepath.Glob(filepath.Join(merged, "findings", "*"))
	if len(findings) != 1 {
		t.Fatalf("expected one finding:\n%v", report)
	}
	script, err := suite.ParseFile(filepath.Join(findings[0], scenarios.ScriptFile))
	if err != nil || len(script.Faults) != 1 || script.Faults[0].Kind != veto.Kind {
		t.Errorf("expected one veto: %v\n%v", err, script)
	}
	page, _ := os.ReadFile(filepath.Join(findings[0], scenarios.ReportFile))
	for _, want := range []string{conservation.Text, "the debit", "go run . run "} {
		if !strings.Contains(string(page), want) {
			t.Errorf("the report lacks %q", want)
		}
	}
}

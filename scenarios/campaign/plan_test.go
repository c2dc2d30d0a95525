package campaign

import (
	"slices"
	"testing"
	"time"

	"github.com/oncesim/oncesim/scenarios"
)

func TestScenariosGetTheirTurnsUnlessSeedsAreGiven(t *testing.T) {
	options := Options{Dir: "unused", Scenarios: []string{"append", "pipeline"}, For: time.Second, FirstSeed: 1}
	firstRuns := func() (runs []runID) {
		p, err := options.plan(scenarios.Suite{})
		if err != nil {
			t.Fatal(err)
		}
		for n := range uint64(4) {
			run, _ := p.run(0, n)
			runs = append(runs, run)
		}
		return runs
	}
	run := func(scenario string, seed uint64) runID { return runID{Scenario: scenario, Seed: seed} }
	want := []runID{run("pipeline", 1), run("append", 2), run("append", 3), run("pipeline", 4)}
	if got := firstRuns(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	options.Seeds = &scenarios.Seeds{First: 1, Last: 2}
	want = []runID{run("pipeline", 1), run("append", 1), run("pipeline", 2), run("append", 2)}
	if got := firstRuns(); !slices.Equal(got, want) {
		t.Errorf("with seeds: got %v, want %v", got, want)
	}
}

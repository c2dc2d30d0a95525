package search

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/sim"
)

// observe runs a script, and returns what it offers to a corpus and its digest after each event.
func observe(t *testing.T, o *Observer, script *faults.Script, from uint64) (Run, *Observation, []uint64) {
	t.Helper()
	var watching *Watching
	var digests []uint64
	result, err := scenarios.Run(script, scenarios.Options{
		Listen: func(world *sim.World) []tap.Listener {
			watching = o.Watch(world, from, 4*time.Second)
			return []tap.Listener{watching.Listener()}
		},
		Watch: func(world *sim.World) { digests = append(digests, world.Digest()) },
	})
	if err != nil {
		t.Fatal(err)
	}
	run := Run{Scenario: script.Scenario, Script: script.String()}
	for _, outcome := range result.Outcomes {
		run.FiredAt = append(run.FiredAt, outcome.Event)
	}
	return run, watching.Observation(), digests
}

func TestBranchRepeatsItsParentUpToTheMoment(t *testing.T) {
	var observer Observer
	random := rand.New(rand.NewPCG(1, 1))
	for seed := range uint64(12) {
		script, err := scenarios.Generate("pipeline", seed, faults.Setting{Name: "transactions", Value: "12"}, faults.Setting{Name: "work-seconds", Value: "4"})
		if err != nil {
			t.Fatal(err)
		}
		run, seen, parent := observe(t, &observer, script, 0)
		for generation := uint64(1); generation <= 2 && len(seen.Moments) > 0; generation++ {
			entry := Entry{Run: run, Moment: seen.Moments[0]}
			if script, err = entry.Branch(scenarios.Suite{}, 100*generation+seed, nil, random); err != nil {
				t.Fatal(err)
			}
			var child []uint64
			run, seen, child = observe(t, &observer, script, entry.Event+1)
			if child[entry.Event-1] != parent[entry.Event-1] || child[len(child)-1] == parent[len(parent)-1] {
				t.Errorf("expected the parent's run up to event %d and no further, from:\n%s", entry.Event, script)
			}
			parent = child
		}
	}
}

func TestCorpusStaysBoundedAndPrefersTheRare(t *testing.T) {
	c := &Corpus{Seen: map[string]int{}}
	add := func(feature string) {
		c.Add(Run{Scenario: "pipeline"}, &Observation{Features: []string{feature}, Moments: []Moment{{Feature: feature}}})
	}
	for range 30 {
		add("usual")
	}
	add("rare")
	random, picks := rand.New(rand.NewPCG(1, 1)), map[string]int{}
	for range 20 {
		e, _ := c.Pick("pipeline", random)
		picks[e.Feature]++
	}
	// Four of the five entries are of the usual feature.
	if picks["rare"] <= picks["usual"] {
		t.Errorf("picked %v", picks)
	}
	if _, ok := c.Pick("fencing", random); ok {
		t.Error("picked an entry of another scenario")
	}
	for i := range 3 * mostEntries {
		add(strconv.Itoa(i))
	}
	if len(c.Entries) > mostEntries {
		t.Errorf("%d entries", len(c.Entries))
	}
}

package search

import (
	"encoding/json"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/sim"
)

func observe(t *testing.T, script *faults.Script) (*scenarios.Result, *Observation) {
	t.Helper()
	var o Observer
	result, err := scenarios.Run(script, scenarios.Options{
		Listen: func(world *sim.World) []tap.Listener { return []tap.Listener{o.Listener(world, time.Minute)} },
	})
	if err != nil {
		t.Fatal(err)
	}
	return result, o.Observation(result.Outcomes)
}

func TestAFollowUpGivesItsSignalAgainAndAgain(t *testing.T) {
	const signal = "txn.deciding waits while its node loses and wins a term"
	script, err := faults.Parse("", strings.NewReader(`version 1
		set transactions 60
		set work-seconds 15
		at 1s: reset node 1
		on txn.deciding 30: stall for 600ms
		on txn.deciding 30: move-leader this for 200ms
		at 16s: reset node 2`))
	if err != nil {
		t.Fatal(err)
	}
	result, seen := observe(t, script)
	if seen.Signals[signal].Hits != 1 {
		t.Fatalf("the signals are %v", seen.Signals)
	}
	miss := newNearMiss(result.Script, signal, seen)
	if len(miss.Strikes) != 2 || strings.Contains(miss.Script, "reset node") {
		t.Fatalf("the motif is\n%s", miss.Script)
	}
	followUp, err := miss.FollowUp(scenarios.Suite{}, 99, rand.New(rand.NewPCG(1, 1)))
	if err != nil {
		t.Fatal(err)
	}
	if _, seen = observe(t, followUp); seen.Signals[signal].Hits < 5 || followUp.Seed != 99 {
		t.Errorf("%d hits from\n%s", seen.Signals[signal].Hits, followUp)
	}
}

func TestRunsGoToRareSignalsThatYield(t *testing.T) {
	c := &Corpus{Signals: map[string]*Tally{}}
	add := func(followed string, signals ...string) {
		o := &Observation{Signals: map[string]Sighting{}}
		for _, signal := range signals {
			o.Signals[signal] = Sighting{Hits: 1}
		}
		c.Add(&faults.Script{Scenario: "pipeline"}, followed, usualEvents, o)
	}
	add("", "usual", "barren", "fertile")
	for i := range 20 {
		add("barren", "usual")
		add("fertile", "usual", "new "+strconv.Itoa(i))
	}
	random, picks := rand.New(rand.NewPCG(1, 1)), map[string]int{}
	for range 2000 {
		miss, _ := c.Pick("pipeline", random)
		picks[miss.Signal]++
	}
	if picks["fertile"] < 3*picks["barren"] || picks["fertile"] < 3*picks["usual"] {
		t.Errorf("picked %v", picks)
	}
	if _, ok := c.Pick("fencing", random); ok {
		t.Error("picked a near miss of another scenario")
	}
	for i := range 2 * mostMisses {
		add("", strconv.Itoa(i))
	}
	if len(c.Misses) > mostMisses {
		t.Errorf("%d near misses", len(c.Misses))
	}
}

func TestACorpusOfTheFirstReleaseKeepsItsRuns(t *testing.T) {
	var old Corpus
	if err := json.Unmarshal([]byte(`{"version":1,"build":"v/1","seen":{"a after b":3},
		"entries":[{"scenario":"acl","script":"one","fired_at":[7],"feature":"a after b","event":9,"branches":2}],
		"inherited":[{"scenario":"acl","script":"two","fired_at":null}]}`), &old); err != nil {
		t.Fatal(err)
	}
	c := &Corpus{Signals: map[string]*Tally{}}
	c.Pool(&old)
	for _, want := range []string{"one", "two", ""} {
		if got, _ := c.TakeInherited("acl"); got != want {
			t.Errorf("took %q, want %q", got, want)
		}
	}
}

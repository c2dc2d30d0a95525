package verify_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/cluster/remote"
	"github.com/oncesim/oncesim/scenarios/verify"
)

func TestSeedsStayWithinWhatTheClusterTakes(t *testing.T) {
	t.Parallel()
	bootstrap := []string{freeAddress()}
	for _, c := range []struct {
		options      verify.Options
		mostOnBroker int
	}{
		{verify.Options{Bootstrap: bootstrap}, 0},
		{verify.Options{Bootstrap: bootstrap, FaultCommand: "true"}, 3},
	} {
		kinds, most := map[faults.Kind]bool{}, 0
		for seed := range uint64(60) {
			scenario := []string{"pipeline", "append", "wordcount"}[seed%3]
			script, err := verify.Runner{}.Generate(scenario, seed, c.options)
			if err != nil {
				t.Fatal(err)
			}
			// Usage checks a script as a run does.
			if _, err := (verify.Runner{}).Usage(script, c.options); err != nil {
				t.Fatalf("%v\n%s", err, script)
			}
			if again, _ := (verify.Runner{}).Generate(scenario, seed, c.options); again.String() != script.String() {
				t.Fatalf("seed %d gave two scripts:\n%s\n%s", seed, script, again)
			}
			if len(script.Faults) == 0 {
				t.Errorf("seed %d has no fault", seed)
			}
			onBroker := 0
			for _, f := range script.Faults {
				kinds[f.Kind] = true
				if remote.StrikesBroker(f) {
					onBroker++
				}
				if remote.StrikesBroker(f) && (f.Kind == faults.Roll || f.Target.Role == faults.All) {
					t.Errorf("seed %d takes the whole cluster down: %v", seed, f)
				}
			}
			most = max(most, onBroker)
		}
		if most != c.mostOnBroker {
			t.Errorf("a seed struck brokers %d times, want %d at the most", most, c.mostOnBroker)
		}
		for _, kind := range []faults.Kind{faults.Hold, faults.Drop, faults.Reset, faults.Kill} {
			if !kinds[kind] {
				t.Errorf("no seed has %s", kind)
			}
		}
	}
}

func TestSeedWithoutFaultsIsRefusedUnlessAskedFor(t *testing.T) {
	t.Parallel()
	generate := func(kinds string) error {
		options := verify.Options{Bootstrap: []string{freeAddress()}, FaultCommand: "true"}
		_, err := verify.Runner{}.Generate("pipeline", 1, options, faults.Setting{Name: "fault-kinds", Value: kinds})
		return err
	}
	wantError(t, generate("roll"), "no fault that this cluster can take")
	if err := generate("none"); err != nil {
		t.Error(err)
	}
}

func TestRunThatNoFaultStruckIsUndecided(t *testing.T) {
	t.Parallel()
	bootstrap, _ := startNode(t, prompt)
	script := quick(t, "on request EndTxn 100000: hold for 1s (optional)")
	result, err := verify.Run(t.Context(), script, verify.Options{Bootstrap: bootstrap})
	if err != nil {
		t.Fatal(err)
	}
	if result.Verdict != checker.Undecided || !strings.Contains(result.Explain(), "none of its faults fired") {
		t.Errorf("got %v\n%s", result, result.Explain())
	}
}

func TestSeedLeavesNoLitter(t *testing.T) {
	t.Parallel()
	bootstrap, _ := startNode(t, prompt)
	options := verify.Options{Bootstrap: bootstrap}
	given := slices.Concat(unhurried(t, "set session-timeout-ms 1000", "set recreate-topics on").Settings,
		[]faults.Setting{{Name: "fault-kinds", Value: "reset,fail"}, {Name: "fault-count", Value: "10"}})
	script, err := verify.Runner{}.Generate("rebalance", 1, options, given...)
	if err != nil {
		t.Fatal(err)
	}
	result, err := verify.Run(t.Context(), script, options)
	if err != nil || result.Verdict != checker.OK || len(result.Faults) == 0 {
		t.Fatalf("got %v, %v", result, err)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(bootstrap...))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	if groups, err := admin.ListGroups(t.Context()); err != nil || len(groups) > 0 {
		t.Errorf("the groups %v are left (%v)", groups.Groups(), err)
	}
	if topics, err := admin.ListTopics(t.Context()); err != nil || len(topics) > 0 {
		t.Errorf("the topics %v are left (%v)", topics.Names(), err)
	}
}

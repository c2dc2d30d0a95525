package cluster_test

import (
	"testing"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/cluster"
	"github.com/oncesim/oncesim/sim"
)

// runWithoutFaults has a short workload, so that all trouble comes from what follows it.
func runWithoutFaults(t *testing.T, seed uint64, drill, exam string, options scenarios.Options) *scenarios.Result {
	t.Helper()
	script, err := scenarios.Generate("append", seed,
		faults.Setting{Name: "fault-kinds", Value: "none"}, faults.Setting{Name: "nodes", Value: "3"},
		faults.Setting{Name: "transactions", Value: "4"}, faults.Setting{Name: "work-seconds", Value: "2"},
		faults.Setting{Name: "drill", Value: drill}, faults.Setting{Name: "exam", Value: exam})
	if err != nil {
		t.Fatal(err)
	}
	result, err := scenarios.Run(script, options)
	if err != nil || result.Verdict != checker.OK {
		t.Fatalf("%v, %v", result, err)
	}
	return result
}

func TestEachDrillReachesTheStateThatItIsFor(t *testing.T) {
	for drill, probe := range map[string]string{
		"down": "controller.successor-chosen", "lossy": "raft.elected", "damage": "disk.replica-repaired",
		"lost-entries": "recovery.entries-lost", "lost-tail": "raft.rebuilt-member-promoted",
		"full": "disk.short-of-space",
	} {
		more := 0
		for seed := uint64(1); seed <= 3; seed++ {
			with := runWithoutFaults(t, seed, drill, "off", scenarios.Options{})
			if with.Probes["driver.drill-passed"] != 1 {
				t.Errorf("seed %d did not hold the drill %s", seed, drill)
			}
			more += with.Probes[probe] - runWithoutFaults(t, seed, "none", "off", scenarios.Options{}).Probes[probe]
		}
		if more <= 0 {
			t.Errorf("the drill %s never reached %s", drill, probe)
		}
	}
}

// A subject gets several attempts, which would hide a question that is wrong most of the time.
func TestAClusterWithoutFaultsPassesEachSubjectAtOnce(t *testing.T) {
	for seed := uint64(1); seed <= 8; seed++ {
		retried := func(e sim.TraceEvent) {
			if e.Event == "exam-retry" {
				t.Errorf("seed %d: %v", seed, e.Attrs)
			}
		}
		listen := func(*sim.World) []cluster.Listener { return []cluster.Listener{{Event: retried}} }
		if runWithoutFaults(t, seed, "none", "on", scenarios.Options{Listen: listen}).Probes["driver.exam-passed"] != 1 {
			t.Errorf("seed %d did not sit the exam", seed)
		}
	}
}

package groups_test

import (
	"strings"
	"testing"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/cluster"
	"github.com/oncesim/oncesim/scenarios/workload"
)

func run(t testing.TB, suite scenarios.Suite, seed uint64, settings ...faults.Setting) *scenarios.Result {
	t.Helper()
	script, err := suite.Generate("groups", seed, settings...)
	if err != nil {
		t.Fatal(err)
	}
	result, err := suite.Run(script, scenarios.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// A scene that is in doubt judges nothing more, so most must get to their end.
func TestScenesGetToTheirEnd(t *testing.T) {
	for _, nodes := range []string{"1", "3"} {
		result := run(t, scenarios.Suite{}, 1, faults.Setting{Name: "nodes", Value: nodes})
		if passed := result.Probes["director.scene-passed"]; result.Verdict != checker.OK || passed < 5 {
			t.Errorf("on %s nodes %d scenes passed, and the violations are %v", nodes, passed, result.Violations)
		}
	}
}

// misconfigured is the simulated cluster, with other settings than the workload asked for.
type misconfigured struct {
	cluster.Cluster
	change func(*workload.Needs)
}

func (c misconfigured) Start(env *cluster.Env) error {
	c.change(&env.Plan.Needs)
	return c.Cluster.Start(env)
}

func TestACoordinatorWithOtherRulesFails(t *testing.T) {
	for name, change := range map[string]func(*workload.Needs){
		"sessions end early":     func(n *workload.Needs) { n.GroupSessionTimeout = n.GroupSessionTimeout * 4 / 5 },
		"sessions end late":      func(n *workload.Needs) { n.GroupSessionTimeout = n.GroupSessionTimeout * 6 / 5 },
		"a new group waits long": func(n *workload.Needs) { n.InitialRebalanceDelay *= 2 },
		"offsets expire early":   func(n *workload.Needs) { n.OffsetsRetention /= 3 },
		"offsets do not expire":  func(n *workload.Needs) { n.OffsetsRetention = 0 },
	} {
		t.Run(name, func(t *testing.T) {
			suite := scenarios.Suite{Cluster: func() cluster.Cluster {
				return misconfigured{cluster.NewSimulated(), change}
			}}
			result := run(t, suite, 1, faults.Setting{Name: "offsets-expire", Value: "on"},
				faults.Setting{Name: "director-steps", Value: "5000"})
			if len(result.Violations) == 0 || !strings.Contains(result.Violations[0].Summary, "in group scene-") {
				t.Errorf("the violations are %v", result.Violations)
			}
		})
	}
}

func BenchmarkSeed(b *testing.B) {
	for seed := uint64(1); b.Loop(); seed++ {
		run(b, scenarios.Suite{}, seed)
	}
}

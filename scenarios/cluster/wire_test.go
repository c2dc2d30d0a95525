package cluster_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/cluster"
	"github.com/oncesim/oncesim/sim"
)

// watched is our cluster with a [cluster.Wire] beside it, whose findings can be held against the truth.
type watched struct {
	cluster.Cluster
	t        *testing.T
	wire     *cluster.Wire
	compared int
}

func (w *watched) Start(env *cluster.Env) error {
	w.wire = cluster.WatchWire(env, func(id int) *sim.Machine { return env.Supervisor.Nodes()[id-1] })
	env.Runner.Listen(cluster.Listener{Probe: w.compare})
	return w.Cluster.Start(env)
}

func (w *watched) compare(hit sim.ProbeHit) (stall time.Duration) {
	if hit.Name != "worker.sent" {
		return 0
	}
	for _, target := range []faults.Target{
		{Role: faults.Coordinator}, {Role: faults.Leader}, {Role: faults.Leader, Name: "orders"},
		{Role: faults.Controller},
	} {
		seen, truth := w.wire.Standing(target), w.Faults().Standing(target)
		best := slices.Max(seen)
		if best == 0 || truth[slices.Index(seen, best)] != slices.Max(truth) {
			w.t.Errorf("as %v the wire ranks the nodes %v, and they stand %v", target, seen, truth)
		}
		w.compared++
	}
	return 0
}

func TestWireFindsTheRoles(t *testing.T) {
	script, err := faults.Parse("calm.sim", strings.NewReader(`version 1
		set nodes 5
		set workers 1
		set transactions 12
		set work-seconds 4
		set crash-percent 0
		set stall-percent 0
		set source idempotent
		set admin-traffic off
		set odd-records off
		set heavy-client none
		set recreate-topics off`))
	if err != nil {
		t.Fatal(err)
	}
	for script.Seed = 1; script.Seed <= 3; script.Seed++ {
		w := &watched{Cluster: cluster.NewSimulated(), t: t}
		suite := scenarios.Suite{Cluster: func() cluster.Cluster { return w }}
		result, err := suite.Run(script, scenarios.Options{})
		if err != nil || result.Verdict != checker.OK || w.compared == 0 {
			t.Fatalf("got %v, %v, after %d comparisons", result, err, w.compared)
		}
	}
}

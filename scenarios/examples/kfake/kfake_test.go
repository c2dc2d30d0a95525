//go:build synctests

package kfake_test

import (
	"cmp"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/brokertest"
)

// This keeps clear of the bugs in bugs_test.go. It has no restart, new leader, compaction,
// static member or transaction version 2.
func TestKfake(t *testing.T) {
	spared := broker
	spared.Without, spared.Faults = []faults.Kind{faults.Kill, faults.Restart}, nil
	spared.Only = map[string][]string{"cleaner-ms": {"1000000000"}, "static-members": {"off"}, "txn-version": {"1"}}
	maps.Copy(spared.Only, broker.Only)
	brokertest.Run(t, spared, brokertest.Options{
		Scenarios: strings.Fields("pipeline fencing append changelog rebalance wordcount windows join acl"),
		Seeds:     "1..3",
	})
}

// Seeds find those bugs unaided. A run that fails is always made again in a fresh process.
func TestSeedsFindBugs(t *testing.T) {
	for scenario, kinds := range map[string]string{
		"pipeline": "kill,restart,shuffle-leaders", "wordcount": "hold,shuffle-leaders", "protocol": "none",
	} {
		t.Run(scenario, func(t *testing.T) {
			options := brokertest.Options{Scenarios: []string{scenario}, Settings: []string{"fault-kinds=" + kinds}}
			brokertest.Catch(t, broker, options)
		})
	}
}

func TestEverything(t *testing.T) {
	if cmp.Or(os.Getenv("ONCESIM_FOR"), os.Getenv("ONCESIM_SCRIPT")) == "" {
		t.Skip("this finds bugs, and so fails; ONCESIM_FOR=10m makes a campaign of it")
	}
	brokertest.Run(t, broker, brokertest.Options{})
}

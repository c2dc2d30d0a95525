//go:build synctests

package kfake_test

import (
	"context"
	"maps"
	"slices"
	"time"
	_ "unsafe" // for go:linkname

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/cluster/hosted"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// kfake keeps its three brokers in one process, so it is one node with three ports.
var broker = hosted.Broker{
	Start: start, ACLs: true,
	Reset: func() { randomBytesUsed = 4096 },
	Only: map[string][]string{
		"group-protocol": {"classic", "consumer"}, "odd-records": {"off", "create-time"}, "sasl": {"PLAIN"},
	},
	Settings: []workload.Setting{{Name: "cleaner-ms", Help: "between compactions", Min: 1, Max: 1e9, Default: "2000"}},
	Faults: []hosted.Fault{{
		Kind: "shuffle-leaders", Help: "give every partition a leader at random",
		Do: func(node *hosted.Node, _ faults.Fault) (undo func()) {
			node.State.(*kfake.Cluster).ShufflePartitionLeaders()
			return nil
		},
	}},
}

// kfake draws ids from a pool of 4096 random bytes, which would pass from run to run.
//
//go:linkname randomBytesUsed github.com/twmb/franz-go/pkg/kfake.randPoolAt
var randomBytesUsed int

func start(_ context.Context, node *hosted.Node) (stop func(), err error) {
	options := []kfake.Opt{
		kfake.ListenFn(node.Listen), kfake.DataDir(node.Dir), kfake.SyncWrites(),
		kfake.WithLogger(kfake.BasicLogger(node.Log, kfake.LogLevelInfo)),
		kfake.GroupMinSessionTimeout(100 * time.Millisecond),
		kfake.BrokerConfigs(map[string]string{
			"log.cleaner.backoff.ms":            node.Values.Word("cleaner-ms"),
			"group.consumer.session.timeout.ms": "4000", "group.consumer.heartbeat.interval.ms": "300",
		}),
	}
	for _, user := range slices.Sorted(maps.Keys(node.Needs.Users)) {
		add := kfake.User("PLAIN", user, node.Needs.Users[user])
		if slices.Contains(node.Needs.SuperUsers, user) {
			add = kfake.Superuser("PLAIN", user, node.Needs.Users[user])
		}
		options = append(options, kfake.EnableSASL(), kfake.EnableACLs(), add)
	}
	cluster, err := kfake.NewCluster(options...)
	if err != nil {
		return nil, err
	}
	node.State = cluster
	return cluster.Close, nil
}

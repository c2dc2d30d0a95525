// Package builtin holds oncesim's own scenarios. They use only what package
// workload gives a user's.
package builtin

import (
	"slices"

	"github.com/oncesim/oncesim/scenarios/workload"
	directed "github.com/oncesim/oncesim/scenarios/workload/groups"
	"github.com/oncesim/oncesim/scenarios/workload/protocol"
)

// Scenarios lists them. Settings of one name mean the same in all.
func Scenarios() []workload.Scenario {
	return []workload.Scenario{
		scenario("pipeline", "consume, transform and produce orders, with deliberate aborts and worker crashes",
			planPipeline, processor(72, 84), stalls(0, 0, 2, 4)),
		scenario("fencing", "a payment worker is paused and replaced under the same transactional id, then wakes",
			planFencing, processor(40, 56), stalls(8, 15, 25)),
		scenario("append", "idempotent producers with several batches in flight, and readers",
			planAppend, []workload.Setting{workload.Bursts(40, 64)}, garbling(), retentionMillis(), retentionBytes()),
		scenario("changelog", "a state store on a compacted topic, wiped and restored",
			planChangelog, processor(48, 64), stalls(0, 0, 2, 4), breaks(), restores(), tombstones()),
		scenario("rebalance", "the pipeline in a group whose workers join, leave, crash and wake as zombies",
			planRebalance, processor(48, 64), stalls(2, 5, 10), breaks(), groups()),
		scenario("wordcount", "count words through a repartition topic that is purged and a compacted changelog",
			planWordCount, processor(24, 32), stalls(0, 2, 4), breaks(), restores(), groups(), tombstones()),
		scenario("windows", "tumbling, hopping or session counts, with late records and an expiring changelog",
			planWindows, processor(40, 56), stalls(0, 2, 4), breaks(), restores(), groups(),
			tombstones(), retentionMillis(), windows()),
		scenario("join", "orders against a co-partitioned table and a global one",
			planJoin, processor(32, 48), stalls(0, 2, 4), breaks(), restores(), groups()),
		scenario("acl", "grants and revocations during traffic",
			planACL, processor(24, 36), stalls(0, 2), security()),
		protocol.Scenario(),
		directed.Scenario(),
	}
}

// turns favours the scenarios that alone reach some part of the broker: overlapping
// batches in append, whose runs also cost half as much, and authorization in acl.
func turns(name string) int {
	if name == "append" || name == "acl" {
		return 2
	}
	return 1
}

func scenario(name, help string, plan func(*workload.Builder), settings ...[]workload.Setting) workload.Scenario {
	if name != "acl" { // these clients do not log in
		settings = append(settings, heavyClients(), oddRecords())
	}
	all := slices.Concat([]workload.Setting{workload.Length()}, slices.Concat(settings...), common())
	s := workload.Scenario{Name: name, Help: help, Settings: all, Probes: Probes(), Turns: turns(name)}
	return workload.Build(s, func(b *workload.Builder) {
		plan(b)
		addOperator(b)
		addHeavyClient(b)
		addRecreator(b)
		addOddWriter(b)
		weighProbes(b)
		planWorkerCrash(b)
	})
}

package scenarios

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/scenarios/internal/workload"
	"github.com/oncesim/oncesim/sim"
)

func (p plan) worldConfig() sim.Config {
	around := func(usual time.Duration) sim.Range { return sim.Range{Min: usual / 2, Max: usual * 3 / 2} }
	const perMille = 1000.0
	v := p.values
	return sim.Config{
		Latency:      around(v.Micros("net-latency-us")),
		SyncTime:     around(v.Micros("disk-latency-us")),
		SpikeChance:  float64(v.Int("net-spikes-per-mille")) / perMille,
		SplitChance:  float64(v.Int("net-splits-per-mille")) / perMille,
		LateRequests: v.On("late-requests"),
	}
}

func (p plan) brokerConfig() broker.Config {
	// Deriving a key at full strength would cost more than the rest of the run.
	const cheapSCRAM = 2
	v, needs := p.values, p.scenario.Needs(workload.Values(p.values))
	return broker.Config{
		Tick:               v.Millis("tick-ms"),
		ElectionTicks:      v.Int("election-ticks"),
		CheckpointBytes:    v.Int("checkpoint-bytes"),
		CatchUpEntries:     v.Int("catch-up-entries"),
		SnapshotChunkBytes: v.Int("snapshot-chunk-bytes"),
		UnsafeNoSync:       !v.On("fsync"),

		TransactionVersion: needs.TransactionVersion,
		InternalPartitions: int32(v.Int("internal-partitions")),
		TopicDefaults: map[string]string{
			"segment.bytes":       v["internal-segment-bytes"],
			"delete.retention.ms": v["internal-delete-retention-ms"],
		},
		CleanupInterval:         v.Millis("cleanup-interval-ms"),
		CompactionKeys:          v.Int("compaction-keys"),
		TransactionScanInterval: v.Millis("txn-scan-ms"),
		ProducerExpiry:          v.Millis("producer-expiry-ms"),
		TransactionalIDExpiry:   v.Millis("txn-id-expiry-ms"),
		MinSessionTimeout:       needs.MinSessionTimeout,
		InitialRebalanceDelay:   needs.InitialRebalanceDelay,

		FirstProducerEpoch: int16(v.Int("first-epoch")),
		FirstSequence:      needs.FirstSequence,

		ClusterSecret:   "simulated",
		Users:           needs.Users,
		SCRAMIterations: cmp.Or(needs.SCRAMIterations, cheapSCRAM),
		EnforceACLs:     needs.EnforceACLs,
		SuperUsers:      needs.SuperUsers,
	}
}

// faultTime is when healing begins, unless a timed fault is still to come.
func (p plan) faultTime() time.Duration {
	const setupTime = 2 * time.Second
	return setupTime + workload.Values(p.values).WorkTime()
}

// healTime is how long after healing the run must be over. Faults may have left
// all of the work undone.
func (p plan) healTime() time.Duration {
	v := p.values
	perTransaction := 50 * (v.Micros("net-latency-us") + v.Micros("disk-latency-us"))
	return time.Duration(v.Int("heal-seconds"))*time.Second + workload.Values(v).WorkTime() +
		time.Duration(v.Int("transactions"))*perTransaction + p.longWaits()
}

// longWaits is the time that a sound run may spend sitting out timeouts longer
// than any that a seed picks, which heal-seconds is not meant to cover.
func (p plan) longWaits() (total time.Duration) {
	// A frozen member, then its session, then a rebalance come to over four sessions.
	const longestUsual, inARow = 5 * time.Second, 6
	if p.tightTimeout() != "" {
		return 0 // it would only make a hopeless run longer
	}
	timeouts := []time.Duration{p.electionTimeout()}
	for _, name := range []string{"request-timeout-ms", "txn-timeout-ms", "session-timeout-ms", "txn-scan-ms", "restart-delay-ms"} {
		if p.values[name] != "" {
			timeouts = append(timeouts, p.values.Millis(name))
		}
	}
	for _, timeout := range timeouts {
		total += inARow * max(0, timeout-longestUsual)
	}
	return total
}

func (p plan) electionTimeout() time.Duration {
	return p.values.Millis("tick-ms") * time.Duration(p.values.Int("election-ticks"))
}

// tightTimeout names a timeout that leaves even a sound cluster too little time
// to get anything done, or is empty.
func (p plan) tightTimeout() string {
	v := p.values
	replicated := 3*v.Micros("net-latency-us") + 3*v.Micros("disk-latency-us")/2
	for _, t := range []struct {
		name string
		// writes is how many replicated writes in a row must fit.
		writes time.Duration
	}{{"request-timeout-ms", 4}, {"session-timeout-ms", 3}, {"txn-timeout-ms", 10}} {
		if v[t.name] != "" && v.Millis(t.name) < t.writes*replicated {
			return fmt.Sprintf("%s is %s, and one replicated write can take %v", t.name, v[t.name], replicated)
		}
	}
	if p.electionTimeout() < 2*replicated {
		return fmt.Sprintf("tick-ms and election-ticks allow %v of silence, and one replicated write can take %v", p.electionTimeout(), replicated)
	}
	return ""
}

// eventBudget is far more than a sound run can have needed by a given time.
func (p plan) eventBudget(now time.Duration) uint64 {
	const base, perTransaction, perLinkTick = 1_000_000, 5_000, 200
	v := p.values
	if budget := v.Int("event-budget"); budget > 0 {
		return uint64(budget)
	}
	nodes, ticks := uint64(v.Int("nodes")), uint64(now/v.Millis("tick-ms"))
	width := uint64(1 + v.Int("partitions")/4)
	return base + width*uint64(v.Int("transactions"))*perTransaction + width*nodes*nodes*ticks*perLinkTick
}

// promptWrite is ample time for one replicated write.
func (p plan) promptWrite() time.Duration {
	return 20*p.values.Micros("net-latency-us") + 10*p.values.Micros("disk-latency-us")
}

// sitsExam is false of a cluster that is set to be slower or more hurried than
// any seed makes it, for which the exam's limits would be unfair.
func (p plan) sitsExam() bool {
	within := func(name string, least, most int) bool {
		_, has := p.values[name]
		return !has || p.values.Int(name) >= least && p.values.Int(name) <= most
	}
	return p.values.On("exam") && p.values.On("fsync") && p.promptWrite() <= 200*time.Millisecond &&
		within("cleanup-interval-ms", 0, 5000) && within("compaction-keys", 2, math.MaxInt32) && within("tick-ms", 0, 200) &&
		within("session-timeout-ms", 1000, 10_000) && within("request-timeout-ms", 300, math.MaxInt32) &&
		within("delivery-timeout-ms", 1500, math.MaxInt32) && within("txn-timeout-ms", 2000, math.MaxInt32) &&
		within("heal-seconds", 120, math.MaxInt32) && within("garble-percent", 0, 10) && within("net-spikes-per-mille", 0, 20)
}

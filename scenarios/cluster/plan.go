package cluster

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim"
)

// Plan implements [Cluster].
func (c *Simulated) Plan(v workload.Values, work workload.Plan) (Plan, error) {
	if err := v.CheckSize(); err != nil {
		return Plan{}, err
	}
	return Plan{
		Nodes:           v.Int("nodes"),
		World:           worldConfig(v),
		ProducerExpiry:  v.Millis("producer-expiry-ms"),
		ElectionTimeout: electionTimeout(v),
		Moments:         brokerMoments(v, work.Traffic),
		HealTime:        healTime(v),
		EventBudget:     func(now time.Duration) uint64 { return eventBudget(v, now) },
		StuckHint:       tightTimeout(v),

		TransactionalIDExpiry: v.Millis("txn-id-expiry-ms"),
	}, nil
}

func worldConfig(v workload.Values) sim.Config {
	config := Network(v)
	config.SyncTime, config.WorkTime = around(v.Micros("disk-latency-us")), v.Micros("work-us-per-kib")
	return config
}

func around(usual time.Duration) sim.Range { return sim.Range{Min: usual / 2, Max: usual * 3 / 2} }

// Network is the world that [Simulated]'s settings late-requests and net-* describe.
func Network(v workload.Values) sim.Config {
	const perMille = 1000.0
	return sim.Config{
		Latency:      around(v.Micros("net-latency-us")),
		SpikeChance:  float64(v.Int("net-spikes-per-mille")) / perMille,
		SplitChance:  float64(v.Int("net-splits-per-mille")) / perMille,
		LateRequests: v.On("late-requests"),
	}
}

func brokerConfig(v workload.Values, needs workload.Needs) broker.Config {
	// Deriving a key at full strength would cost more than the rest of the run.
	const cheapSCRAM = 2
	return broker.Config{
		Tick:               v.Millis("tick-ms"),
		ElectionTicks:      v.Int("election-ticks"),
		CheckpointBytes:    v.Int("checkpoint-bytes"),
		BacklogBytes:       v.Int("backlog-bytes"),
		ReserveBytes:       v.Int("reserve-bytes"),
		CatchUpEntries:     v.Int("catch-up-entries"),
		SnapshotChunkBytes: v.Int("snapshot-chunk-bytes"),
		UnsafeNoSync:       !v.On("fsync"),

		TransactionVersion: needs.TransactionVersion,
		InternalPartitions: int32(v.Int("internal-partitions")),
		InternalTopicConfigs: map[string]string{
			"segment.bytes":       v.Word("internal-segment-bytes"),
			"delete.retention.ms": v.Word("internal-delete-retention-ms"),
		},
		CleanupInterval:         v.Millis("cleanup-interval-ms"),
		EagerSegments:           v.Word("segment-roll") == "timer",
		TopicDefaults:           topicDefaults(v),
		CompactionKeys:          v.Int("compaction-keys"),
		TransactionScanInterval: v.Millis("txn-scan-ms"),
		ProducerExpiry:          v.Millis("producer-expiry-ms"),
		TransactionalIDExpiry:   v.Millis("txn-id-expiry-ms"),
		MinSessionTimeout:       needs.MinSessionTimeout,
		InitialRebalanceDelay:   needs.InitialRebalanceDelay,
		GroupSessionTimeout:     needs.GroupSessionTimeout,
		GroupHeartbeatInterval:  needs.GroupHeartbeatInterval,
		StandbyReplicas:         needs.StandbyReplicas,
		GroupBytes:              needs.GroupBytes,
		OffsetsRetention:        needs.OffsetsRetention,
		AutoCreateTopics:        needs.AutoCreateTopics,

		FirstProducerEpoch: int16(v.Int("first-epoch")),
		FirstSequence:      needs.FirstSequence,

		AppendBytes:         v.Int("append-bytes"),
		AppendsInFlight:     v.Int("appends-in-flight"),
		IdleLinks:           v.Int("idle-links"),
		ProducerIDBlock:     v.Int("producer-id-block"),
		IndexChunkBytes:     v.Int("index-chunk-bytes"),
		ReadWindowBytes:     v.Int("read-window-bytes"),
		LoadedIndexes:       v.Int("loaded-indexes"),
		SegmentFileBytes:    v.Int("segment-file-bytes"),
		ScrubChunkBytes:     v.Int("scrub-chunk-bytes"),
		MaxFetchSessions:    v.Int("max-fetch-sessions"),
		CompactionStepBytes: v.Int("compaction-step-bytes"),

		MemoryBytes:    v.Int("memory-bytes"),
		MaxConnections: v.Int("max-connections"),
		WorkSliceBytes: v.Int("work-slice-bytes"),

		ClusterSecret:   "simulated",
		Users:           needs.Users,
		SCRAMIterations: cmp.Or(needs.SCRAMIterations, cheapSCRAM),
		EnforceACLs:     needs.EnforceACLs,
		SuperUsers:      needs.SuperUsers,

		GroupWriteGrantsRead: needs.GroupWriteGrantsRead,
	}
}

func topicDefaults(v workload.Values) map[string]string {
	if v.On("timestamp-limit") {
		return nil
	}
	return map[string]string{"message.timestamp.after.max.ms": strconv.FormatInt(math.MaxInt64, 10)}
}

// healTime is how long after healing the run must be over. Faults may have left
// all of the work undone.
func healTime(v workload.Values) time.Duration {
	perTransaction := 50 * (v.Micros("net-latency-us") + v.Micros("disk-latency-us"))
	work := v.WorkTime() + time.Duration(v.Int(workload.Size))*perTransaction
	return time.Duration(v.Int("heal-seconds"))*time.Second + work + longWaits(v)
}

// longWaits is the time that a sound run may spend sitting out timeouts longer
// than any that a seed picks, which heal-seconds is not meant to cover.
func longWaits(v workload.Values) (total time.Duration) {
	// One timeout can be sat out several times in a row. A worker that freezes just
	// before healing stays frozen for almost two sessions, is evicted after one
	// more, and the rebalance that follows may wait for two.
	const longestUsual, inARow = 5 * time.Second, 6
	if tightTimeout(v) != "" {
		return 0 // it would only make a hopeless run longer
	}
	timeouts := []time.Duration{electionTimeout(v)}
	for _, name := range []string{"request-timeout-ms", "txn-timeout-ms", "session-timeout-ms", "txn-scan-ms", "restart-delay-ms"} {
		if v.Has(name) {
			timeouts = append(timeouts, v.Millis(name))
		}
	}
	for _, timeout := range timeouts {
		total += inARow * max(0, timeout-longestUsual)
	}
	return total
}

func electionTimeout(v workload.Values) time.Duration {
	return v.Millis("tick-ms") * time.Duration(v.Int("election-ticks"))
}

// tightTimeout names a timeout that leaves even a sound cluster too little time
// to get anything done, or is empty.
func tightTimeout(v workload.Values) string {
	replicated := 3*v.Micros("net-latency-us") + 3*v.Micros("disk-latency-us")/2
	for _, t := range []struct {
		name string
		// writes is how many replicated writes in a row must fit.
		writes time.Duration
	}{{"request-timeout-ms", 4}, {"session-timeout-ms", 3}, {"txn-timeout-ms", 10}} {
		if v.Has(t.name) && v.Millis(t.name) < t.writes*replicated {
			return fmt.Sprintf("%s is %s, and one replicated write can take %v", t.name, v[t.name], replicated)
		}
	}
	if silence := electionTimeout(v); silence < 2*replicated {
		return fmt.Sprintf("tick-ms and election-ticks allow %v of silence, and one replicated write can take %v",
			silence, replicated)
	}
	return ""
}

func eventBudget(v workload.Values, now time.Duration) uint64 {
	const base, perTransaction, perLinkTick = 1_000_000, 5_000, 200
	if budget := v.Int("event-budget"); budget > 0 {
		return uint64(budget)
	}
	nodes, ticks := uint64(v.Int("nodes")), uint64(now/v.Millis("tick-ms"))
	width := uint64(1 + v.IntOr("partitions", 1)/4)
	return base + width*uint64(v.Int(workload.Size))*perTransaction + width*nodes*nodes*ticks*perLinkTick
}

// promptWrite is ample time for one replicated write.
func promptWrite(v workload.Values) time.Duration {
	return 20*v.Micros("net-latency-us") + 10*v.Micros("disk-latency-us")
}

package workload

import (
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"
)

// Catalog lists the scenarios. Settings of one name mean the same in all of them.
func Catalog() []Scenario {
	processor := func(fewest, most int, more ...[]Setting) []Setting {
		return slices.Concat(sizes(fewest, most), slices.Concat(more...), processorSettings(), commonSettings())
	}
	return []Scenario{
		{
			Name: "pipeline", Help: "consume, transform and produce orders, with deliberate aborts and worker crashes",
			Settings: processor(72, 84, stalls(0, 0, 2, 4)), plan: planPipeline,
		},
		{
			Name: "fencing", Help: "a payment worker is paused and replaced under the same transactional id, then wakes",
			Settings: processor(40, 56, stalls(8, 15, 25)), plan: planFencing,
		},
		{
			Name: "append", Help: "idempotent producers with several batches in flight, and readers",
			Settings: slices.Concat(sizes(40, 64), retentionMillis(), retentionBytes(), commonSettings()), plan: planAppend,
		},
		{
			Name: "changelog", Help: "a state store on a compacted topic, wiped and restored",
			Settings: processor(48, 64, stalls(0, 0, 2, 4), breaks(), tombstones()), plan: planChangelog,
		},
		{
			Name: "rebalance", Help: "the pipeline in a group whose workers join, leave, crash and wake as zombies",
			Settings: processor(48, 64, stalls(2, 5, 10), breaks(), groupSettings()), plan: planRebalance,
		},
		{
			Name: "wordcount", Help: "count words through a repartition topic that is purged and a compacted changelog",
			Settings: processor(24, 32, stalls(0, 2, 4), breaks(), groupSettings(), tombstones()), plan: planWordCount,
		},
		{
			Name: "windows", Help: "tumbling, hopping or session counts, with late records and an expiring changelog",
			Settings: processor(40, 56, stalls(0, 2, 4), breaks(), groupSettings(), tombstones(), retentionMillis(), windowKinds()),
			plan:     planWindows,
		},
		{
			Name: "join", Help: "orders against a co-partitioned table and a global one",
			Settings: processor(32, 48, stalls(0, 2, 4), breaks(), groupSettings()), plan: planJoin,
		},
		{
			Name: "acl", Help: "grants and revocations during traffic",
			Settings: processor(24, 36, stalls(0, 2), mechanisms()), plan: planACL, secure: true,
		},
	}
}

// Needs is the cluster configuration that the scenario requires with these values.
func (s Scenario) Needs(v Values) Needs {
	needs := Needs{
		TransactionVersion:    max(v.number("txn-version"), v.number("cluster-txn-version")),
		FirstSequence:         int32(v.number("first-sequence")),
		MinSessionTimeout:     v.millis("session-timeout-ms"),
		InitialRebalanceDelay: 200 * time.Millisecond,
	}
	if s.secure {
		needUsers(&needs)
	}
	return needs
}

const dayMillis = int(day / time.Millisecond)

func onOff() []string { return []string{"on", "off"} }

func sizes(fewest, most int) []Setting {
	return []Setting{
		{Name: "transactions", Help: "bursts of input, each of which makes about one transaction",
			Min: 1, Max: 1_000_000, Default: strconv.Itoa(most), Shrinks: true, draw: between(fewest, most)},
		{Name: "workers", Help: "worker processes",
			Min: 1, Max: 64, Default: "3", Shrinks: true, draw: between(2, 3)},
		{Name: "partitions", Help: "partitions of each topic",
			Min: 1, Max: 64, Default: "3", Shrinks: true, draw: among(2, 3, 3, 4)},
	}
}

func commonSettings() []Setting {
	return []Setting{
		{Name: "work-seconds", Help: "the time over which the work is spread",
			Min: 1, Max: 86_400, Default: "30", Shrinks: true, draw: between(20, 28)},
		{Name: "readers", Help: "independent readers of the output",
			Min: 0, Max: 16, Default: "2", Shrinks: true, draw: among(1, 2, 2)},
		{Name: "isolation", Help: "the consumers' isolation level; read_uncommitted is unsafe",
			Choices: []string{"read_committed", "read_uncommitted"}, Default: "read_committed"},
		{Name: "txn-version", Help: "the highest transaction version that the clients speak",
			Choices: []string{"1", "2"}, Default: "2", draw: among(1, 2, 2)},
		{Name: "cluster-txn-version", Help: "the transaction version that the cluster offers, if above txn-version",
			Choices: []string{"1", "2"}, Default: "2", draw: among(1, 2)},
		{Name: "codec", Help: "the producers' compression; mixed picks one for each batch",
			Choices: codecNames(), Default: "mixed",
			draw: among("none", "none", "none", "none", "none", "gzip", "snappy", "lz4", "zstd", "mixed")},
		{Name: "first-sequence", Help: "where producers' sequences start; Apache Kafka needs 0",
			Min: 0, Max: math.MaxInt32, Default: "0", Shrinks: true, draw: drawFirstSequence},
		{Name: "segment-bytes", Help: "segment.bytes of the workload's topics; Apache Kafka needs 1048576 or more",
			Min: 100, Max: 1 << 30, Default: "1048576", draw: among(128, 256, 512, 1024, 4096, 1<<20)},
		{Name: "request-timeout-ms", Help: "how long a client waits for a reply before it abandons the connection",
			Min: 50, Max: 600_000, Default: "5000", draw: among(300, 500, 1000, 2000)},
		{Name: "delivery-timeout-ms", Help: "how long a producer retries a batch",
			Min: 100, Max: dayMillis, Default: "120000", draw: among(1500, 4000, 120_000, 120_000)},
		{Name: "crash-percent", Help: "the chance that a worker crashes itself in a transaction",
			Min: 0, Max: 50, Default: "4", Shrinks: true, draw: among(0, 3, 5, 8)},
		{Name: "garble-percent", Help: "the chance that a batch is damaged on its way, and so refused while those behind it are not",
			Min: 0, Max: 50, Default: "0", Shrinks: true, draw: among(0, 0, 5)},
		{Name: "exam", Help: "whether a simulated cluster, once healed, must give exact answers promptly and finish its compaction",
			Choices: onOff(), Default: "off", draw: among("on", "off", "off", "off")},
		{Name: "admin-traffic", Help: "whether an operator describes, grows, alters and deletes things meanwhile",
			Choices: onOff(), Default: "on", draw: among("on", "off", "off")},
	}
}

func drawFirstSequence(r *rand.Rand) string {
	if r.IntN(2) == 0 {
		return "0"
	}
	return strconv.Itoa(math.MaxInt32 - r.IntN(1<<r.IntN(6)))
}

func processorSettings() []Setting {
	return []Setting{
		{Name: "guarantee", Help: "at-least-once commits offsets apart from the output, which is unsafe",
			Choices: []string{"exactly-once", "at-least-once"}, Default: "exactly-once"},
		{Name: "txn-timeout-ms", Help: "transaction.timeout.ms of the workers",
			Min: 500, Max: 900_000, Default: "10000", draw: among(2000, 3000, 5000)},
		{Name: "abort-percent", Help: "the chance that a worker aborts a transaction on purpose",
			Min: 0, Max: 80, Default: "15", Shrinks: true, draw: among(5, 15, 15, 25)},
		{Name: "hasty-aborts", Help: "whether workers also abort with their output still in flight",
			Choices: onOff(), Default: "off", draw: among("on", "off", "off")},
		{Name: "skew", Help: "whether the input moves from partition to partition, and leaves each cold in turn",
			Choices: onOff(), Default: "off", draw: among("on", "off", "off")},
		{Name: "txn-records", Help: "input records in a burst, and at most in a transaction; 0 is a few, varying",
			Min: 0, Max: 10_000, Default: "0"},
		{Name: "source", Help: "how the input is written; a transactional source aborts some of it",
			Choices: []string{"idempotent", "transactional"}, Default: "idempotent",
			draw: among("idempotent", "idempotent", "idempotent", "transactional")},
	}
}

func stalls(percents ...int) []Setting {
	return []Setting{{Name: "stall-percent", Help: "the chance that a worker freezes in a transaction until it is given up on",
		Min: 0, Max: 50, Default: strconv.Itoa(percents[len(percents)/2]), Shrinks: true, draw: among(percents...)}}
}

func breaks() []Setting {
	return []Setting{{Name: "leave-percent", Help: "the chance that a worker closes its tasks cleanly after a transaction, and leaves its group for a while",
		Min: 0, Max: 50, Default: "4", Shrinks: true, draw: among(0, 4, 8)}}
}

func groupSettings() []Setting {
	return []Setting{
		{Name: "assignor", Help: "whether members give up all their partitions in a rebalance, or only those that move",
			Choices: []string{"eager", "cooperative"}, Default: "cooperative", draw: among("eager", "cooperative")},
		{Name: "static-members", Help: "whether a restarted worker takes its old place in the group",
			Choices: onOff(), Default: "off", draw: among("on", "off", "off")},
		{Name: "txn-ids", Help: "whether a restarted worker keeps its transactional id, or leaves its transaction to time out",
			Choices: []string{"per-worker", "per-life"}, Default: "per-worker", draw: among("per-worker", "per-worker", "per-life")},
		{Name: "session-timeout-ms", Help: "the silence after which a member is removed; Apache Kafka needs 6000 or more",
			Min: 200, Max: 1_800_000, Default: "6000", draw: among(1000, 1500, 2500)},
	}
}

func tombstones() []Setting {
	return []Setting{{Name: "delete-retention-ms", Help: "how long the changelog keeps tombstones and spent markers",
		Min: 1, Max: dayMillis, Default: strconv.Itoa(dayMillis), draw: among(500, 3000, dayMillis, dayMillis)}}
}

func retentionMillis() []Setting {
	return []Setting{{Name: "retention-ms", Help: "how long the topic that expires keeps a record",
		Min: 1, Max: dayMillis, Default: "60000", draw: among(6000, 12_000, dayMillis)}}
}

func retentionBytes() []Setting {
	return []Setting{{Name: "retention-bytes", Help: "how much the topic that expires keeps; 0 is no limit",
		Min: 0, Max: math.MaxInt32, Default: "0", draw: among(0, 500, 2000)}}
}

func windowKinds() []Setting {
	kinds := []string{"tumbling", "hopping", "session"}
	return []Setting{{Name: "window", Help: "the kind of window", Choices: kinds, Default: "session", draw: among(kinds...)}}
}

func mechanisms() []Setting {
	names := []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}
	return []Setting{{Name: "sasl", Help: "how the clients log in", Choices: names, Default: "PLAIN", draw: among(names...)}}
}

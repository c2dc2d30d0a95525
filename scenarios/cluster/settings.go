package cluster

import (
	"math"
	"math/rand/v2"
	"strconv"

	"github.com/oncesim/oncesim/scenarios/workload"
)

const (
	dayMillis  = 24 * 60 * 60 * 1000
	weekMillis = 7 * dayMillis
	lastEpoch  = math.MaxInt16 - 1
)

// Where a setting brings a mechanism into play, its Simplest keeps that out.
// Time limits have none: a lower one makes a sound run stuck.

func brokerSettings() []workload.Setting {
	among, ifShort, day := workload.Among[int], workload.IfShort, strconv.Itoa(dayMillis)
	return []workload.Setting{
		{Name: "nodes", Help: "broker nodes",
			Choices: []string{"1", "3", "4", "5", "6", "7", "8", "9"}, Simplest: "3",
			Draw: drawNodes, Scripted: among(3, 3, 3, 5)},
		{Name: "fsync", Help: "whether the write-ahead log is synced; off is unsafe",
			Choices: workload.OnOff(), Default: "on"},
		{Name: "exam", Help: "whether the cluster, once healed, must give exact answers promptly and finish its compaction",
			Choices: workload.OnOff(), Simplest: "off", Draw: workload.Among("on", "off", "off", "off")},
		{Name: "tick-ms", Help: "the period of heartbeats between nodes",
			Min: 10, Max: 1000, Draw: ifShort(among(50, 50, 100), among(50, 100, 100, 200))},
		{Name: "election-ticks", Help: "ticks of silence after which a node counts as dead",
			Min: 4, Max: 50, Draw: ifShort(among(4, 4, 5, 6), among(4, 5, 6, 10))},
		{Name: "checkpoint-bytes", Help: "write-ahead log that triggers a checkpoint",
			Min: 1 << 10, Max: 1 << 30, Simplest: strconv.Itoa(16 << 20),
			Draw: ifShort(among(4<<10, 8<<10, 8<<10, 16<<10, 16<<20), among(8<<10, 16<<10, 64<<10, 16<<20))},
		{Name: "catch-up-entries", Help: "entries kept for a lagging follower, beyond which it gets a snapshot",
			Min: 1, Max: 1 << 20, Simplest: "1024",
			Draw: ifShort(among(2, 2, 8, 32, 1024), among(2, 8, 32, 1024))},
		{Name: "snapshot-chunk-bytes", Help: "the size of a snapshot's pieces",
			Min: 64, Max: 1 << 20, Simplest: strconv.Itoa(512 << 10), Draw: among(512, 2048, 512<<10)},
		{Name: "internal-partitions", Help: "partitions of each internal topic",
			Min: 1, Max: 50, Simplest: "1", Draw: among(1, 2, 2, 3)},
		{Name: "internal-segment-bytes", Help: "segment.bytes of the internal topics",
			Min: 100, Max: 1 << 30, Simplest: strconv.Itoa(1 << 20), Draw: among(512, 2048, 8192, 1<<20)},
		{Name: "internal-delete-retention-ms", Help: "how long the internal topics keep tombstones and markers",
			Min: 1, Max: weekMillis, Simplest: day, Draw: among(500, 3000, dayMillis)},
		{Name: "cleanup-interval-ms", Help: "the period of compaction, retention and expiry",
			Min: 50, Max: dayMillis,
			Draw: ifShort(among(300, 700, 700, 2000), among(300, 700, 2000, 2000, 5000, 5000))},
		{Name: "segment-roll", Help: "what closes an old segment: a later write, as in Kafka, or also a timer",
			Choices: []string{"write", "timer"}, Before: "timer", Simplest: "write", Draw: drawSegmentRoll},
		{Name: "timestamp-limit", Help: "whether a record dated over an hour ahead is refused, as in Kafka",
			Choices: workload.OnOff(), Before: "off", Default: "off"},
		{Name: "compaction-keys", Help: "the keys that one pass of compaction holds",
			Min: 1, Max: 1 << 18, Simplest: strconv.Itoa(1 << 18),
			Draw: ifShort(among(2, 2, 3, 1<<18, 1<<18), among(2, 4, 1<<18, 1<<18, 1<<18))},
		{Name: "txn-scan-ms", Help: "the period of the search for overdue transactions",
			Min: 10, Max: 10_000, Draw: among(200, 500, 1000)},
		{Name: "producer-expiry-ms", Help: "how long a partition remembers an idle producer",
			Min: 1000, Max: weekMillis, Simplest: day,
			Draw: ifShort(among(1000, 2000, dayMillis, dayMillis), among(4000, 12_000, dayMillis, dayMillis))},
		{Name: "txn-id-expiry-ms", Help: "how long an idle transactional id is kept",
			Min: 1000, Max: weekMillis, Simplest: strconv.Itoa(weekMillis),
			Draw: ifShort(among(2000, 4000, weekMillis, weekMillis), among(4000, 12_000, weekMillis, weekMillis))},
		{Name: "first-epoch", Help: "the epoch of a new transactional id; epochs run out at 32766",
			Min: 0, Max: lastEpoch, Simplest: "0", Draw: drawFirstEpoch},
	}
}

// drawNodes draws mostly small clusters, since traffic grows with the square of the size.
func drawNodes(r *rand.Rand, v workload.Values) string {
	if v.Has("director-steps") { // a coordinator's rules are the same on one node, where a request costs least
		return workload.Among(1, 1, 1, 1, 3)(r, v)
	}
	if r.IntN(3) > 0 || v.HasLength() && r.IntN(2) == 0 {
		return "3"
	}
	// A program that has not asked for small runs may well need three replicas.
	if v.HasLength() && r.IntN(4) == 0 {
		return "1"
	}
	if v.HasLength() && !v.IsShort() {
		return workload.Among(4, 5)(r, v) // a long run of many nodes costs as much as ten others
	}
	return workload.Among(4, 4, 4, 4, 5, 5, 5, 5, 6, 7, 8, 9)(r, v)
}

// sizeSettings are the pieces in which a node sends, stores and reads. A run is
// too small to fill those of a real node, so seeds often draw tiny ones.
func sizeSettings() []workload.Setting {
	size := func(name, help string, most, usual int, small ...int) workload.Setting {
		text := strconv.Itoa(usual)
		return workload.Setting{
			Name: name, Help: help, Min: 1, Max: most, Before: text, Simplest: text,
			Draw: func(r *rand.Rand, v workload.Values) string {
				if r.IntN(5) < 2 && isSmall(v) {
					return workload.Among(small...)(r, v)
				}
				return text
			},
		}
	}
	return []workload.Setting{
		size("append-bytes", "entries in one raft message, and in one round of applying", 8<<20, 1<<20, 1, 256, 2048),
		size("appends-in-flight", "a leader's unanswered messages to one follower", 1<<16, 256, 1, 2, 8),
		size("idle-links", "unused connections that a node keeps to each other node", 1<<10, 16, 1, 2),
		size("producer-id-block", "producer ids that a node reserves at a time", 1<<20, 1000, 1, 2, 5),
		size("index-chunk-bytes", "how much of a segment one index entry stands for", 1<<20, 4<<10, 1, 200, 700),
		size("read-window-bytes", "how much of a segment is read at a time", 16<<20, 256<<10, 1, 300, 2000),
		size("loaded-indexes", "sealed segments of a partition with their index in memory", 1<<10, 4, 1, 2),
		size("segment-file-bytes", "the size of each file of a larger segment", 64<<20, 64<<20, 1200, 3000),
		size("scrub-chunk-bytes", "how much the search for damage reads in one tick", 16<<20, 1<<20, 128<<10),
		size("max-fetch-sessions", "fetch sessions on each node", 1<<16, 1000, 1, 3),
		size("compaction-step-bytes", "the work in one step of compaction", 8<<20, 8<<20, 1, 1000),
	}
}

// drawSegmentRoll hurries compaction only for workloads that size their segments
// for it. Other programs get what Kafka would give them.
func drawSegmentRoll(r *rand.Rand, v workload.Values) string {
	if v.Has("segment-bytes") && r.IntN(4) > 0 {
		return "timer"
	}
	return "write"
}

func drawFirstEpoch(r *rand.Rand, _ workload.Values) string {
	if r.IntN(5) < 3 {
		return "0"
	}
	return strconv.Itoa(lastEpoch - r.IntN(1<<r.IntN(6)))
}

func worldSettings() []workload.Setting {
	among := workload.Among[int]
	return []workload.Setting{
		{Name: "late-requests", Help: "whether an abandoned connection still delivers; unsafe with txn-version 1",
			Choices: workload.OnOff(), Simplest: "off", Draw: drawLateRequests},
		{Name: "net-latency-us", Help: "the usual one-way delay of the network",
			Min: 1, Max: 50_000, Draw: among(100, 500, 2000, 5000)},
		{Name: "net-spikes-per-mille", Help: "writes in a thousand that take 5 to 50 ms longer",
			Min: 0, Max: 200, Simplest: "0", Draw: among(0, 2, 20)},
		{Name: "net-splits-per-mille", Help: "writes in a thousand that arrive in pieces",
			Min: 0, Max: 500, Simplest: "0", Draw: among(0, 10, 100)},
		{Name: "disk-latency-us", Help: "the usual time that a sync takes",
			Min: 1, Max: 50_000, Draw: among(100, 500, 2000, 8000)},
		{Name: "restart-delay-ms", Help: "the wait before a node that exited by itself is started again",
			Min: 10, Max: 10_000, Draw: among(100, 300, 1000)},
		{Name: "heal-seconds", Help: "the time after healing, beyond the work's own, in which the run must end",
			Min: 1, Max: 86_400, Default: "120"},
		{Name: "event-budget", Help: "the events after which a run is stuck; 0 scales with the workload",
			Min: 0, Max: math.MaxInt32, Default: "0"},
	}
}

func drawLateRequests(r *rand.Rand, v workload.Values) string {
	if v["txn-version"] == "1" || r.IntN(8) == 0 {
		return "off"
	}
	return "on"
}

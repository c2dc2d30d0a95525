package settings

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/internal/workload"
)

const (
	dayMillis  = 24 * 60 * 60 * 1000
	weekMillis = 7 * dayMillis
	lastEpoch  = math.MaxInt16 - 1
)

type drawFunc = func(*rand.Rand, Values) string

func number(name string, least, most int, draw drawFunc, help string) Setting {
	return Setting{Setting: workload.Setting{Name: name, Help: help, Min: least, Max: most}, draw: draw}
}

func choice(name string, choices []string, draw drawFunc, help string) Setting {
	return Setting{Setting: workload.Setting{Name: name, Help: help, Choices: choices}, draw: draw}
}

// among draws evenly, so a value listed twice is twice as likely.
func among[T any](values ...T) drawFunc {
	return func(r *rand.Rand, _ Values) string { return fmt.Sprint(values[r.IntN(len(values))]) }
}

func cluster() []Setting {
	return []Setting{
		choice("nodes", []string{"3", "5"}, among(3, 3, 3, 5), "broker nodes"),
		choice("fsync", []string{"on", "off"}, among("on"), "whether the write-ahead log is synced; off is unsafe"),
		number("tick-ms", 10, 1000, among(50, 100, 100, 200), "the period of heartbeats between nodes"),
		number("election-ticks", 4, 50, among(4, 5, 6, 10), "ticks of silence after which a node counts as dead"),
		number("checkpoint-bytes", 1<<10, 1<<30, among(8<<10, 16<<10, 64<<10, 16<<20), "write-ahead log that triggers a checkpoint"),
		number("catch-up-entries", 1, 1<<20, among(2, 8, 32, 1024), "entries kept for a lagging follower, beyond which it gets a snapshot"),
		number("snapshot-chunk-bytes", 64, 1<<20, among(512, 2048, 512<<10), "the size of a snapshot's pieces"),
		number("internal-partitions", 1, 50, among(1, 2, 2, 3), "partitions of each internal topic"),
		number("internal-segment-bytes", 100, 1<<30, among(512, 2048, 8192, 1<<20), "segment.bytes of the internal topics"),
		number("internal-delete-retention-ms", 1, weekMillis, among(500, 3000, dayMillis), "how long the internal topics keep tombstones and markers"),
		number("cleanup-interval-ms", 50, dayMillis, among(300, 700, 2000, 2000, 5000, 5000), "the period of compaction, retention and expiry"),
		number("compaction-keys", 1, 1<<18, among(2, 4, 1<<18, 1<<18, 1<<18), "the keys that one pass of compaction holds"),
		number("txn-scan-ms", 10, 10_000, among(200, 500, 1000), "the period of the search for overdue transactions"),
		number("producer-expiry-ms", 1000, weekMillis, among(4000, 12_000, dayMillis, dayMillis), "how long a partition remembers an idle producer"),
		number("txn-id-expiry-ms", 1000, weekMillis, among(4000, 12_000, weekMillis, weekMillis), "how long an idle transactional id is kept"),
		number("first-epoch", 0, lastEpoch, drawFirstEpoch, "the epoch of a new transactional id; epochs run out at 32766"),
	}
}

func drawFirstEpoch(r *rand.Rand, _ Values) string {
	if r.IntN(5) < 3 {
		return "0"
	}
	return strconv.Itoa(lastEpoch - r.IntN(1<<r.IntN(6)))
}

func world() []Setting {
	return []Setting{
		choice("late-requests", []string{"on", "off"}, drawLateRequests, "whether an abandoned connection still delivers; unsafe with txn-version 1"),
		number("net-latency-us", 1, 50_000, among(100, 500, 2000, 5000), "the usual one-way delay of the network"),
		number("net-spikes-per-mille", 0, 200, among(0, 2, 20), "writes in a thousand that take 5 to 50 ms longer"),
		number("net-splits-per-mille", 0, 500, among(0, 10, 100), "writes in a thousand that arrive in pieces"),
		number("disk-latency-us", 1, 50_000, among(100, 500, 2000, 8000), "the usual time that a sync takes"),
		number("restart-delay-ms", 10, 10_000, among(100, 300, 1000), "the wait before a node that exited by itself is started again"),
		number("heal-seconds", 1, 86_400, among(120), "the time after healing, beyond the work's own, in which the run must end"),
		number("event-budget", 0, math.MaxInt32, among(0), "the events after which a run is stuck; 0 scales with the workload"),
	}
}

func drawLateRequests(r *rand.Rand, v Values) string {
	if v["txn-version"] == "1" || r.IntN(8) == 0 {
		return "off"
	}
	return "on"
}

// generator lists what shapes the faults that a seed stands for. A script's
// own faults are not affected.
func generator() []Setting {
	return []Setting{
		number("fault-count", 0, 1000, among(4, 8, 12, 16, 16, 24, 32, 48), "how many faults a seed generates"),
		{
			Setting: workload.Setting{Name: "fault-kinds", Help: "the kinds of fault that a seed generates"},
			allowed: "all|none|KIND,KIND,...",
			draw:    drawFaultKinds,
			check:   func(value string) error { _, err := parseKinds(value); return err },
		},
	}
}

// drawFaultKinds leaves most kinds off in most runs: runs with few kinds find
// bugs that runs with all of them hide.
func drawFaultKinds(r *rand.Rand, _ Values) string {
	usual := []int{8, 20, 20, 50}[r.IntN(4)]
	var kinds []string
	for _, info := range faults.Kinds() {
		chance := usual
		switch faults.Kind(info.Name) {
		case faults.Kill:
			chance = 65
		case faults.PowerOff, faults.Hold, faults.Stall, faults.MoveLeader:
			chance = 55
		case faults.Drop, faults.Isolate, faults.Partition, faults.Pause, faults.SlowDisk:
			chance += 15
		case faults.Reseed:
			chance = 2
		default:
		}
		if r.IntN(100) < chance {
			kinds = append(kinds, info.Name)
		}
	}
	if len(kinds) == 0 {
		return string(faults.Kill)
	}
	return strings.Join(kinds, ",")
}

// FaultKinds returns the kinds of fault that the generator may use.
func (v Values) FaultKinds() []faults.Kind {
	kinds, _ := parseKinds(v["fault-kinds"])
	return kinds
}

func parseKinds(value string) ([]faults.Kind, error) {
	var known []string
	for _, info := range faults.Kinds() {
		known = append(known, info.Name)
	}
	wanted := strings.Split(value, ",")
	switch value {
	case "none":
		return nil, nil
	case "all":
		wanted = known
	}
	var kinds []faults.Kind
	for _, name := range wanted {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("fault-kinds has %q, expected all, none, or some of %s", name, strings.Join(known, ","))
		}
		kinds = append(kinds, faults.Kind(name))
	}
	return kinds, nil
}

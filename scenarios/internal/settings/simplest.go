package settings

import (
	"strconv"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/internal/workload"
)

// The settings that say how much work a run has, and over what time.
const (
	Size = "transactions"
	Span = "work-seconds"
)

// simplest has, for settings that bring a mechanism into play, the value that
// keeps it out. Time limits are left alone: a lower one makes a sound run stuck.
func simplest() map[string]string {
	day, week, mebibyte := strconv.Itoa(dayMillis), strconv.Itoa(weekMillis), strconv.Itoa(1<<20)
	return map[string]string{
		"nodes": "3", "internal-partitions": "1", "first-epoch": "0",
		"admin-traffic": "off", "codec": "none", "source": "idempotent", "sasl": "PLAIN", "hasty-aborts": "off", "skew": "off", "exam": "off",
		"assignor": "eager", "static-members": "off", "txn-ids": "per-worker", "window": "tumbling",
		"net-spikes-per-mille": "0", "net-splits-per-mille": "0", "late-requests": "off",
		"checkpoint-bytes": strconv.Itoa(16 << 20), "catch-up-entries": "1024", "snapshot-chunk-bytes": strconv.Itoa(512 << 10),
		"segment-bytes": mebibyte, "internal-segment-bytes": mebibyte, "retention-bytes": "0", "compaction-keys": "262144",
		"retention-ms": day, "delete-retention-ms": day, "internal-delete-retention-ms": day,
		"producer-expiry-ms": day, "txn-id-expiry-ms": week, "delivery-timeout-ms": "120000",
	}
}

// Knobs lists the settings of a scenario that a shrinker may change, beside [Size].
func Knobs(scenario workload.Scenario) []faults.Knob {
	var knobs []faults.Knob
	values := simplest()
	for _, s := range Of(scenario) {
		if value, ok := values[s.Name]; ok {
			knobs = append(knobs, faults.Knob{Name: s.Name, Simplest: value})
		} else if s.Shrinks && s.Name != Size {
			// Only the ends of the range of sequence numbers are special.
			knobs = append(knobs, faults.Knob{Name: s.Name, Simplest: strconv.Itoa(s.Min), Gradual: s.Name != "first-sequence"})
		}
	}
	return knobs
}

package builtin

import (
	"errors"
	"slices"

	"github.com/oncesim/oncesim/scenarios/client"
)

var errInterrupted = errors.New("a rebalance interrupted the restore")

// restoreStops picks the offsets between from and end at which a restore looks up
// from its work, as Kafka Streams does after each poll.
func (w *worker) restoreStops(p client.Partition, from, end int64) (stops []int64) {
	// A store that waits could miss a tombstone's time on the changelog.
	if end-from < 2 || w.forgets(p.Topic) {
		return nil
	}
	for range w.s.Values.IntOr("restore-stops", 0) {
		stops = append(stops, from+1+w.s.Host.Rand().Int64N(end-from-1))
	}
	slices.Sort(stops)
	return slices.Compact(stops)
}

// interruptsRestore reports whether a restore must give way to a rebalance. Now and
// then the worker asks for one, or stops cleanly with its stores half restored.
func (w *worker) interruptsRestore() bool {
	w.s.Host.ProbeStall(probeRestoring)
	switch {
	case !w.s.Working():
	case w.s.Chance(8):
		w.s.Host.Probe(probeRestoreStopped)
		w.adopt(nil, nil)
		w.s.Crash(false)
	case w.member != nil && w.s.Chance(8):
		w.member.Rejoin()
	}
	interrupted := w.member != nil && w.member.NeedsJoin()
	if interrupted {
		w.s.Host.Probe(probeRestoreInterrupted)
	}
	return interrupted
}

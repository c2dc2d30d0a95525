package builtin

import (
	"slices"
	"strings"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim/host"
)

const (
	probeSent               = "worker.sent"
	probeOffsetsSent        = "worker.offsets-sent"
	probeCommitted          = "worker.committed"
	probeHasty              = "worker.hasty-abort"
	probeReplaced           = "worker.replaced"
	probeFenced             = "worker.fenced"
	probeRestored           = "worker.restored"
	probeResumed            = "worker.resumed"
	probeRestoring          = "worker.restoring"
	probeRestoreInterrupted = "worker.restore-interrupted"
	probeRestoreStopped     = "worker.restore-stopped"
	probePurged             = "worker.purged"
	probeTopicDeleted       = "operator.topic-deleted"
	probeRecreated          = "recreator.committed"
	probeDenied             = "user.denied"
)

// Probes lists those of the built-in scenarios, beside [workload.Probes].
func Probes() []host.ProbeInfo {
	return []host.ProbeInfo{
		{Name: probeSent, Help: "a worker's output is acknowledged, and its offsets not yet sent", Stalls: true},
		{Name: probeOffsetsSent, Help: "a worker has sent its offsets, and not yet asked to commit", Stalls: true},
		{Name: probeCommitted, Help: "a worker has learned that its transaction committed"},
		{Name: probeHasty, Help: "a worker is about to abort without waiting for its output"},
		{Name: probeReplaced, Help: "a frozen worker is replaced under its transactional id"},
		{Name: probeFenced, Help: "a worker lost its producer to a fatal error"},
		{Name: probeRestored, Help: "a worker rebuilt a store from nothing"},
		{Name: probeResumed, Help: "a worker brought a cleanly closed store up to date"},
		{Name: probeRestoring, Help: "a worker has restored part of a store", Stalls: true},
		{Name: probeRestoreInterrupted, Help: "a worker left a store half restored, to take part in a rebalance"},
		{Name: probeRestoreStopped, Help: "a worker is about to stop cleanly with a store half restored"},
		{Name: probePurged, Help: "a worker deleted the records it had committed from a repartition topic"},
		{Name: probeTopicDeleted, Help: "the operator deleted a topic under an open transaction"},
		{Name: probeRecreated, Help: "an offset was committed for a topic that was just deleted and created"},
		{Name: probeDenied, Help: "a user's request was denied"},
	}
}

// weighProbes aims faults at the steps of a worker's transaction. Its other probes are rare.
func weighProbes(b *workload.Builder) {
	for _, probe := range Probes() {
		m := faults.Moment{Name: probe.Name, Role: faults.Client, Last: 2, Weight: 1}
		switch probe.Name {
		case probeSent, probeOffsetsSent, probeCommitted:
			m.Last, m.Weight = b.Values.Int(workload.Size)*3/4, 6
		case probeRestoring:
			m.Last, m.Weight, m.Focus = 12, 3*b.Values.IntOr("restore-stops", 0), faults.LongJobs
		}
		if !b.Plan.Traffic.Transactions {
			m.Weight = 0
		}
		b.Plan.Moments = append(b.Plan.Moments, m)
	}
}

// planWorkerCrash has a short run crash a worker between its output and its offsets.
// That is the first thing to survive, and so few transactions seldom meet it by chance.
func planWorkerCrash(b *workload.Builder) {
	v := b.Values
	wanted := strings.Split(v.Word("fault-kinds"), ",")
	crashes := slices.DeleteFunc([]faults.Kind{faults.Kill, faults.PowerOff}, func(kind faults.Kind) bool {
		return wanted[0] != "all" && !slices.Contains(wanted, string(kind))
	})
	if !v.IsShort() || !b.Plan.Traffic.Transactions || v.Int("fault-count") == 0 || len(crashes) == 0 {
		return
	}
	b.Plan.MoreFaults = func(seed uint64) []faults.Fault {
		early := 1 + seed%uint64(1+v.Int(workload.Size)/3)
		return []faults.Fault{{
			Trigger: faults.Trigger{Kind: faults.OnProbe, Name: probeSent, Count: early},
			Kind:    crashes[0], Target: faults.Target{Role: faults.Client}, For: 50 * time.Millisecond,
		}}
	}
}

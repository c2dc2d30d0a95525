package workload

import (
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/sim/host"
)

const (
	probeSent         = "worker.sent"
	probeOffsetsSent  = "worker.offsets-sent"
	probeCommitted    = "worker.committed"
	probeHasty        = "worker.hasty-abort"
	probeCrashed      = "worker.crashed"
	probeFroze        = "worker.froze"
	probeReplaced     = "worker.replaced"
	probeFenced       = "worker.fenced"
	probeRestored     = "worker.restored"
	probeResumed      = "worker.resumed"
	probePurged       = "worker.purged"
	probeTopicDeleted = "operator.topic-deleted"
	probeExamined     = "driver.exam-passed"
	probeDenied       = "user.denied"
)

// Probes lists the probes of the clients and the workloads.
func Probes() []host.ProbeInfo {
	return append(client.Probes(), []host.ProbeInfo{
		{Name: probeSent, Help: "a worker's output is acknowledged, and its offsets not yet sent", Stalls: true},
		{Name: probeOffsetsSent, Help: "a worker has sent its offsets, and not yet asked to commit", Stalls: true},
		{Name: probeCommitted, Help: "a worker has learned that its transaction committed"},
		{Name: probeHasty, Help: "a worker is about to abort without waiting for its output"},
		{Name: probeCrashed, Help: "a worker crashes itself"},
		{Name: probeFroze, Help: "a worker freezes"},
		{Name: probeReplaced, Help: "a frozen worker is replaced under its transactional id"},
		{Name: probeFenced, Help: "a worker lost its producer to a fatal error"},
		{Name: probeRestored, Help: "a worker rebuilt a store from nothing"},
		{Name: probeResumed, Help: "a worker brought a cleanly closed store up to date"},
		{Name: probePurged, Help: "a worker deleted the records it had committed from a repartition topic"},
		{Name: probeTopicDeleted, Help: "the operator deleted a topic under an open transaction"},
		{Name: probeExamined, Help: "a healed cluster passed its exam"},
		{Name: probeDenied, Help: "a user's request was denied"},
	}...)
}

package txn

import "github.com/oncesim/oncesim/sim/host"

// Probes that the partition leader marks.
const (
	ProbeProduced      = "txn.produced"
	ProbeChecked       = "txn.checked"
	ProbeMarkerWritten = "txn.marker-written"
)

const (
	probeAdded          = "txn.partitions-added"
	probeDeciding       = "txn.deciding"
	probePrepared       = "txn.prepared"
	probeReplying       = "txn.replying"
	probeBetweenMarkers = "txn.between-markers"
	probeMarkerResent   = "txn.marker-resent"
	probeCompleting     = "txn.completing"
	probeCompleted      = "txn.completed"
	probeResumed        = "txn.resumed"
	probeTimedOut       = "txn.timed-out"
	probeFenced         = "txn.fenced"
	probeExhausted      = "txn.epoch-exhausted"
	probeEndRetried     = "txn.end-retried"
	probeExpired        = "txn.id-expired"
)

// Probes lists the steps of a transaction.
func Probes() []host.ProbeInfo {
	return []host.ProbeInfo{
		{Name: probeAdded, Help: "the coordinator logged new partitions of a transaction", Stalls: true},
		{Name: ProbeChecked, Help: "a partition leader heard from the coordinator that it may append, and has not yet", Stalls: true},
		{Name: ProbeProduced, Help: "a partition leader committed a transactional write, and has not replied", Stalls: true},
		{Name: probeDeciding, Help: "the coordinator is about to log a commit or an abort", Stalls: true},
		{Name: probePrepared, Help: "the decision is logged; no marker and no reply has been sent", Stalls: true},
		{Name: probeReplying, Help: "the coordinator is about to answer EndTxn, and the markers are on their way", Stalls: true},
		{Name: ProbeMarkerWritten, Help: "a partition leader committed a marker, and has not replied", Stalls: true},
		{Name: probeBetweenMarkers, Help: "one node has written its markers, and the others have not been sent theirs", Stalls: true},
		{Name: probeMarkerResent, Help: "the coordinator has to send a marker again"},
		{Name: probeCompleting, Help: "all markers are written, and the coordinator has not logged that", Stalls: true},
		{Name: probeCompleted, Help: "the coordinator logged a transaction as complete"},
		{Name: probeResumed, Help: "a new coordinator took over a prepared transaction"},
		{Name: probeTimedOut, Help: "the coordinator aborted an overdue transaction"},
		{Name: probeFenced, Help: "the coordinator refused a producer with an old epoch"},
		{Name: probeExhausted, Help: "a producer ran out of epochs and got a new id"},
		{Name: probeEndRetried, Help: "the coordinator answered a repeated EndTxn with success"},
		{Name: probeExpired, Help: "the coordinator forgot an idle transactional id"},
	}
}

package client

import "github.com/oncesim/oncesim/sim/host"

const (
	probeRequestTimedOut  = "client.request-timed-out"
	probeRetriedInDoubt   = "client.retried-in-doubt"
	probeFiveInFlight     = "client.five-in-flight"
	probeOutOfOrder       = "client.out-of-order"
	probeGarbled          = "client.batch-garbled"
	probeSequenceWrapped  = "client.sequence-wrapped"
	probeDeliveryTimedOut = "client.delivery-timed-out"
	probeEpochBumped      = "client.epoch-bumped"
	probeEpochRenewed     = "client.epoch-renewed"
	probeAbortedSkipped   = "client.aborted-skipped"
	probeEmptyBatch       = "client.empty-batch"
	probeOffsetReset      = "client.offset-reset"
	probeEpochChecked     = "client.leader-epoch-checked"
	probeUnstableOffsets  = "client.unstable-offsets"
	probeSessionLost      = "client.fetch-session-lost"
	probeHintFollowed     = "client.leader-hint-followed"
	probeEvicted          = "client.evicted"
	probeRevoked          = "client.revoked"
)

// Probes lists the moments that the client marks.
func Probes() []host.ProbeInfo {
	return []host.ProbeInfo{
		{Name: probeRequestTimedOut, Help: "a client abandoned a connection whose request timed out"},
		{Name: probeRetriedInDoubt, Help: "a batch was acknowledged after an attempt of unknown outcome"},
		{Name: probeFiveInFlight, Help: "a producer had five batches outstanding on one partition"},
		{Name: probeOutOfOrder, Help: "a batch was refused because an earlier one had been"},
		{Name: probeGarbled, Help: "a producer sent a batch with a flipped bit"},
		{Name: probeSequenceWrapped, Help: "a producer's sequence wrapped to 0"},
		{Name: probeDeliveryTimedOut, Help: "a producer gave up on a batch"},
		{Name: probeEpochBumped, Help: "an idempotent producer moved a partition to a new epoch"},
		{Name: probeEpochRenewed, Help: "a version 1 transactional producer asked for a new epoch after an abort"},
		{Name: probeAbortedSkipped, Help: "a consumer dropped the data of an aborted transaction"},
		{Name: probeEmptyBatch, Help: "a consumer met a batch that compaction had emptied"},
		{Name: probeOffsetReset, Help: "a consumer found its offset deleted, and moved to the log's start"},
		{Name: probeEpochChecked, Help: "a consumer checked its position with a new leader"},
		{Name: probeUnstableOffsets, Help: "an offset fetch had to wait for a pending transaction"},
		{Name: probeSessionLost, Help: "a consumer fetched in a session that its broker no longer had"},
		{Name: probeHintFollowed, Help: "a producer learned a partition's new leader from a refusal"},
		{Name: probeEvicted, Help: "a group member learned that it had been removed"},
		{Name: probeRevoked, Help: "a cooperative member gave up a partition"},
	}
}

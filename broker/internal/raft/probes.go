package raft

import "github.com/oncesim/oncesim/sim/host"

const (
	probeElected       = "raft.elected"
	probeVoted         = "raft.voted"
	probeDeposed       = "raft.deposed"
	probeProposalLost  = "raft.proposal-lost"
	probeReadLost      = "raft.read-lost"
	probeStaleMessage  = "raft.stale-message"
	probeTruncated     = "raft.log-truncated"
	probeFallback      = "raft.election-timeout"
	probeMemberRemoved = "raft.old-identity-removed"
	probeMemberAdded   = "raft.rebuilt-member-promoted"
	probeDamageFound   = "disk.damage-found"
	probeRepaired      = "disk.replica-repaired"
	probeShortOfSpace  = "disk.short-of-space"

	probeCheckpointBegun    = "checkpoint.begun"
	probeCheckpointPrepared = "checkpoint.prepared"
	probeCheckpointDurable  = "checkpoint.durable"

	probeRecoveryTorn     = "recovery.torn-write"
	probeRecoveryLost     = "recovery.entries-lost"
	probeRecoveryReplayed = "recovery.replayed"

	probeSnapshotSending   = "snapshot.sending"
	probeSnapshotChunk     = "snapshot.chunk-received"
	probeSnapshotStaged    = "snapshot.staged"
	probeSnapshotInstalled = "snapshot.installed"
	probeSnapshotOutlived  = "snapshot.term-outlived"
	probeSnapshotUnused    = "snapshot.unused"
)

// Probes lists this package's probes.
func Probes() []host.ProbeInfo {
	return []host.ProbeInfo{
		{Name: probeElected, Help: "a node won an election and has not applied an entry of its term yet"},
		{Name: probeVoted, Help: "a node sent its vote"},
		{Name: probeDeposed, Help: "a running leader stepped down"},
		{Name: probeProposalLost, Help: "a leader stepped down with a write in flight"},
		{Name: probeReadLost, Help: "a leader stepped down while a read waited for its quorum"},
		{Name: probeStaleMessage, Help: "a replica got a message from an earlier term"},
		{Name: probeTruncated, Help: "a new leader overwrote a follower's uncommitted entries"},
		{Name: probeFallback, Help: "a leaderless replica stood for election on its own timer"},
		{Name: probeMemberRemoved, Help: "a group removed the identity of a node that lost its data"},
		{Name: probeMemberAdded, Help: "a rebuilt node caught up and became a voter"},
		{Name: probeDamageFound, Help: "a node found that synced data was damaged"},
		{Name: probeRepaired, Help: "a replica is rid of its damaged files, ahead of the checkpoint that says so"},
		{Name: probeShortOfSpace, Help: "a node began to refuse records for lack of disk space"},
		{Name: probeCheckpointBegun, Help: "a checkpoint took its images and has synced nothing yet", Stalls: true},
		{Name: probeCheckpointPrepared, Help: "a checkpoint is written and has not replaced the last one", Stalls: true},
		{Name: probeCheckpointDurable, Help: "a checkpoint is durable and the files it replaces still exist", Stalls: true},
		{Name: probeRecoveryTorn, Help: "recovery found a torn write at the end of the write-ahead log"},
		{Name: probeRecoveryLost, Help: "a replica lost entries in a damaged frame, and must get them again"},
		{Name: probeRecoveryReplayed, Help: "a restarted node replayed its log and has not checkpointed yet", Stalls: true},
		{Name: probeSnapshotSending, Help: "a leader began to send a snapshot", Stalls: true},
		{Name: probeSnapshotChunk, Help: "a follower stored a piece of a snapshot", Stalls: true},
		{Name: probeSnapshotStaged, Help: "a follower synced a whole snapshot and has not installed it", Stalls: true},
		{Name: probeSnapshotInstalled, Help: "a follower installed a snapshot and has not synced that fact"},
		{Name: probeSnapshotOutlived, Help: "a snapshot's transfer ended after the term of its sender"},
		{Name: probeSnapshotUnused, Help: "a follower threw away a snapshot that was cut short, or that came too late"},
	}
}

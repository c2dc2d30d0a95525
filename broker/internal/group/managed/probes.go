package managed

import "github.com/oncesim/oncesim/sim/host"

const (
	probeRetargeted         = "group.retargeted"
	probeRevoking           = "group.revoking"
	probeWithheld           = "group.withheld"
	probeGranted            = "group.granted"
	probeRegained           = "group.regained"
	probeAnswerLost         = "group.answer-lost"
	probeEpochFenced        = "group.epoch-fenced"
	probeRejoined           = "group.rejoined"
	probeSessionExpired     = "group.heartbeats-ended"
	probeRevocationOverdue  = "group.revocation-overdue"
	probeInstanceUnreleased = "group.instance-unreleased"
	probeStaticReturned     = "group.static-returned"
	probeRegexFollowed      = "group.regex-followed"
	probeOldEpochCommitted  = "group.old-epoch-committed"
	probeOldEpochRefused    = "group.old-epoch-refused"
	probeRestoredRevoking   = "group.restored-revoking"
	probeNotReady           = "group.not-ready"
	probeStandbyPromoted    = "group.standby-promoted"
)

// Probes lists the moments that the rules mark.
func Probes() []host.ProbeInfo {
	return []host.ProbeInfo{
		{Name: probeRetargeted, Help: "the broker made a new target assignment, which is not stored yet"},
		{Name: probeRevoking, Help: "a member is to be told to give partitions or tasks up"},
		{Name: probeWithheld, Help: "a member had to wait for a partition or task that another still held"},
		{Name: probeGranted, Help: "a member got a partition or task, which is not stored yet"},
		{Name: probeRegained, Help: "a member got back what it had just given up"},
		{Name: probeAnswerLost, Help: "a heartbeat was accepted in its member's previous epoch"},
		{Name: probeEpochFenced, Help: "a heartbeat was refused for its member epoch"},
		{Name: probeRejoined, Help: "a member that the group still had joined again"},
		{Name: probeSessionExpired, Help: "a silent member was removed from a consumer or Streams group"},
		{Name: probeRevocationOverdue, Help: "a member was removed for holding on past its rebalance timeout"},
		{Name: probeInstanceUnreleased, Help: "a static member was refused because its earlier instance had not left"},
		{Name: probeStaticReturned, Help: "a static member took over what its earlier instance had left"},
		{Name: probeRegexFollowed, Help: "the topics that fit a member's regular expression changed"},
		{Name: probeOldEpochCommitted, Help: "a commit in an old member epoch passed, for partitions held since then"},
		{Name: probeOldEpochRefused, Help: "a commit in an old member epoch named a partition not held since then"},
		{Name: probeRestoredRevoking, Help: "a new coordinator loaded a member in the middle of a revocation"},
		{Name: probeNotReady, Help: "a Streams group's topics were missing, or had the wrong partition counts"},
		{Name: probeStandbyPromoted, Help: "a task's standby was chosen to become active"},
	}
}

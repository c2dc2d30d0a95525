package group

import (
	"github.com/oncesim/oncesim/broker/internal/group/managed"
	"github.com/oncesim/oncesim/sim/host"
)

const (
	probeRebalancing    = "group.rebalancing"
	probeJoined         = "group.joined"
	probeAssigned       = "group.assigned"
	probeSessionExpired = "group.session-expired"
	probeStaticReplaced = "group.static-replaced"
	probeRestored       = "group.restored"
	probeCommitFenced   = "group.commit-fenced"
	probeOffsetsPending = "group.offsets-pending"
	probeUnstableFetch  = "group.unstable-fetch"
)

// Probes lists the moments that this package marks.
func Probes() []host.ProbeInfo { return append(ownProbes(), managed.Probes()...) }

func ownProbes() []host.ProbeInfo {
	return []host.ProbeInfo{
		{Name: probeRebalancing, Help: "a group began to rebalance"},
		{Name: probeJoined, Help: "a new generation formed, and has no assignment yet"},
		{Name: probeAssigned, Help: "an assignment is stored, and no member has heard of it yet"},
		{Name: probeSessionExpired, Help: "a silent member was removed from its group"},
		{Name: probeStaticReplaced, Help: "a static member took the place of its earlier instance"},
		{Name: probeRestored, Help: "a new coordinator loaded a group that has members"},
		{Name: probeCommitFenced, Help: "an offset commit was refused for its member or generation"},
		{Name: probeOffsetsPending, Help: "a transaction's offsets are stored, before the reply", Stalls: true},
		{Name: probeUnstableFetch, Help: "a stable offset fetch met an unfinished transaction"},
	}
}

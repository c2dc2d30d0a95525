package cluster

import "github.com/oncesim/oncesim/sim/host"

const (
	probeLoading       = "coordinator.loading"
	probeLoadAbandoned = "coordinator.load-abandoned"
	probeTermOutlived  = "raft.term-outlived"
	probeLeadsAgain    = "raft.term-outlived-leading"
)

// termProbes mark work that belongs to one term, and may go on beyond it.
func termProbes() []host.ProbeInfo {
	return []host.ProbeInfo{
		{Name: probeLoading, Help: "a new coordinator has read part of its log", Stalls: true},
		{Name: probeLoadAbandoned, Help: "a coordinator's term ended while it read its log"},
		{Name: probeTermOutlived, Help: "a task came to write or to confirm in a term that is over"},
		{Name: probeLeadsAgain, Help: "a task outlived its term, on a node that leads again in a later one"},
	}
}

// noteTerm marks a task that acts for a term which has ended.
func (r *Replica) noteTerm(term uint64) {
	switch serving := r.Group.ServingTerm(); {
	case term == 0 || term == serving:
	case serving == 0:
		r.node.Host.Probe(probeTermOutlived)
	default:
		r.node.Host.Probe(probeLeadsAgain)
	}
}

// Package controller chooses who should lead a partition that has no leader. It
// runs on the leader of the metadata group, and only advises: the chosen node
// still has to win raft's election. It imports only host and peer.
package controller

import (
	"github.com/oncesim/oncesim/broker/internal/peer"
	"github.com/oncesim/oncesim/sim/host"
)

const (
	// ProbeReassigned marks the choice of a successor.
	ProbeReassigned = "controller.successor-chosen"

	// The other nodes notice a death up to a tick or two after the controller,
	// and ignore candidates until then.
	firstAskTick = 2
	askEvery     = 3
	// After this many attempts, more would only disturb raft's own elections.
	maxAsks = 3
)

// Probes lists this package's probes.
func Probes() []host.ProbeInfo {
	return []host.ProbeInfo{{Name: ProbeReassigned, Help: "the controller asked a replica to lead a leaderless partition"}}
}

// Vacancy is the controller's memory of one partition. The zero value is a
// partition that has a leader.
type Vacancy struct {
	ticks, asks int
	asked       peer.Set
}

// Cluster is what the controller sees during one tick.
type Cluster struct {
	Alive peer.Set
	// Load counts the partitions that each node leads, by node id.
	Load [peer.MaxNodes + 1]int
}

// Tick counts one tick without a leader, and returns the node to ask now, or 0.
// It prefers one that was in sync, then one not asked yet, then the least loaded.
func (v *Vacancy) Tick(c *Cluster, inSync peer.Set) int32 {
	if v.ticks++; v.asks == maxAsks || v.ticks < firstAskTick+v.asks*askEvery {
		return 0
	}
	for _, candidates := range [...]peer.Set{inSync &^ v.asked, inSync, ^v.asked, c.Alive} {
		if node := c.leastLoaded(candidates & c.Alive); node != 0 {
			v.asks++
			v.asked = v.asked.With(node)
			c.Load[node]++
			return node
		}
	}
	return 0
}

func (c *Cluster) leastLoaded(nodes peer.Set) (best int32) {
	for node := int32(1); node <= peer.MaxNodes; node++ {
		if nodes.Has(node) && (best == 0 || c.Load[node] < c.Load[best]) {
			best = node
		}
	}
	return best
}

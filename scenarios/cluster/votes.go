package cluster

import (
	"slices"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/sim"
)

// auditVotes holds each node to the votes of its earlier processes, and notes
// those of the ones about to crash. Clients would see a forgotten vote only
// after a second candidate and a second leader in the same term.
func (c *Simulated) auditVotes(v view, crashing []*sim.Machine) {
	for i, m := range c.nodes {
		votes, crashes := c.members[m].votes, slices.Contains(crashing, m)
		audit := func(r broker.ReplicaStatus) {
			if r.FirstTerm < votes[r.Group] {
				c.judgeRecovery(m, "had forgotten a term in which it voted")
			}
			if crashes && r.VotedIn > 0 {
				votes[r.Group] = r.VotedIn
			}
		}
		if v[i].Metadata.FirstTerm == 0 { // down, or still recovering
			continue
		}
		audit(v[i].Metadata)
		for _, p := range v[i].Partitions {
			audit(p.ReplicaStatus)
		}
	}
}

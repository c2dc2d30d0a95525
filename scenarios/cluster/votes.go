package cluster

import (
	"fmt"
	"slices"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/sim"
)

// promises is what a node's crashed processes have promised, by raft group.
type promises struct {
	incarnation uint64
	// votedIn is the last term with a vote.
	votedIn      map[uint64]uint64
	acknowledged map[uint64]acknowledgement
}

type acknowledgement struct{ term, index uint64 }

// auditVotes holds each node to the votes and acknowledgements of its earlier
// processes, and notes those of the ones about to crash. Clients would see one
// forgotten only if an election then went a particular way.
func (c *Simulated) auditVotes(v view, crashing []*sim.Machine) {
	for i, m := range c.nodes {
		if v[i].Metadata.FirstTerm == 0 { // down, or still recovering
			continue
		}
		made := &c.members[m].promises
		if made.incarnation != v[i].Incarnation {
			*made = promises{v[i].Incarnation, map[uint64]uint64{}, map[uint64]acknowledgement{}}
		}
		audit := func(r broker.ReplicaStatus) {
			if loss := made.brokenBy(r); loss != "" && c.syncs() {
				c.failAssertion(loss, soundRecovery, "after a restart %s %s", m.Name(), loss)
			}
			if term := c.watcher.group(r.Group).lastVotes[v[i].Member]; term > max(r.FirstTerm, r.VotedIn) {
				c.failInvariant("A node knows of each vote that it has given.",
					fmt.Sprintf("%s voted in term %d of group %d, and does not show it", m.Name(), term, r.Group))
			}
			if slices.Contains(crashing, m) {
				made.note(r)
			}
		}
		audit(v[i].Metadata)
		for _, p := range v[i].Partitions {
			audit(p.ReplicaStatus)
		}
	}
}

func (p *promises) note(r broker.ReplicaStatus) {
	if r.VotedIn > 0 {
		p.votedIn[r.Group] = r.VotedIn
	}
	if r.Acknowledged > 0 {
		p.acknowledged[r.Group] = acknowledgement{r.AcknowledgedIn, r.Acknowledged}
	}
}

func (p *promises) brokenBy(r broker.ReplicaStatus) (loss string) {
	acknowledged := p.acknowledged[r.Group]
	switch {
	case r.FirstTerm < p.votedIn[r.Group]:
		return "had forgotten a term in which it voted"
	case r.FirstTerm <= acknowledged.term && r.FirstIndex < acknowledged.index:
		// A later leader may have replaced the entries, and a replica that knows of their loss leaves the term.
		return "had lost entries that it acknowledged, and did not know it"
	}
	return ""
}

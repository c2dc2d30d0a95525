package raft

import (
	"fmt"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/oncesim/oncesim/broker/internal/observe"
)

// Identity names this node's replica of a group to an observer.
func (e *Engine) Identity(id GroupID, name string) observe.Replica {
	return observe.Replica{Group: uint64(id), Name: name, Member: uint64(e.self), Node: e.self.Node()}
}

func (g *Group) identity() observe.Replica { return g.engine.Identity(g.id, g.name) }

// Unfinished counts the proposals, reads and snapshots that are under way.
func (g *Group) Unfinished() int {
	return len(g.proposals) + len(g.reads.waiting) + g.transfers.sending + g.transfers.repairing
}

// ObserveRead reports an answer that must reflect all that was committed before a moment.
func (g *Group) ObserveRead(since observe.Moment) {
	if o := g.engine.config.Observer; o != nil {
		o.Read(g.identity(), g.stored.applied.index, since)
	}
}

// Moment is the observer's time, or 0 if there is no observer.
func (g *Group) Moment() observe.Moment {
	if o := g.engine.config.Observer; o != nil {
		return o.Now()
	}
	return 0
}

func (g *Group) observeSent(m *pb.Message) {
	if o := g.engine.config.Observer; o != nil && m.Type == pb.MsgVoteResp && !m.Reject {
		o.Voted(g.identity(), m.Term, m.To)
	}
}

func (g *Group) observeElected() {
	if o := g.engine.config.Observer; o != nil {
		o.Elected(g.identity(), g.leadingTerm, g.stored.lastIndex())
	}
}

func (g *Group) observeState() {
	if o := g.engine.config.Observer; o != nil {
		o.Reached(g.identity(), g.stored.applied.index, g.stored.digest, g.machine)
	}
}

func (e *Engine) observeDropped(id GroupID) {
	if o := e.config.Observer; o != nil {
		o.Dropped(uint64(id))
	}
}

// Leftover names something that the engine would not hold if the cluster were
// whole and at rest, or is empty. It changes nothing.
func (e *Engine) Leftover() string {
	files, bytes := e.log.Stored()
	// Headers and receipts take more room than the smallest records.
	const overhead = 8
	switch {
	case files != 1 || bytes > overhead*int64(e.checkpointAt()):
		return fmt.Sprintf("%d files of write-ahead log, the last of %d bytes", files, bytes)
	case len(e.held) > 0:
		return "messages that wait for a sync"
	case e.short != 0:
		return "word that a node is short of space"
	case len(e.groups) != len(e.byID) || slices.ContainsFunc(e.groups, func(g *Group) bool { return g.dropped }):
		return "a group that was dropped"
	}
	claims, followed := 0, 0
	for _, byGroup := range e.claims {
		claims += len(byGroup)
	}
	for _, g := range e.groups {
		if leftover := g.leftover(); leftover != "" {
			return leftover + " in " + g.name
		}
		if g.leadingTerm == 0 {
			followed++
		}
	}
	if claims != followed {
		return fmt.Sprintf("%d claims to lead the %d groups that it follows", claims, followed)
	}
	return ""
}

func (g *Group) leftover() string {
	switch {
	case g.leadingTerm == 0 && !g.leaderVouches():
		return "an election"
	case g.repairs.damaged != 0:
		return "word of damage"
	case g.changingMembers || len(g.stored.conf.Learners) > 0:
		return "a change of members"
	case len(g.stored.conf.Voters) != int(g.engine.mesh.Size()):
		return "other voters than the nodes"
	case g.transfers.staged != nil || g.stored.image != nil:
		return "an image"
	case g.stored.applied.index > g.firstIndex && g.acknowledged.index == 0:
		return "entries that it has not acknowledged"
	}
	return ""
}

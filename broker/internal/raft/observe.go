package raft

import (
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

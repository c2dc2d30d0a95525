package raft

import (
	"cmp"
	"fmt"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/oncesim/oncesim/broker/internal/datadir"
	"github.com/oncesim/oncesim/broker/internal/peer"
)

// replaceMembers takes the next step toward replacing the old identity of a
// node that lost its data, and reports whether there is one. The steps are
// single changes: remove the old identity, add the new one as a learner, and
// make it a voter once it has caught up.
func (g *Group) replaceMembers(caughtUpLearner peer.ID) bool {
	if g.changingMembers {
		return true
	}
	if caughtUpLearner != 0 {
		return g.proposeMemberChange(pb.ConfChangeAddNode, caughtUpLearner)
	}
	mesh := g.engine.mesh
	for node := int32(1); node <= mesh.Size(); node++ {
		if !mesh.Alive(node) {
			continue
		}
		switch current, member := mesh.CurrentID(node), g.memberOn(node); member {
		case current:
		case 0:
			return g.proposeMemberChange(pb.ConfChangeAddLearnerNode, current)
		default:
			return g.proposeMemberChange(pb.ConfChangeRemoveNode, member)
		}
	}
	return false
}

// CurrentMembers returns the latest raft id known for each node.
func (g *Group) CurrentMembers(founders []uint64) []uint64 {
	members := make([]uint64, len(founders))
	for i, founder := range founders {
		node := int32(i + 1)
		members[i] = uint64(cmp.Or(g.engine.mesh.CurrentID(node), g.memberOn(node), peer.ID(founder)))
	}
	return members
}

func (g *Group) memberOn(node int32) peer.ID {
	for _, members := range [...][]uint64{g.stored.conf.Voters, g.stored.conf.Learners} {
		if i := slices.IndexFunc(members, func(id uint64) bool { return peer.ID(id).Node() == node }); i >= 0 {
			return peer.ID(members[i])
		}
	}
	return 0
}

func (g *Group) liveVoters() (live peer.Set) {
	for _, id := range g.stored.conf.Voters {
		if node := peer.ID(id).Node(); g.engine.mesh.Alive(node) {
			live = live.With(node)
		}
	}
	return live
}

func (g *Group) proposeMemberChange(kind pb.ConfChangeType, id peer.ID) bool {
	g.changingMembers = g.raw.ProposeConfChange(pb.ConfChange{Type: kind, NodeID: uint64(id)}) == nil
	g.touch()
	return true
}

func (g *Group) applyMemberChange(data []byte) error {
	var change pb.ConfChange
	if err := change.Unmarshal(data); err != nil {
		return fmt.Errorf("%w: a change of members: %w", datadir.ErrDamaged, err)
	}
	g.stored.conf = *g.raw.ApplyConfChange(change)
	if !g.changingMembers {
		return nil
	}
	g.changingMembers = false
	h := g.engine.host
	if h.Tracing() {
		h.Trace("members", "group", g.name, "change", change.Type.String(), "peer", peer.ID(change.NodeID).Node())
	}
	switch change.Type {
	case pb.ConfChangeRemoveNode:
		h.Probe(probeMemberRemoved)
	case pb.ConfChangeAddNode:
		h.Probe(probeMemberAdded)
	}
	return nil
}

package raft

import (
	"fmt"
	"slices"

	etcd "go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/oncesim/oncesim/broker/internal/peer"
	"github.com/oncesim/oncesim/broker/internal/wal"
	"github.com/oncesim/oncesim/sim/host"
)

// MetadataGroup is the one group to which any node may propose. Its commands
// are judged as they are applied, so it does not matter in which term they land.
const MetadataGroup GroupID = 0

// Group is this node's replica of one raft group.
type Group struct {
	engine  *Engine
	id      GroupID
	name    string
	raw     *etcd.RawNode
	outbox  outbox
	stored  *storedGroup
	machine Machine

	role etcd.StateType
	lead peer.ID
	// leadingTerm is the term that this replica won, and serving is whether it
	// has applied an entry of that term.
	leadingTerm uint64
	serving     bool
	inSync      peer.Set

	dirty, dropped bool
	// probing says that an empty append may now be a search for a follower's position.
	probing bool
	// ticket covers the last write that must be synced before this replica answers.
	ticket         wal.Ticket
	writes         writes
	lastCheckpoint uint64
	// votedIn is the last term in which this process sent a vote, and firstTerm
	// the one that it found on disk.
	votedIn, firstTerm uint64
	// acknowledged is the last index that this process reported as synced, with the
	// term in which it did, and firstIndex is where the log that it found on disk ended.
	acknowledged position
	firstIndex   uint64

	proposals []*Proposal
	reads     readQueue
	changed   host.Signal // the leader changed
	copied    host.Signal // a replica has synced more of the log

	// progress is what each node last shared, by node id.
	progress [peer.MaxNodes + 1]int64
	heard    [peer.MaxNodes + 1]heard

	timers
	changingMembers bool
	transfers       snapshotTransfers
	repairs         repairs
}

func newGroup(e *Engine, id GroupID, name string, stored *storedGroup, machine Machine) (*Group, error) {
	stored.image, stored.listed = nil, nil
	raw, err := etcd.NewRawNode(&etcd.Config{
		ID:                        uint64(e.self),
		ElectionTick:              e.config.ElectionTicks,
		HeartbeatTick:             1,
		Storage:                   stored,
		Applied:                   stored.applied.index,
		AsyncStorageWrites:        true,
		MaxSizePerMsg:             uint64(e.config.AppendBytes),
		MaxInflightMsgs:           e.config.AppendsInFlight,
		MaxInflightBytes:          8 << 20,
		CheckQuorum:               true,
		PreVote:                   true,
		ReadOnlyOption:            etcd.ReadOnlySafe,
		DisableProposalForwarding: id != MetadataGroup,
		Logger:                    assertionsOnly{},
	})
	if err != nil {
		return nil, fmt.Errorf("opening raft group %s: %w", name, err)
	}
	g := &Group{engine: e, id: id, name: name, raw: raw, stored: stored, machine: machine, firstTerm: stored.term}
	g.outbox = outboxOf(raw)
	g.firstIndex = stored.lastIndex()
	g.restartElectionTimer(id == MetadataGroup)
	return g, nil
}

// ID is the group's id.
func (g *Group) ID() GroupID { return g.id }

// ServingTerm is the term in which this replica leads with all earlier entries
// applied, or 0.
func (g *Group) ServingTerm() uint64 {
	if g.serving {
		return g.leadingTerm
	}
	return 0
}

// Applied is the index of the last entry applied, and a hash of all up to it.
func (g *Group) Applied() (index, digest uint64) { return g.stored.applied.index, g.stored.digest }

// Terms are the one with which this process started, and the last in which it
// voted for another node, or 0.
func (g *Group) Terms() (first, votedIn uint64) { return g.firstTerm, g.votedIn }

// Acknowledged is where the log ended when this process started, and the last
// index that it has reported as synced, with the term in which it did.
func (g *Group) Acknowledged() (firstIndex, index, term uint64) {
	return g.firstIndex, g.acknowledged.index, g.acknowledged.term
}

// IsVoter is false on a node that is still being rebuilt.
func (g *Group) IsVoter() bool { return slices.Contains(g.stored.conf.Voters, uint64(g.engine.self)) }

// MoveLeadership hands the group to another node, if this one leads it.
func (g *Group) MoveLeadership(node int32) {
	if mesh := g.engine.mesh; g.serving && node >= 1 && node <= mesh.Size() {
		g.raw.TransferLeader(uint64(mesh.CurrentID(node)))
		// Only ticks end a transfer that fails.
		g.wakeFor(g.engine.config.ElectionTicks + 1)
		g.touch()
	}
}

// step gives etcd a message. It refuses only stale or stray ones, which raft
// treats as lost.
func (g *Group) step(m *pb.Message) {
	_ = g.raw.Step(*m)
	if m.Type == pb.MsgAppResp {
		g.copied.Broadcast()
	}
	g.touch()
}

// touch has the pump look at the group.
func (g *Group) touch() {
	g.asleep = false
	if !g.dirty {
		g.dirty = true
		g.engine.dirty = append(g.engine.dirty, g)
		g.engine.requestPump()
	}
}

func (g *Group) snapshot() snapshot {
	return snapshot{at: g.stored.applied, conf: g.stored.conf, digest: g.stored.digest, image: g.machine.Image()}
}

// forgetThrough drops applied entries, unless a follower that is receiving a
// snapshot will need them next.
func (g *Group) forgetThrough(index uint64) {
	if !g.transfers.needEntries() {
		g.stored.forgetThrough(index)
	}
}

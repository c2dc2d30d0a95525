package raft

import (
	"encoding/binary"
	"fmt"
	"math/bits"

	"github.com/cespare/xxhash/v2"
	etcd "go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/oncesim/oncesim/broker/internal/peer"
	"github.com/oncesim/oncesim/broker/internal/wal"
)

// heldMessages are promises, such as votes and acknowledgements, that may be
// made only once the write behind them is durable.
type heldMessages struct {
	group    *Group
	ticket   wal.Ticket
	messages []pb.Message
}

// drain does all the work that etcd has ready for this group.
func (g *Group) drain() error {
	for !g.dropped {
		g.issueRead()
		if !g.raw.HasReady() {
			break
		}
		ready := g.ready()
		if err := g.handle(&ready); err != nil {
			return fmt.Errorf("%s: %w", g.name, err)
		}
		g.engine.spareLists.give(ready.Messages)
		g.assertSettled()
	}
	return nil
}

func (g *Group) handle(ready *etcd.Ready) error {
	g.assertMayPersist(ready)
	if err := g.persist(ready); err != nil {
		return err
	}
	if err := g.observeRole(ready.SoftState); err != nil {
		return err
	}
	for i := range ready.Messages {
		switch m := &ready.Messages[i]; m.Type {
		case pb.MsgStorageAppend:
			g.sendOnceDurable(m.Responses)
		case pb.MsgStorageApply:
			if err := g.apply(m.Entries); err != nil {
				return err
			}
			g.step(&m.Responses[0])
		case pb.MsgVote:
			// A candidate could win on the votes of others, forget the term in a
			// crash, and lead it a second time.
			g.sendOnceDurable([]pb.Message{*m})
		case pb.MsgSnap:
			g.sendSnapshot(peer.ID(m.To))
		case pb.MsgApp:
			if len(m.Entries) == 0 && !g.probing && g.id != MetadataGroup {
				// This only says that more is committed, and such messages would be half of
				// all. The next entries say it too, or else a heartbeat once the group is quiet.
				g.commitUntoldTicks = quietTicks
			} else {
				g.send(m)
			}
		default:
			g.send(m)
		}
	}
	g.probing = false
	g.reads.confirm(ready.ReadStates)
	// A lone voter is given its commit index at once, and after a restart that is
	// an old one until it has committed an entry of its own.
	if g.serving || len(g.stored.conf.Voters) > 1 {
		g.reads.release(g.stored.applied.index)
	}
	return nil
}

// persist appends to the write-ahead log. A commit index alone needs no sync,
// but its record precedes any that applying it leads to.
func (g *Group) persist(ready *etcd.Ready) error {
	s, log := g.stored, g.engine.log
	hasState, hasSnapshot := !etcd.IsEmptyHardState(ready.HardState), !etcd.IsEmptySnap(ready.Snapshot)
	if !hasState && !hasSnapshot && len(ready.Entries) == 0 {
		return nil
	}
	if hasState {
		if ready.Term != s.term || ready.Vote != s.vote {
			g.restartElectionTimer(false)
		}
		s.term, s.vote, s.commit = ready.Term, ready.Vote, ready.Commit
	}
	if hasSnapshot {
		if err := g.installStaged(); err != nil {
			return err
		}
	}
	if len(ready.Entries) > 0 && s.append(ready.Entries) {
		g.engine.host.Probe(probeTruncated)
	}
	writeAppendRecord(log.Records(), g.id, s, ready.Entries)
	writeSummary(log.Summary(), g.id, s)
	if ready.MustSync || hasSnapshot {
		g.ticket = log.RequestSync()
	}
	return nil
}

func (g *Group) sendOnceDurable(messages []pb.Message) {
	if e := g.engine; g.ticket > e.log.Durable() {
		e.held = append(e.held, heldMessages{g, g.ticket, messages})
		return
	}
	g.sendAll(messages)
}

// sendAll uses the list up.
func (g *Group) sendAll(messages []pb.Message) {
	for i := range messages {
		g.send(&messages[i])
	}
	g.engine.spareLists.give(messages)
}

func (e *Engine) releaseHeld() {
	e.willPump = e.mesh != nil
	waiting := e.held[:0]
	for _, h := range e.held {
		if h.ticket > e.log.Durable() {
			waiting = append(waiting, h)
		} else if !h.group.dropped {
			h.group.sendAll(h.messages)
		}
	}
	clear(e.held[len(waiting):])
	e.held = waiting
	if e.willPump {
		e.pump()
	}
}

func (g *Group) observeRole(soft *etcd.SoftState) error {
	if soft == nil {
		return nil
	}
	h := g.engine.host
	wasLeader := g.role == etcd.StateLeader
	g.role, g.lead = soft.RaftState, peer.ID(soft.Lead)
	g.changed.Broadcast()
	if wasLeader {
		h.Probe(probeDeposed)
		if len(g.proposals) > 0 {
			h.Probe(probeProposalLost)
		}
		if len(g.reads.waiting) > 0 {
			h.Probe(probeReadLost)
		}
	}
	if err := g.resign(); err != nil {
		return err
	}
	if g.role == etcd.StateLeader {
		g.leadingTerm, g.inSync = g.stored.term, g.liveVoters()
		g.claim()
		if h.Tracing() {
			h.Trace("leader", "group", g.name, "term", g.leadingTerm)
		}
		g.observeElected()
		h.Probe(probeElected)
	}
	return nil
}

// resign ends whatever relied on the last leader.
func (g *Group) resign() error {
	g.abandonProposals()
	g.reads.leaderChanged()
	if g.leadingTerm == 0 {
		return nil
	}
	if h := g.engine.host; h.Tracing() {
		h.Trace("follower", "group", g.name, "term", g.stored.term)
	}
	wasServing := g.serving
	g.leadingTerm, g.serving, g.changingMembers = 0, false, false
	g.restartElectionTimer(false)
	g.claim()
	if wasServing {
		return g.machine.Lead(0)
	}
	return nil
}

func (g *Group) apply(entries []pb.Entry) error {
	s := g.stored
	for i := range entries {
		entry := &entries[i]
		g.assertMayApply(entry)
		s.applied = position{entry.Index, entry.Term}
		s.digest = (bits.RotateLeft64(s.digest, 23) ^ xxhash.Sum64(entry.Data) + s.applied.term) * 0x9e3779b97f4a7c15
		if err := g.applyEntry(entry); err != nil {
			return err
		}
		g.observeState()
		if !g.serving && entry.Term == g.leadingTerm {
			g.serving = true
			g.changed.Broadcast()
			if err := g.machine.Lead(g.leadingTerm); err != nil {
				return err
			}
		}
	}
	if keep := uint64(g.engine.config.CatchUpEntries); s.applied.index-s.base.index > 2*keep {
		g.forgetThrough(s.applied.index - keep)
	}
	// A follower cannot hold the writers back, and has nobody to keep entries for.
	if g.leadingTerm == 0 && g.engine.backlogged() {
		g.forgetThrough(s.applied.index)
	}
	g.assertBounded()
	return nil
}

func (g *Group) applyEntry(entry *pb.Entry) error {
	if entry.Type == pb.EntryConfChange {
		return g.applyMemberChange(entry.Data)
	}
	if len(entry.Data) == 0 {
		_, err := g.machine.Apply(entry.Term, nil)
		return err
	}
	result, err := g.machine.Apply(entry.Term, entry.Data[proposalIDSize:])
	if err == nil {
		g.finishProposal(binary.BigEndian.Uint64(entry.Data), result)
	}
	return err
}

package raft

import (
	"bytes"
	"encoding/binary"
	"slices"

	etcd "go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/oncesim/oncesim/broker/internal/assert"
	"github.com/oncesim/oncesim/broker/internal/wal"
)

// writes is which frames of the write-ahead log hold what. It is kept apart from
// the tickets that hold messages back, so that each checks the other.
type writes struct {
	// vote is the frame with the last change of term or vote.
	vote wal.Ticket
	// entries are the appends that may not be synced yet, oldest first.
	entries []appendInFrame
}

type appendInFrame struct {
	frame      wal.Ticket
	firstIndex uint64
}

func (s *storedGroup) assertOrdered() {
	assert.That(s.base.index <= s.applied.index, "only applied entries are forgotten")
	assert.That(s.applied.index <= s.commit, "only committed entries are applied")
	assert.That(s.commit <= s.lastIndex(), "the log holds what is committed")
	assert.That(s.last().index == s.lastIndex(), "the log has no gap")
	assert.That(s.last().term <= s.term, "no entry is of a later term than its replica")
}

// assertMayPersist checks a Ready against what is stored, and notes the frame that will hold it.
func (g *Group) assertMayPersist(ready *etcd.Ready) {
	s, log, w := g.stored, g.engine.log, &g.writes
	if !etcd.IsEmptyHardState(ready.HardState) {
		assert.That(ready.Term >= s.term, "the term never falls")
		assert.That(ready.Term > s.term || s.vote == 0 || ready.Vote == s.vote, "a vote stands for its term")
		assert.That(ready.Commit >= s.commit, "the commit index never falls")
		if ready.Term != s.term || ready.Vote != s.vote {
			w.vote = log.Filling()
		}
	}
	if len(ready.Entries) > 0 {
		first := ready.Entries[0].Index
		assert.That(first > s.commit, "a committed entry is never replaced")
		w.entries = slices.DeleteFunc(w.entries, func(a appendInFrame) bool { return a.frame <= log.Durable() })
		w.entries = append(w.entries, appendInFrame{log.Filling(), first})
	}
}

// assertMaySend holds a message that makes a promise to the write behind it.
func (g *Group) assertMaySend(m *pb.Message) {
	s, durable := g.stored, g.engine.log.Durable()
	if m.Reject || m.Term != s.term {
		return
	}
	switch m.Type {
	case pb.MsgVote:
		assert.That(s.vote == m.From && g.writes.vote <= durable, "a candidate has synced its own vote")
	case pb.MsgVoteResp:
		assert.That(s.vote == m.To && g.writes.vote <= durable, "a vote is synced before it is sent")
	case pb.MsgAppResp:
		assert.That(m.Index <= s.lastIndex(), "a replica acknowledges only what it has")
		for _, a := range g.writes.entries {
			assert.That(a.frame <= durable || a.firstIndex > m.Index, "entries are synced before they are acknowledged")
		}
	}
}

// assertMayApply checks the next entry, and marks the proposal that it carries as committed.
func (g *Group) assertMayApply(entry *pb.Entry) {
	s := g.stored
	assert.That(entry.Index == s.applied.index+1, "entries are applied in order")
	assert.That(entry.Index <= s.commit, "only committed entries are applied")
	assert.That(entry.Term >= s.applied.term, "the terms in a log never fall")
	assert.That(!g.serving || entry.Term == g.leadingTerm, "a serving leader has applied all of earlier terms")
	if entry.Type != pb.EntryNormal || len(entry.Data) < proposalIDSize {
		return
	}
	id := binary.BigEndian.Uint64(entry.Data)
	if i := slices.IndexFunc(g.proposals, func(p *Proposal) bool { return p.id == id }); i >= 0 {
		p := g.proposals[i]
		assert.That(bytes.Equal(entry.Data, p.data), "a command is committed as it was proposed")
		assert.That(p.term == 0 || p.term == entry.Term, "a command is committed in the term that decided it")
		p.committed = true
	}
}

// assertBounded allows a long log only during a snapshot's transfer, and for its grace.
func (g *Group) assertBounded() {
	e, t := g.engine, &g.transfers
	excused := t.sending > 0 || t.repairing > 0 || e.ticks <= t.lastSent+e.config.ElectionTicks
	kept := g.stored.applied.index - g.stored.base.index
	assert.That(excused || kept <= 2*uint64(e.config.CatchUpEntries), "the applied entries in memory are bounded")
}

// assertSettled holds between two Readys.
func (g *Group) assertSettled() {
	s, leads := g.stored, g.role == etcd.StateLeader
	s.assertOrdered()
	assert.That(leads == (g.leadingTerm != 0), "a replica has a leading term just while it leads")
	assert.That(!leads || g.leadingTerm == s.term, "a leader leads the current term")
	assert.That(g.serving == (leads && s.applied.term == s.term), "a leader serves once its own entry is applied")
	assert.That(leads || g.id == MetadataGroup || len(g.proposals) == 0, "only a leader has proposals")
}

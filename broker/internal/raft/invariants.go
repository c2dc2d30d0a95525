package raft

import (
	"bytes"
	"encoding/binary"
	"slices"

	etcd "go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/oncesim/oncesim/broker/internal/assert"
	"github.com/oncesim/oncesim/broker/internal/codec"
	"github.com/oncesim/oncesim/broker/internal/wal"
)

// writes is which frames of the write-ahead log hold what. It is kept apart from
// the tickets that hold messages back, so that each checks the other.
type writes struct {
	// vote is the frame with the last change of term or vote.
	vote wal.Ticket
	// entries are the appends that may not be synced yet, oldest first.
	entries []appendInFrame
	// checkpointed is the applied index that the last checkpoint holds.
	checkpointed uint64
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
	case pb.MsgApp:
		fits := len(m.Entries) < 2 || dataSize(m.Entries) <= g.engine.config.AppendBytes
		assert.That(fits, "only a single entry takes a message past its limit")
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
	if g.id == MetadataGroup {
		s.assertFirstCopy(entry)
	}
	if i := slices.IndexFunc(g.proposals, func(p *Proposal) bool { return p.id == id }); i >= 0 {
		p := g.proposals[i]
		assert.That(bytes.Equal(entry.Data, p.data), "a command is committed as it was proposed")
		assert.That(g.id == MetadataGroup || p.term == entry.Term, "a command is committed in the term that decided it")
		p.committed = true
	}
}

// assertBounded allows a long log only during a snapshot's transfer, and for its grace.
func (g *Group) assertBounded() {
	e, t := g.engine, &g.transfers
	excused := t.sending > 0 || t.repairing > 0 || e.ticks <= t.lastSent+e.config.ElectionTicks
	kept := g.stored.applied.index - g.stored.base.index
	assert.That(excused || kept <= 2*uint64(e.config.CatchUpEntries), "the applied entries in memory are bounded")
	mustHurry := g.leadingTerm == 0 && e.backlogged()
	assert.That(excused || !mustHurry || kept == 0, "a follower whose checkpoints lag keeps no applied entries")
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

// assertFirstCopy looks a little way back from an entry that another node may have forwarded.
func (s *storedGroup) assertFirstCopy(entry *pb.Entry) {
	const reach = 32
	earlier := s.entries[:entry.Index-s.base.index-1]
	for i := max(0, len(earlier)-reach); i < len(earlier); i++ {
		assert.That(!bytes.HasPrefix(earlier[i].Data, entry.Data[:proposalIDSize]), "a proposal is committed once")
	}
}

// assertAppended checks the log after an append. A truncation copies all of it, so there is none without need.
func (s *storedGroup) assertAppended(entries []pb.Entry, lastBefore uint64, truncated bool) {
	assert.That(s.lastIndex() == entries[len(entries)-1].Index, "the log ends with what was appended")
	assert.That(truncated == (entries[0].Index <= lastBefore), "the log is truncated just when entries are replaced")
}

// assertSent holds when a snapshot of the state at index has been sent, or has failed.
func (g *Group) assertSent(index, term uint64, delivered bool) {
	assert.That(g.transfers.sending >= 0, "each transfer ends once")
	if g.leadingTerm == term {
		assert.That(g.stored.base.index <= index, "a leader keeps the entries that follow a snapshot under way")
		assert.That(!delivered || g.transfers.needEntries(), "a follower is given time to catch up from a snapshot")
	}
}

// assertReceiving holds when a snapshot begins to arrive.
func (g *Group) assertReceiving() {
	keeps := g.transfers.repairing > 0
	assert.That(keeps || !g.filesDamaged(), "a damaged replica keeps the entries that its repair must apply again")
}

func (g *Group) assertOffered(installed bool) {
	assert.That(!installed || !g.filesDamaged(), "a replica that has taken a snapshot is sound")
}

// assertUnstored checks, on a node that is short of space, the count of what it has yet to store.
func (e *Engine) assertUnstored(short bool) {
	if !short {
		return
	}
	unstored := 0
	for _, g := range e.groups {
		if s := g.stored; !g.asleep {
			unstored += dataSize(s.entries[s.applied.index-s.base.index:])
		}
	}
	assert.That(unstored == e.unstored, "entries count against free space until they are applied")
}

// assertFreeToVote holds once a leader no longer vouches. A replica that cannot stand has no other way to forget it.
func (g *Group) assertFreeToVote() {
	assert.That(g.raw.BasicStatus().Lead == etcd.None, "a replica whose leader is gone hears candidates")
}

// assertPatient checks a new election timeout. One that is too short could end each election before its votes are in.
func (g *Group) assertPatient() {
	ticks, mayHurry := g.engine.config.ElectionTicks, g.eager && g.id == MetadataGroup
	assert.That(mayHurry || g.campaignAt >= ticks, "only the metadata's first candidate stands before the timeout")
	assert.That(g.campaignAt < 2*ticks, "a replica without a leader stands within two timeouts")
}

// assertStaged checks a snapshot before a record of the log names its files.
func (e *Engine) assertStaged(snap snapshot) {
	for _, ref := range snap.image.Files {
		assert.That(e.dir.IsSynced(ref), "a snapshot is synced before it is installed")
	}
}

// checkpointAudit is the frames of the write-ahead log that follow the latest checkpoint, and the latest durable one.
type checkpointAudit struct{ captured, durable wal.Ticket }

// assertCaptured holds when a checkpoint of some size has taken its images.
func (e *Engine) assertCaptured(size int) {
	e.checkpoints.audit.captured = e.log.Filling()
	assert.That(e.log.Size() == 0, "a checkpoint starts the write-ahead log anew")
	assert.That(e.checkpointAt() >= size, "checkpoints write no more than the log that they replace")
	for _, g := range e.groups {
		forgot := g.stored.base.index >= g.writes.checkpointed
		assert.That(forgot || g.transfers.needEntries(), "memory holds at most two checkpoints' worth of entries")
		g.writes.checkpointed = g.stored.applied.index
	}
}

func (a *checkpointAudit) observeDurable() { a.durable = a.captured }

func (a *checkpointAudit) assertCovers(frame wal.Ticket) {
	assert.That(a.durable > frame, "whoever waits for a checkpoint gets one that began after the call")
}

// assertSkipped holds an onlooker to what nodes send. One that lost its place would aim faults at the wrong bytes.
func assertSkipped(kind byte, m Message, r *codec.Reader) {
	assert.That(r.Err() == nil && kind >= messageRaft && kind <= messageForgetClaims, "a frame splits into messages")
	assert.That((m.Type != "") == (kind == messageRaft || kind == messageStand), "each message of raft's has a type")
	assert.That(m.Group == 0 || kind != messageForgetClaims && kind != messageShort, "a node's own news names no group")
}

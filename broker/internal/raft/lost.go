package raft

import (
	"cmp"
	"fmt"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/oncesim/oncesim/broker/internal/codec"
	"github.com/oncesim/oncesim/broker/internal/datadir"
	"github.com/oncesim/oncesim/broker/internal/wal"
)

// A damaged frame of the write-ahead log costs only the groups that had entries
// in it, and they keep their raft identity. The frame's summary gives each its
// term and vote, and says where its log ended. A group whose log now stops short
// of that owes the difference, and until a leader has sent it again:
//
//   - it does not stand for election, and
//   - it votes only for a candidate whose log reaches as far as its own once did.
//
// So it grants no vote that it would have refused with its log whole.

// before orders the ends of logs as an election does.
func (p position) before(other position) bool {
	return cmp.Or(cmp.Compare(p.term, other.term), cmp.Compare(p.index, other.index)) < 0
}

func (s *storedGroup) last() position {
	if n := len(s.entries); n > 0 {
		return position{s.entries[n-1].Index, s.entries[n-1].Term}
	}
	return s.base
}

// owes reports whether the log lacks entries that this replica may have acknowledged.
func (s *storedGroup) owes() bool { return s.last().before(s.owed) }

func (s *storedGroup) owe(end position) {
	if s.owed.before(end) {
		s.owed = end
	}
}

// abstains reports whether a message asks for a part in an election that this replica must not take.
func (s *storedGroup) abstains(m *pb.Message) bool {
	switch m.Type {
	case pb.MsgPreVote, pb.MsgVote:
		return s.owes() && position{m.Index, m.LogTerm}.before(s.owed)
	case pb.MsgTimeoutNow:
		return s.owes()
	}
	return false
}

// summary is a group as one record of the write-ahead log left it, without the entries.
type summary struct {
	id                 GroupID
	term, vote, commit uint64
	last               position
}

func writeSummary(w *codec.Writer, id GroupID, s *storedGroup) {
	last := s.last()
	for _, field := range [...]uint64{uint64(id), s.term, s.vote, s.commit, last.index, last.term} {
		w.Uint(field)
	}
}

func decodeSummaries(encoded []byte) ([]summary, error) {
	var list []summary
	r := codec.Reader{Buf: encoded}
	for r.More() {
		s := summary{id: GroupID(r.Uint()), term: r.Uint(), vote: r.Uint(), commit: r.Uint()}
		s.last = position{index: r.Uint(), term: r.Uint()}
		list = append(list, s)
	}
	if err := r.Err(); err != nil {
		return nil, fmt.Errorf("%w: a frame's summary: %w", datadir.ErrDamaged, err)
	}
	return list, nil
}

// replayLost does for a damaged frame what its summary allows.
func replayLost(groups map[GroupID]*storedGroup, encoded []byte, damage error) error {
	list, err := decodeSummaries(encoded)
	for _, lost := range list {
		s := groupIn(groups, lost.id)
		s.term, s.vote = lost.term, lost.vote
		if s.gap == nil && lost.last == s.last() {
			s.commit = lost.commit
			continue
		}
		s.gap = damage
		s.owe(lost.last)
	}
	return err
}

// leaveTerm follows the loss of entries. This term's leader counts on them and
// would never send them again, but a later term makes it step down.
func (s *storedGroup) leaveTerm() { s.term, s.vote = s.term+1, 0 }

// GroupsInLog lists the groups with records in the frame that holds a byte of
// the write-ahead log. It reports false if the frame has no summary.
func GroupsInLog(name string, contents []byte, offset int) ([]GroupID, bool) {
	encoded, ok := wal.SummaryAt(name, contents, offset)
	list, err := decodeSummaries(encoded)
	ids := make([]GroupID, len(list))
	for i, s := range list {
		ids[i] = s.id
	}
	return ids, ok && err == nil
}

// checkLeader compares a leader's message with what this replica has promised or
// applied. They differ only if synced entries vanished without a trace, here or
// on a majority, and raft itself would then never bring the two logs together.
func (g *Group) checkLeader(m *pb.Message) error {
	s := g.stored
	if m.Term < s.term {
		return nil
	}
	// A heartbeat commits only what this replica has acknowledged.
	if m.Type == pb.MsgHeartbeat && m.Commit > s.lastIndex() {
		return fmt.Errorf("%w: %s acknowledged entry %d, and its log now ends at %d",
			datadir.ErrDamaged, g.name, m.Commit, s.lastIndex())
	}
	if m.Type != pb.MsgApp {
		return nil
	}
	err := g.checkCommitted(position{m.Index, m.LogTerm})
	for i := 0; err == nil && i < len(m.Entries) && m.Entries[i].Index <= s.commit; i++ {
		err = g.checkCommitted(position{m.Entries[i].Index, m.Entries[i].Term})
	}
	return err
}

// checkCommitted fails if the leader has another entry where this replica has committed one.
func (g *Group) checkCommitted(theirs position) error {
	s := g.stored
	if theirs.index > s.commit {
		return nil
	}
	// Of the entries before the base, only their highest possible term is known.
	agrees := theirs.term <= s.base.term
	if term, err := s.Term(theirs.index); err == nil {
		agrees = theirs.term == term
	}
	if agrees {
		return nil
	}
	return fmt.Errorf("%w: %s committed entry %d, and its leader has another there, of term %d",
		datadir.ErrDamaged, g.name, theirs.index, theirs.term)
}

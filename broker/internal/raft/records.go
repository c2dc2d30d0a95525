package raft

import (
	"fmt"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/oncesim/oncesim/broker/internal/codec"
	"github.com/oncesim/oncesim/broker/internal/datadir"
)

// The write-ahead log and the checkpoint are both sequences of these records.
const (
	// recordAppend holds a group's term, vote and commit index, and new entries.
	recordAppend byte = iota + 1
	// recordSnapshot replaces all that came before it for a group.
	recordSnapshot
	// recordOwed holds where a group's log ended before some of it was damaged.
	recordOwed
)

// snapshot is a group at an applied position.
type snapshot struct {
	at     position
	conf   pb.ConfState
	digest uint64
	image  datadir.Image
}

// announce is the snapshot as etcd knows it.
func (s snapshot) announce() pb.Snapshot {
	return pb.Snapshot{Metadata: pb.SnapshotMetadata{Index: s.at.index, Term: s.at.term, ConfState: s.conf}}
}

func (s snapshot) encode(w *codec.Writer) {
	w.Uint(s.at.index)
	w.Uint(s.at.term)
	w.FixedList(s.conf.Voters)
	w.FixedList(s.conf.Learners)
	w.Fixed(s.digest)
	w.Bytes(s.image.State)
	w.Count(len(s.image.Files))
	for _, f := range s.image.Files {
		w.Uint(uint64(f.ID))
		w.Uint(uint64(f.Size))
		w.Uint(uint64(f.Sum))
	}
}

func decodeSnapshot(r *codec.Reader) snapshot {
	s := snapshot{at: position{index: r.Uint(), term: r.Uint()}}
	s.conf = pb.ConfState{Voters: r.FixedList(), Learners: r.FixedList()}
	s.digest = r.Fixed()
	s.image.State = slices.Clone(r.Bytes())
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		s.image.Files = append(s.image.Files, datadir.FileRef{ID: datadir.FileID(r.Uint()), Size: int64(r.Uint()), Sum: uint32(r.Uint())})
	}
	return s
}

func encodeEntries(w *codec.Writer, entries []pb.Entry) {
	w.Count(len(entries))
	if len(entries) > 0 {
		w.Uint(entries[0].Index)
	}
	for _, entry := range entries {
		w.Uint(entry.Term)
		w.Byte(byte(entry.Type))
		w.Bytes(entry.Data)
	}
}

func decodeEntries(r *codec.Reader) []pb.Entry {
	n := r.Count()
	if n == 0 {
		return nil
	}
	index := r.Uint()
	entries := make([]pb.Entry, 0, n)
	for ; n > 0 && r.Err() == nil; n, index = n-1, index+1 {
		entries = append(entries, pb.Entry{Index: index, Term: r.Uint(), Type: pb.EntryType(r.Byte()), Data: slices.Clone(r.Bytes())})
	}
	return entries
}

func skipEntries(r *codec.Reader) {
	n := r.Count()
	if n > 0 {
		r.Uint()
	}
	for range n {
		_, _, _ = r.Uint(), r.Byte(), r.Bytes()
	}
}

func writeAppendRecord(w *codec.Writer, id GroupID, s *storedGroup, entries []pb.Entry) {
	w.Byte(recordAppend)
	w.Uint(uint64(id))
	w.Uint(s.term)
	w.Uint(s.vote)
	w.Uint(s.commit)
	encodeEntries(w, entries)
}

func writeSnapshotRecord(w *codec.Writer, id GroupID, snap snapshot) {
	w.Byte(recordSnapshot)
	w.Uint(uint64(id))
	snap.encode(w)
}

func writeOwedRecord(w *codec.Writer, id GroupID, owed position) {
	w.Byte(recordOwed)
	w.Uint(uint64(id))
	w.Uint(owed.index)
	w.Uint(owed.term)
}

func groupIn(groups map[GroupID]*storedGroup, id GroupID) *storedGroup {
	if groups[id] == nil {
		groups[id] = newStoredGroup()
	}
	return groups[id]
}

func (s *storedGroup) replayAppend(id GroupID, r *codec.Reader) error {
	s.term, s.vote = r.Uint(), r.Uint()
	commit, entries := r.Uint(), decodeEntries(r)
	if s.gap != nil {
		for _, entry := range entries {
			s.owe(position{entry.Index, entry.Term})
		}
		return nil
	}
	if len(entries) > 0 {
		if first := entries[0].Index; first <= s.base.index || first > s.lastIndex()+1 {
			return fmt.Errorf("%w: entry %d does not continue the log of group %d", datadir.ErrDamaged, first, id)
		}
		s.append(entries)
	}
	if commit < s.base.index || commit > s.lastIndex() {
		return fmt.Errorf("%w: commit index %d is outside the log of group %d", datadir.ErrDamaged, commit, id)
	}
	s.commit = commit
	return nil
}

// replayRecords applies records to the groups that they name.
func replayRecords(groups map[GroupID]*storedGroup, records []byte) error {
	r := codec.Reader{Buf: records}
	for r.More() {
		kind, id := r.Byte(), GroupID(r.Uint())
		s := groupIn(groups, id)
		switch kind {
		case recordAppend:
			if err := s.replayAppend(id, &r); err != nil {
				return err
			}
		case recordSnapshot:
			snap := decodeSnapshot(&r)
			s.reset(snap)
			s.image, s.gap = &snap.image, nil
			s.listed = append(s.listed, snap.image.Files...)
		case recordOwed:
			s.owe(position{index: r.Uint(), term: r.Uint()})
		default:
			r.Fail()
		}
	}
	if err := r.Err(); err != nil {
		return fmt.Errorf("%w: %w", datadir.ErrDamaged, err)
	}
	return nil
}

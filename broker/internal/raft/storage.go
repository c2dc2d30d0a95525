package raft

import (
	etcd "go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/oncesim/oncesim/broker/internal/datadir"
)

// position is a place in a group's log.
type position struct{ index, term uint64 }

// origin is where every replica of a new group begins. Their first voters come
// from the metadata, so no entry is needed to name them.
func origin() position { return position{index: 1, term: 1} }

// storedGroup is what the write-ahead log and the checkpoint hold of a group,
// kept in memory. It is etcd's Storage.
type storedGroup struct {
	term, vote, commit uint64

	// applied, conf and digest describe the machine as it is now.
	applied position
	conf    pb.ConfState
	digest  uint64
	// image is the machine at applied, from recovery until the group opens.
	image *datadir.Image
	// listed is the files of every image that recovery has read.
	listed []datadir.FileRef

	// owed is where the log ended before some of it was damaged.
	owed position
	// gap is that damage, during the recovery that finds it. Later entries cannot be used.
	gap error

	// entries follow base.
	base    position
	entries []pb.Entry
}

func newStoredGroup() *storedGroup {
	at := origin()
	return &storedGroup{term: at.term, commit: at.index, applied: at, base: at}
}

func (s *storedGroup) lastIndex() uint64 { return s.base.index + uint64(len(s.entries)) }

// append adds entries, which may replace an uncommitted tail.
func (s *storedGroup) append(entries []pb.Entry) (truncated bool) {
	keep, lastBefore := int(entries[0].Index-s.base.index-1), s.lastIndex()
	if truncated = keep < len(s.entries); truncated {
		// etcd may still hold slices of the old tail.
		s.entries = s.entries[:keep:keep]
	}
	s.entries = append(s.entries, entries...)
	s.assertAppended(entries, lastBefore, truncated)
	return truncated
}

// forgetThrough drops applied entries. A follower that needs them gets a snapshot.
func (s *storedGroup) forgetThrough(index uint64) {
	if index <= s.base.index {
		return
	}
	n := index - s.base.index
	s.base = position{index, s.entries[n-1].Term}
	s.entries = append(make([]pb.Entry, 0, len(s.entries)), s.entries[n:]...)
}

// reset makes the group that of a snapshot.
func (s *storedGroup) reset(snap snapshot) {
	s.applied, s.conf, s.digest = snap.at, snap.conf, snap.digest
	s.base, s.entries = snap.at, nil
	s.commit = max(s.commit, snap.at.index)
}

func (s *storedGroup) InitialState() (pb.HardState, pb.ConfState, error) {
	return pb.HardState{Term: s.term, Vote: s.vote, Commit: s.commit}, s.conf, nil
}

func (s *storedGroup) Entries(lo, hi, maxSize uint64) ([]pb.Entry, error) {
	if lo <= s.base.index {
		return nil, etcd.ErrCompacted
	}
	if hi > s.lastIndex()+1 {
		return nil, etcd.ErrUnavailable
	}
	entries := s.entries[lo-s.base.index-1 : hi-s.base.index-1]
	n, size := 0, uint64(0)
	for ; n < len(entries); n++ {
		if size += uint64(len(entries[n].Data)); size > maxSize && n > 0 {
			break
		}
	}
	return entries[:n:n], nil
}

func (s *storedGroup) Term(index uint64) (uint64, error) {
	switch {
	case index < s.base.index:
		return 0, etcd.ErrCompacted
	case index == s.base.index:
		return s.base.term, nil
	case index > s.lastIndex():
		return 0, etcd.ErrUnavailable
	}
	return s.entries[index-s.base.index-1].Term, nil
}

func (s *storedGroup) LastIndex() (uint64, error)  { return s.lastIndex(), nil }
func (s *storedGroup) FirstIndex() (uint64, error) { return s.base.index + 1, nil }

// Snapshot only names a position. The sender takes the image.
func (s *storedGroup) Snapshot() (pb.Snapshot, error) {
	return snapshot{at: s.applied, conf: s.conf}.announce(), nil
}

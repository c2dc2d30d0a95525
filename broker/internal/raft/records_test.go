package raft

import (
	"errors"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/oncesim/oncesim/broker/internal/codec"
	"github.com/oncesim/oncesim/broker/internal/datadir"
)

func entry(index, term uint64) pb.Entry {
	return pb.Entry{Index: index, Term: term, Data: []byte("command")}
}

// overwrittenTail is a snapshot at 10, entries 11 to 13, and a new leader's 12.
func overwrittenTail() []byte {
	var w codec.Writer
	writeSnapshotRecord(&w, 3, snapshot{at: position{10, 2}, conf: pb.ConfState{Voters: []uint64{1, 2, 3}}, image: datadir.Image{State: []byte("state")}})
	writeAppendRecord(&w, 3, &storedGroup{term: 2, commit: 11}, []pb.Entry{entry(11, 2), entry(12, 2), entry(13, 2)})
	writeAppendRecord(&w, 3, &storedGroup{term: 3, vote: 2, commit: 11}, []pb.Entry{entry(12, 3)})
	return w.Buf
}

func TestReplayOverwritesAnUncommittedTail(t *testing.T) {
	groups := map[GroupID]*storedGroup{}
	if err := replayRecords(groups, overwrittenTail()); err != nil {
		t.Fatal(err)
	}
	s := groups[3]
	if term, _ := s.Term(12); s.lastIndex() != 12 || term != 3 || s.vote != 2 || string(s.image.State) != "state" {
		t.Errorf("got %+v", s)
	}
}

func TestARecordOfAnUnknownKindIsDamage(t *testing.T) {
	records := append(overwrittenTail(), recordOwed+1, 3)
	if err := replayRecords(map[GroupID]*storedGroup{}, records); !errors.Is(err, datadir.ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func FuzzReplayRecords(f *testing.F) {
	f.Add(overwrittenTail())
	f.Fuzz(func(t *testing.T, records []byte) {
		if err := replayRecords(map[GroupID]*storedGroup{}, records); err != nil && !errors.Is(err, datadir.ErrDamaged) {
			t.Errorf("bad records gave %v, and not damage", err)
		}
	})
}

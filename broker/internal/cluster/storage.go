package cluster

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncesim/oncesim/broker/internal/datadir"
	"github.com/oncesim/oncesim/broker/internal/raft"
	"github.com/oncesim/oncesim/broker/internal/wal"
)

// Check judges an error from reading the replica's files, and returns what to
// tell a client. Damage has the replica repaired, and any other error stops the node.
func (r *Replica) Check(err error) *kerr.Error {
	if err == nil {
		return nil
	}
	r.Group.CheckRead(err)
	return kerr.KafkaStorageError
}

// hasRoomFor lets a coordinator write for longer than a producer, so that
// transactions can end and consumers can commit while records are refused.
func (r *Replica) hasRoomFor(command []byte) bool {
	if r.Topic.Internal {
		return r.node.engine.Admit(command, datadir.Low)
	}
	return r.node.engine.Admit(command, datadir.Ample)
}

// mayCompact is false when a pass would only fail: it reads old files, and writes new ones beside them.
func (r *Replica) mayCompact() bool {
	return !r.Group.Damaged() && r.node.engine.Room(0) != datadir.Full
}

// ShortOfSpace reports whether the node refuses new records for lack of disk space.
func (n *Node) ShortOfSpace() bool { return n.engine.Short() }

// GroupsStoredAt lists the raft groups that would need repair if one byte of a
// file were damaged. It reports false if it cannot rule out any.
func (n *Node) GroupsStoredAt(name string, contents []byte, offset int) ([]raft.GroupID, bool) {
	switch {
	case wal.IsFile(name):
		groups, ok := raft.GroupsInLog(name, contents, offset)
		return groups, ok && !slices.Contains(groups, raft.MetadataGroup)
	case !datadir.IsDataFile(name):
		return nil, name == datadir.ReserveName || datadir.HasSpareCopy(contents)
	}
	for _, r := range n.replicas {
		for _, ref := range r.Log.Files() {
			if n.dir.DataName(ref.ID) == name {
				return []raft.GroupID{r.Group.ID()}, true
			}
		}
	}
	return nil, false
}

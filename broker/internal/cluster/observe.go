package cluster

import (
	"fmt"
	"iter"

	"github.com/cespare/xxhash/v2"

	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/datadir"
	"github.com/oncesim/oncesim/broker/internal/observe"
	"github.com/oncesim/oncesim/broker/internal/raft"
)

// Digest is part of raft.Machine.
func (m metadataMachine) Digest() uint64 { return xxhash.Sum64(m.Metadata.Image().State) }

// Digest is part of raft.Machine.
func (r *Replica) Digest() uint64 { return r.Log.Digest() }

// identity does not ask the raft group, which applies entries before Open has returned it.
func (r *Replica) identity() observe.Replica {
	return r.node.engine.Identity(raft.GroupID(r.Topic.Partitions[r.Index].Group), r.name)
}

func (r *Replica) observeStored(b batch.Batch) {
	if o := r.node.Observer; o != nil && b != nil {
		p := observe.Partition{Topic: r.Topic.Name, Index: r.Index, Compacted: r.Settings.Compact}
		o.Stored(r.identity(), p, b)
	}
}

func (r *Replica) observeCompacted(from, to int64, kept iter.Seq[batch.Batch]) {
	if o := r.node.Observer; o != nil {
		o.Compacted(r.identity(), from, to, kept)
	}
}

func (r *Replica) observeCoordinator() {
	switch o := r.node.Observer; {
	case o == nil:
	case r.Transactions != nil:
		o.Coordinates(r.identity(), r.Group.ServingTerm(), r.Log.HighWatermark(), r.Transactions)
	case r.Groups != nil:
		o.Coordinates(r.identity(), r.Group.ServingTerm(), r.Log.HighWatermark(), r.Groups)
	}
}

func (n *Node) observeCoordinators() {
	if n.Observer != nil {
		for _, r := range n.replicas {
			r.observeCoordinator()
		}
	}
}

// ObserveOverruled reports that a client sends a marker of its own making.
func (n *Node) ObserveOverruled(producerID int64) {
	if n.Observer != nil {
		n.Observer.Overruled(producerID)
	}
}

// Moment is the observer's time, or 0 if there is no observer.
func (n *Node) Moment() observe.Moment {
	if n.Observer == nil {
		return 0
	}
	return n.Observer.Now()
}

// Leftover names something that the node would not hold if the cluster were whole and at rest, or is empty.
func (n *Node) Leftover() string {
	var owned []datadir.FileRef
	for _, r := range n.replicas {
		owned = append(owned, r.Log.Files()...)
	}
	if strays := n.dir.Strays(owned); strays > 0 {
		return fmt.Sprintf("%d files that belong to no partition", strays)
	}
	return n.engine.Leftover()
}

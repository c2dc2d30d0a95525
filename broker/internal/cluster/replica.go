package cluster

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncesim/oncesim/broker/internal/controller"
	"github.com/oncesim/oncesim/broker/internal/datadir"
	"github.com/oncesim/oncesim/broker/internal/group"
	"github.com/oncesim/oncesim/broker/internal/metadata"
	"github.com/oncesim/oncesim/broker/internal/partition"
	"github.com/oncesim/oncesim/broker/internal/raft"
	"github.com/oncesim/oncesim/broker/internal/txn"
	"github.com/oncesim/oncesim/sim/host"
)

// Replica is this node's copy of one partition, and its raft group's machine.
type Replica struct {
	Topic    *metadata.Topic
	Index    int32
	Settings metadata.Settings
	Group    *raft.Group
	Log      *partition.Partition
	// Changed is signalled when the log grows or the leadership ends.
	Changed host.Signal

	// The leader of an internal partition has one of these.
	Transactions *txn.Coordinator
	Groups       *group.Coordinator

	node     *Node
	name     string
	vacancy  controller.Vacancy
	resuming []heldBack
}

// Replicas returns every replica, by topic creation and then by index.
func (n *Node) Replicas() []*Replica { return n.replicas }

// TopicReplicas returns a topic's replicas by index, or nil.
func (n *Node) TopicReplicas(topic string) []*Replica { return n.byTopic[topic] }

// Replica returns a partition's replica, or nil if this node knows of none.
func (n *Node) Replica(topic string, index int32) *Replica {
	if replicas := n.byTopic[topic]; index >= 0 && int(index) < len(replicas) {
		return replicas[index]
	}
	return nil
}

// Apply is part of raft.Machine.
func (r *Replica) Apply(term uint64, command []byte) (any, error) {
	if len(command) == 0 {
		r.Log.BeginEpoch(term)
		return nil, nil
	}
	result, err := r.Log.Apply(term, command)
	r.observeStored(result.Appended)
	if err == nil && r.Groups != nil && result.Appended != nil {
		err = r.Groups.Replay(result.Appended)
	}
	if r.Group == nil || r.Group.ServingTerm() == 0 {
		return nil, err // nobody waits for the result here
	}
	r.Changed.Broadcast()
	result.Appended = nil
	return result, err
}

// Image is part of raft.Machine.
func (r *Replica) Image() datadir.Image { return r.Log.Image() }

// Restore is part of raft.Machine.
func (r *Replica) Restore(image datadir.Image) error { return r.Log.Restore(image) }

// Lead is part of raft.Machine.
func (r *Replica) Lead(term uint64) error {
	r.Changed.Broadcast()
	if term == 0 {
		r.resuming = nil
		r.closeCoordinator()
		return nil
	}
	if r.Topic.Internal {
		r.node.Host.Go("load-coordinator", func() {
			_ = r.Check(r.loadCoordinator(term)) // no client waits for the answer
			r.observeCoordinator()
		})
	}
	return nil
}

// Write is a command on its way through a partition's log.
type Write struct {
	proposal *raft.Proposal // nil if there was no room for it
}

// Propose proposes a command that was decided in term.
func (r *Replica) Propose(term uint64, command []byte) Write {
	r.noteTerm(term)
	if !r.hasRoomFor(command) {
		return Write{}
	}
	return Write{r.Group.Propose(term, command)}
}

// Wait waits for the partition's result. After NOT_LEADER_OR_FOLLOWER or
// REQUEST_TIMED_OUT the command may still be applied.
func (w Write) Wait(timeout time.Duration) partition.Result {
	if w.proposal == nil {
		return partition.Result{Err: kerr.KafkaStorageError}
	}
	result, err := w.proposal.Wait(timeout)
	switch {
	case err == nil:
		return result.(partition.Result)
	case errors.Is(err, host.ErrTimeout):
		return partition.Result{Err: kerr.RequestTimedOut}
	}
	return partition.Result{Err: kerr.NotLeaderForPartition}
}

// Confirm waits until a quorum confirms that this replica still leads in term.
func (r *Replica) Confirm(term uint64) bool {
	r.noteTerm(term)
	return r.Group.Confirm(term, r.node.Patience()) == nil
}

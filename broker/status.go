package broker

import (
	"cmp"
	"slices"

	"github.com/oncesim/oncesim/broker/internal/metadata"
	"github.com/oncesim/oncesim/broker/internal/raft"
	"github.com/oncesim/oncesim/broker/internal/txn"
)

// Status is what one node believes at one moment. Taking it changes nothing.
type Status struct {
	// Serving is true once the node has recovered and knows the internal topics.
	Serving bool
	// Rebuilding is true while a node that lost its data is not yet a voter in
	// all of its groups.
	Rebuilding bool
	// Scrubbing is true while the scrub has a file open.
	Scrubbing bool
	// Incarnation changes when the node gives up all its data, and with it all its promises.
	Incarnation uint64
	// Member is the raft id of this incarnation, as in [ObservedReplica].
	Member uint64
	// ShortOfSpace is true while the node refuses records because its disk is nearly full.
	ShortOfSpace bool
	// Metadata is the raft group whose leader is the controller.
	Metadata ReplicaStatus
	// Partitions are ordered by topic creation, then by index.
	Partitions []PartitionStatus
	// Transactions are the unfinished ones that this node coordinates, by id.
	Transactions []TransactionStatus
}

// ReplicaStatus is a node's part in one raft group.
type ReplicaStatus struct {
	// Group is the raft group's id, which is never reused.
	Group uint64
	// Leader is the node id of the leader, or 0 if none is known.
	Leader int32
	Term   uint64
	// Applied is the index of the last entry applied, and AppliedDigest a hash
	// of every entry up to it. Replicas with one index must have one digest.
	Applied       uint64
	AppliedDigest uint64
	// FirstTerm is the term with which this process started, and VotedIn the last
	// in which it voted for another node. No later process may start below that.
	FirstTerm, VotedIn uint64
	// FirstIndex is where the log ended when this process started. Acknowledged is
	// the last index that it reported as synced, in term AcknowledgedIn. No later
	// process may start in that term with a shorter log.
	FirstIndex, Acknowledged, AcknowledgedIn uint64
	// Damaged is true from when the replica finds that it lost data or entries until it is repaired.
	Damaged bool
	// Unfinished counts the proposals, reads and snapshots that are under way.
	Unfinished int
}

// PartitionStatus is a node's replica of one partition.
type PartitionStatus struct {
	ReplicaStatus
	Topic            string
	Partition        int32
	LogStart         int64
	LastStableOffset int64
	HighWatermark    int64
	// Compacted is true if cleanup.policy includes compact.
	Compacted bool
	// CleanedByAll is the offset up to which this node knows every replica to be compacted.
	CleanedByAll int64
	// HoldsFile is true while the partition has a file open.
	HoldsFile bool
}

// TransactionStatus is a transaction that is open or whose markers are being written.
type TransactionStatus struct {
	TransactionalID string
	// State is Kafka's name for it: Ongoing, PrepareCommit or PrepareAbort.
	State         string
	ProducerID    int64
	ProducerEpoch int16
	Partitions    []TopicPartition
}

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// Record is a committed record in a replica. A nil Value is a tombstone.
type Record struct {
	Offset     int64
	Key, Value []byte
}

// Status reports what the node believes now.
func (n *Node) Status() Status {
	node := n.node
	if !node.Started() {
		return Status{}
	}
	status := Status{
		Serving:      node.Metadata.Topic(metadata.OffsetsTopic) != nil && node.Metadata.Topic(metadata.TransactionsTopic) != nil,
		Rebuilding:   !node.MetadataGroup().IsVoter(),
		Scrubbing:    node.Scrubbing,
		Incarnation:  node.Incarnation(),
		Member:       uint64(node.Mesh().Self()),
		ShortOfSpace: node.ShortOfSpace(),
		Metadata:     replicaStatus(node.MetadataGroup()),
		Partitions:   make([]PartitionStatus, 0, len(node.Replicas())),
	}
	for _, r := range node.Replicas() {
		status.Rebuilding = status.Rebuilding || !r.Group.IsVoter()
		status.Partitions = append(status.Partitions, PartitionStatus{
			ReplicaStatus: replicaStatus(r.Group), Topic: r.Topic.Name, Partition: r.Index,
			LogStart: r.Log.LogStart(), LastStableOffset: r.Log.LastStableOffset(), HighWatermark: r.Log.HighWatermark(),
			Compacted: r.Settings.Compact, CleanedByAll: r.Group.LeastProgress(), HoldsFile: r.Log.HoldsFileOpen(),
		})
		if r.Transactions != nil {
			status.Transactions = append(status.Transactions, unfinished(r.Transactions)...)
		}
	}
	slices.SortFunc(status.Transactions, func(a, b TransactionStatus) int { return cmp.Compare(a.TransactionalID, b.TransactionalID) })
	return status
}

// Leftover names something that a serving node would not hold if the cluster were
// whole and at rest, such as a file that nothing owns. It is empty if there is none.
func (n *Node) Leftover() string { return n.node.Leftover() }

func replicaStatus(g *raft.Group) ReplicaStatus {
	leadership := g.Leadership()
	applied, digest := g.Applied()
	first, votedIn := g.Terms()
	firstIndex, acknowledged, acknowledgedIn := g.Acknowledged()
	return ReplicaStatus{
		Group: uint64(g.ID()), Leader: leadership.Node, Term: leadership.Term,
		Applied: applied, AppliedDigest: digest, FirstTerm: first, VotedIn: votedIn, Damaged: g.Damaged(),
		FirstIndex: firstIndex, Acknowledged: acknowledged, AcknowledgedIn: acknowledgedIn, Unfinished: g.Unfinished(),
	}
}

func unfinished(c *txn.Coordinator) (transactions []TransactionStatus) {
	for _, id := range c.IDs() {
		if e := c.Entry(id); e.Unfinished() {
			status := TransactionStatus{TransactionalID: id, State: e.State.String(), ProducerID: e.ID, ProducerEpoch: e.Epoch}
			for _, p := range e.Partitions {
				status.Partitions = append(status.Partitions, TopicPartition{p.Topic, p.Index})
			}
			transactions = append(transactions, status)
		}
	}
	return transactions
}

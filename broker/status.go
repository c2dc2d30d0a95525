package broker

// Status is what one node believes at one moment. Taking it changes nothing.
type Status struct {
	// Serving is true once the node has recovered and knows the internal topics.
	Serving bool
	// Rebuilding is true while a node that lost its data is not yet a voter in
	// all of its groups.
	Rebuilding bool
	// Metadata is the raft group whose leader is the controller.
	Metadata ReplicaStatus
	// Partitions are ordered by topic creation, then by index.
	Partitions []PartitionStatus
	// Transactions are the unfinished ones that this node coordinates, by id.
	Transactions []TransactionStatus
}

// ReplicaStatus is a node's part in one raft group.
type ReplicaStatus struct {
	// Leader is the node id of the leader, or 0 if none is known.
	Leader int32
	Term   uint64
	// Applied is the index of the last entry applied, and AppliedDigest a hash
	// of every entry up to it. Replicas with one index must have one digest.
	Applied       uint64
	AppliedDigest uint64
}

// PartitionStatus is a node's replica of one partition.
type PartitionStatus struct {
	ReplicaStatus
	Topic            string
	Partition        int32
	LogStart         int64
	LastStableOffset int64
	HighWatermark    int64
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

// Package nodeconfig declares broker.Config. It stands apart so that the
// broker's inner packages can import it too, and it imports nothing of ours.
package nodeconfig

import "time"

// Config is one node's configuration. A zero field takes the default named
// beside it. All nodes of a cluster must differ only in NodeID and Listen. Those
// that disagree about users, ACLs or topic defaults refuse each other.
type Config struct {
	// NodeID is the node's position in Nodes, counted from 1.
	NodeID int32
	// Nodes is the host:port at which clients and peers reach each node.
	Nodes []string
	// Listen is the address to bind (the node's entry in Nodes).
	Listen string

	// Tick is the period of heartbeats between nodes (100 ms).
	Tick time.Duration
	// ElectionTicks is how many ticks of silence make a node count as dead (10).
	ElectionTicks int
	// CheckpointBytes is how much write-ahead log triggers a checkpoint (16 MiB).
	CheckpointBytes int
	// BacklogBytes is how far the write-ahead log may run past that, before
	// writers wait for the checkpoint (a sixth of MemoryBytes).
	BacklogBytes int
	// CatchUpEntries is how many applied entries a group keeps for a lagging
	// follower, beyond which it sends a snapshot (1,024).
	CatchUpEntries int
	// SnapshotChunkBytes is the size of a snapshot's pieces (512 KiB).
	SnapshotChunkBytes int
	// AppendBytes bounds the entries that one raft message carries, and that are
	// applied in one go. A larger entry goes alone (1 MiB).
	AppendBytes int
	// AppendsInFlight bounds a leader's unanswered messages to one follower (256).
	AppendsInFlight int
	// IdleLinks is how many unused connections for calls a node keeps to each other node (16).
	IdleLinks int
	// IndexChunkBytes is how much of a segment one index entry stands for (4 KiB).
	IndexChunkBytes int
	// ReadWindowBytes is how much of a segment is read at a time (256 KiB).
	ReadWindowBytes int
	// LoadedIndexes is how many sealed segments of a partition have their index in memory (4).
	LoadedIndexes int
	// SegmentFileBytes bounds each file of a segment. On a compacted topic it is at most 8 MiB (64 MiB).
	SegmentFileBytes int
	// ScrubChunkBytes is how much the search for damage reads in one tick (1 MiB).
	ScrubChunkBytes int
	// ReserveBytes is the disk space that a node holds back, to recover in when
	// the disk is full. It refuses records once less than eight times as much
	// is free. It is never over a 64th of the disk (8 MiB).
	ReserveBytes int
	// UnsafeNoSync acknowledges writes without syncing the write-ahead log.
	UnsafeNoSync bool

	// TransactionVersion is the highest version offered to clients, 1 or 2 (2).
	TransactionVersion int
	// InternalPartitions is the partition count of __transaction_state and of
	// __consumer_offsets. It is fixed when the cluster is founded (4).
	InternalPartitions int32
	// TopicDefaults overrides the defaults of topic configs such as
	// segment.bytes, by Kafka's names. It covers the internal topics too,
	// except for their cleanup.policy.
	TopicDefaults map[string]string
	// InternalTopicConfigs are set on the two internal topics when the cluster is founded.
	InternalTopicConfigs map[string]string
	// AutoCreateTopics lets a Metadata request create a topic of one partition.
	AutoCreateTopics bool
	// CleanupInterval is the period of compaction, retention and expiry (15 s).
	CleanupInterval time.Duration
	// EagerSegments closes a segment by the node's clock, even if nothing is
	// written, and compacts each file once it is full. Kafka does neither.
	EagerSegments bool
	// CompactionKeys bounds the keys that one pass of compaction holds (262,144).
	CompactionKeys int
	// CompactionStepBytes is the work after which compaction lets retention have a turn (8 MiB).
	CompactionStepBytes int
	// ProducerIDBlock is how many producer ids a node reserves at a time (1,000).
	ProducerIDBlock int
	// TransactionScanInterval is the period of the search for overdue transactions (1 s).
	TransactionScanInterval time.Duration
	// ProducerExpiry is how long a partition remembers an idle producer (1 day).
	ProducerExpiry time.Duration
	// TransactionalIDExpiry is how long an idle transactional id is kept (7 days).
	TransactionalIDExpiry time.Duration
	// MinSessionTimeout is the least that a group member may ask for (6 s).
	MinSessionTimeout time.Duration
	// InitialRebalanceDelay is how long an empty group waits for more members (3 s).
	// If it is negative, a group does not wait.
	InitialRebalanceDelay time.Duration
	// GroupSessionTimeout is how long a member of a consumer or Streams group may
	// be silent (45 s). A member of a classic group chooses its own.
	GroupSessionTimeout time.Duration
	// GroupHeartbeatInterval is how often such a member is told to send a
	// heartbeat (5 s, or a third of the session if that is less).
	GroupHeartbeatInterval time.Duration
	// StandbyReplicas is the number of standbys of each task with state in a Streams group (0).
	StandbyReplicas int
	// OffsetsRetention is how long offsets that no member uses are kept (7 days).
	OffsetsRetention time.Duration
	// GroupBytes bounds what one group stores at a time: its members, a commit, or its deletion (16 MiB).
	GroupBytes int

	// FirstProducerEpoch is the epoch of a new transactional id, so that a run
	// can start near exhaustion (0).
	FirstProducerEpoch int16
	// FirstSequence is where every producer's sequences must start, so that a run
	// can start near the wrap. Kafka's clients need it to be 0.
	FirstSequence int32

	// ClusterSecret is the key with which nodes prove themselves to each other.
	ClusterSecret string
	// Users maps names to passwords. With any user, clients must authenticate
	// by SASL PLAIN or SCRAM.
	Users map[string]string
	// SCRAMIterations is the cost of deriving a SCRAM key (4,096).
	SCRAMIterations int
	// EnforceACLs denies whatever no ACL allows, except to SuperUsers.
	EnforceACLs bool
	// SuperUsers are user names that bypass ACLs.
	SuperUsers []string
	// GroupWriteGrantsRead lets an ACL that allows Write on a group allow Read on
	// it too. Kafka has no such rule.
	GroupWriteGrantsRead bool

	// MaxFrameBytes bounds a request (16 MiB).
	MaxFrameBytes int
	// MaxDecompressedBytes bounds the records of one batch (64 MiB).
	MaxDecompressedBytes int
	// MaxConnections bounds the client connections of a node (4,096).
	MaxConnections int
	// MaxFetchSessions bounds the fetch sessions of a node (1,000).
	MaxFetchSessions int
	// MemoryBytes bounds the large requests and the unsent responses that a node
	// holds for all its clients together (96 MiB).
	MemoryBytes int
	// WorkSliceBytes is how much data a node works through before its other
	// tasks get a turn (256 KiB).
	WorkSliceBytes int
}

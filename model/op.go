package model

import "time"

// A Kind says what an operation does. Each lists the fields of [Op] that it
// uses: arguments, then after the arrow the results, which count only when the
// outcome is [OK].
type Kind string

const (
	// Init takes ownership of a transactional id (InitProducerId).
	//	TransactionalID, TxnVersion
	Init Kind = "init"
	// Send appends a batch of records to one partition.
	//	Topic, Partition, Records, Txn, NonIdempotent -> Offset of the first
	Send Kind = "send"
	// CommitOffsets commits a group's offsets: as part of a transaction if
	// Txn is set (TxnOffsetCommit), otherwise at once (OffsetCommit).
	//	Group, Offsets, Txn
	CommitOffsets Kind = "commit-offsets"
	// Commit asks to commit a transaction. Several are attempts at one.
	//	Txn
	Commit Kind = "commit"
	// Abort asks to abort a transaction.
	//	Txn
	Abort Kind = "abort"
	// FetchOffsets reads a group's offsets with RequireStable set.
	//	Group, Final -> Offsets
	FetchOffsets Kind = "fetch-offsets"
	// Read claims that Records are all there is to see in [From, Next) of one
	// partition. Reads that fail or find nothing need not be recorded, unless
	// Final.
	//	Topic, Partition, Uncommitted, Inspect, Final, Pass -> From, Next, Records, End
	Read Kind = "read"
	// EndOffset asks a leader for its high watermark (ListOffsets, latest,
	// read_uncommitted).
	//	Topic, Partition -> Offset
	EndOffset Kind = "end-offset"
	// DeleteRecords lets the start of a partition move up to Offset.
	//	Topic, Partition, Offset
	DeleteRecords Kind = "delete-records"
	// Restore rebuilds a table by reading [From, Next) of a changelog into an
	// empty store. Records are the table: one for each live key, in any
	// order, without offsets. It is called before the first of its reads.
	//	Topic, Partition -> From, Next, Records
	Restore Kind = "restore"
	// Effect is something done outside Kafka, such as a card charge. Topic
	// names its kind, and is listed in an application's Outputs.
	//	Topic, Records
	Effect Kind = "effect"
	// Grant creates one ACL. Record every attempt as an operation of its own.
	//	ACL
	Grant Kind = "grant"
	// Revoke deletes exactly that ACL. Record every attempt, as for Grant.
	//	ACL
	Revoke Kind = "revoke"
	// Access is a request by ACL.Principal, who is no super user, that needs
	// ACL.Operation on one resource. It is OK if the answer shows the decision.
	//	ACL -> Denied
	Access Kind = "access"
	// Stuck reports that work did not finish in time, although the faults had
	// healed.
	//	Error, saying what was awaited
	Stuck Kind = "stuck"
	// Request is one attempt on the wire, with its answer. It stands beside the
	// operation that it serves, and is what refusals are judged by. A history
	// with one request of a transactional id, producer id or group has them all.
	//	Asked, and what its API lists -> Answer, which counts for any outcome
	Request Kind = "request"
	// Exchange is any request of Kafka's protocol, legal or not, with its
	// response. What exchanges change, no other kind of operation may touch.
	//	Wire -> Response
	Exchange Kind = "exchange"
)

// An Outcome is what a client learned of an operation.
type Outcome string

const (
	// OK means that the operation took effect.
	OK Outcome = "ok"
	// Failed means that it never will: every attempt that this operation
	// stands for was refused for certain. When in doubt, use Unknown.
	Failed Outcome = "failed"
	// Unknown means that it may take effect, even after its return.
	Unknown Outcome = "unknown"
)

// An Op is one operation of one client. It stands for a single attempt, or for
// all attempts from the first call to the last answer.
type Op struct {
	Kind Kind `json:"op"`
	// Client names one life of one client: a restarted process takes a new
	// name. It has at most one transactional id. A worker's producer and
	// consumer share the name.
	Client string `json:"client"`
	// ID is positive, and unique among the client's operations.
	ID int64 `json:"id"`
	// RetryOf is the ID of the first attempt, when attempts at a Send, Init
	// or CommitOffsets are recorded one by one. A Send is a retry only if it
	// keeps its producer epoch and sequence numbers.
	RetryOf int64 `json:"retry_of,omitzero"`

	// Call and Return come from one true clock that all clients share, never
	// from a simulated machine's own. Return is zero if there was none.
	Call    time.Duration `json:"call"`
	Return  time.Duration `json:"return,omitzero"`
	Outcome Outcome       `json:"outcome,omitzero"`
	// Error is for people, such as "PRODUCER_FENCED".
	Error string `json:"error,omitzero"`

	TransactionalID string `json:"transactional_id,omitzero"`
	// TxnVersion is the transaction version that the client speaks: 1, 2, or
	// 0 if it does not know.
	TxnVersion int32 `json:"txn_version,omitzero"`
	// Txn numbers the client's transactions from 1. Zero is outside any.
	Txn int64 `json:"txn,omitzero"`

	Topic     string   `json:"topic,omitzero"`
	Partition int32    `json:"partition,omitzero"`
	Records   []Record `json:"records,omitzero"`
	// Offset is -1 for a Send that was acknowledged without one.
	Offset int64 `json:"offset,omitzero"`

	// From is the offset that was fetched, after any reset. Next is the
	// position afterwards, past any markers and aborted records.
	From int64 `json:"from,omitzero"`
	Next int64 `json:"next,omitzero"`
	// End is the high watermark that a Final read was told of.
	End int64 `json:"end,omitzero"`
	// Pass, if positive, is shared by the reads that one consumer of the client
	// made of the partition with no seek or rebalance between them. A reset
	// after OFFSET_OUT_OF_RANGE is no seek.
	Pass int64 `json:"pass,omitzero"`

	Group   string     `json:"group,omitzero"`
	Offsets []Position `json:"offsets,omitzero"`

	ACL *ACL `json:"acl,omitzero"`

	Asked *Asked `json:"asked,omitzero"`
	// Answer is nil if none came.
	Answer *Answer `json:"answer,omitzero"`

	Wire *Wire `json:"wire,omitzero"`
	// Response is the body of an Exchange's response, if one came.
	Response []byte `json:"response,omitzero"`

	// NonIdempotent marks a Send without sequence numbers, which a retry may
	// append twice or out of order.
	NonIdempotent bool `json:"non_idempotent,omitzero"`
	// Uncommitted marks a Read at read_uncommitted. An aborted record in it
	// is still a violation, unless Inspect says that the reader wants those.
	Uncommitted bool `json:"uncommitted,omitzero"`
	Inspect     bool `json:"inspect,omitzero"`
	// Final marks the last look, once the faults have healed, the writers
	// have stopped and every transaction has had time to end. One client's
	// final reads of a partition run from its log start to its high
	// watermark, at read_committed. Every partition written to needs them.
	Final  bool `json:"final,omitzero"`
	Denied bool `json:"denied,omitzero"`
}

// Bytes is a key or a value. Nil is Kafka's null, and differs from empty.
type Bytes []byte

// A Record is one record, sent or read.
type Record struct {
	// Offset is set in a Read only.
	Offset int64 `json:"offset,omitzero"`
	Key    Bytes `json:"key,omitzero"`
	Value  Bytes `json:"value,omitzero"`
	// Headers are in their order on the wire, and leave out [TagHeader].
	Headers []RecordHeader `json:"headers,omitzero"`
	// Timestamp is in milliseconds since 1970. Zero means not recorded, and in a
	// record that is to be sent, the producer's clock.
	Timestamp int64 `json:"timestamp,omitzero"`
	// Tag optionally tells equal records apart. It is unique to one record of
	// one Send and its retries, and travels in the header [TagHeader].
	Tag string `json:"tag,omitzero"`
	// Source optionally names the input record that a sent record came from.
	// It sharpens the evidence; no check relies on it to pass.
	Source *Position `json:"source,omitzero"`
}

// A RecordHeader is one header of a record. Several may have the same key.
type RecordHeader struct {
	Key   string `json:"key"`
	Value Bytes  `json:"value,omitzero"`
}

// TagHeader is the record header that carries [Record.Tag].
const TagHeader = "oncesim-tag"

// A Position is an offset in a partition. As a committed offset it is the next
// one to read, or -1 if the group has none.
type Position struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

// An ACL is one rule, for any host, or the question that an Access asks.
type ACL struct {
	// Principal is such as "User:alice". In a rule, "User:*" is everyone.
	Principal string `json:"principal"`
	// Resource is "topic", "group", "transactional-id" or "cluster".
	Resource string `json:"resource"`
	// Name is the resource's. In a rule it may be "*", or a prefix.
	Name     string `json:"name"`
	Prefixed bool   `json:"prefixed,omitzero"`
	// Operation is Kafka's, in lower case with hyphens: "read", "write",
	// "describe", "alter-configs", "all" and so on.
	Operation string `json:"operation"`
	Deny      bool   `json:"deny,omitzero"`
}

package model

import "time"

// A History is everything that the clients of one run saw.
type History struct {
	Header Header
	// Ops may come in any order, except that operations of one client with
	// the same call time stand in the order they were called.
	Ops []*Op
}

// A Profile selects the promises that a history is held to.
type Profile string

const (
	// Kafka is what Apache Kafka promises. It is the default.
	Kafka Profile = "kafka"
	// Strict adds what oncesim's broker promises: no stale answer from a
	// deposed leader or coordinator, and ACL changes that apply at once.
	Strict Profile = "strict"
)

// A Guarantee is what an application is expected to deliver, whatever its
// workers are really configured to do.
type Guarantee string

const (
	// ExactlyOnce expects the output of one processor that never fails. It
	// is the default.
	ExactlyOnce Guarantee = "exactly-once"
	// AtLeastOnce allows repeated output, but none missing.
	AtLeastOnce Guarantee = "at-least-once"
)

// An Order is what an application promises of the order of its results. By
// default, those with one key keep the order of their input partition wherever
// they share a partition, if an idempotent producer sent them.
type Order string

const (
	// KeyOrder expects results with one key, from input with one key, to be
	// readable in the order of that input, however they were sent. It covers effects.
	KeyOrder Order = "key"
	// AnyOrder expects nothing.
	AnyOrder Order = "any"
)

// A Header describes the setting of a history. Topics and groups are taken to
// be empty when it begins.
type Header struct {
	// Scenario and Seed only label the history.
	Scenario string `json:"scenario,omitzero"`
	Seed     string `json:"seed,omitzero"`

	Profile Profile `json:"profile,omitzero"`
	// Topics lists those that may drop records. Any other keeps them all.
	Topics       []Topic       `json:"topics,omitzero"`
	Applications []Application `json:"applications,omitzero"`

	// ProducerExpiryMs is how long a partition remembers an idle producer;
	// a retry that comes later may be appended twice. Zero means for ever.
	ProducerExpiryMs int64 `json:"producer_expiry_ms,omitzero"`
	// TransactionalIDExpiryMs is how long a coordinator remembers an idle
	// transactional id. Zero means for ever.
	TransactionalIDExpiryMs int64 `json:"transactional_id_expiry_ms,omitzero"`
	// NoLateRequests says that no request took effect after its client had
	// given up the connection. It rules out a cause, and changes no verdict.
	NoLateRequests bool `json:"no_late_requests,omitzero"`
	// ClockSkew bounds how far any two clocks of the run disagreed, or one
	// erred over an interval: offsets, drift and all jumps, added up. Each
	// retention period and timeout is taken to be that much shorter.
	ClockSkew time.Duration `json:"clock_skew,omitzero"`

	// GroupWriteGrantsRead says that an ACL which allows Write on a group allows
	// Read on it too, unlike in Kafka. Every history of version 1 has it.
	GroupWriteGrantsRead bool `json:"group_write_grants_read,omitzero"`
}

// A Topic holds the settings that let a topic drop records.
type Topic struct {
	Name string `json:"name"`
	// Compact is set when cleanup.policy includes compact.
	Compact bool `json:"compact,omitzero"`
	// DeleteRetentionMs is how long compaction keeps a tombstone.
	DeleteRetentionMs int64 `json:"delete_retention_ms,omitzero"`
	// RetentionMs, if positive, lets the start of the log pass a record that
	// long after it was sent. Use 1 where timestamps lie in the past.
	RetentionMs int64 `json:"retention_ms,omitzero"`
	// RetentionBytes, if positive, lets the start of the log pass any record.
	RetentionBytes int64 `json:"retention_bytes,omitzero"`
	// SenderTime says that records keep the timestamps that they were sent with,
	// as when message.timestamp.type is CreateTime.
	SenderTime bool `json:"sender_time,omitzero"`
}

// An Application is one consume-transform-produce stage. A topology with a
// repartition topic is two applications, which may share a group, workers and
// transactions. Only its workers write to its Outputs and Changelog.
type Application struct {
	Name string `json:"name"`
	// Group is the consumer group under which it commits input offsets.
	Group  string   `json:"group,omitzero"`
	Inputs []string `json:"inputs"`
	// Outputs each receive every result of the reference, in any partition.
	Outputs []string `json:"outputs,omitzero"`
	// Changelog, if set, also receives every result: that is the state.
	// Records whose key starts with "__" are the worker's own, and ignored.
	Changelog string `json:"changelog,omitzero"`

	// Reference names the function from input to output, and Params are its
	// parameters; docs/history.md defines each. "custom" stands for a
	// function that is handed to the checker.
	Reference string            `json:"reference"`
	Params    map[string]string `json:"params,omitzero"`
	Guarantee Guarantee         `json:"guarantee,omitzero"`
	Order     Order             `json:"order,omitzero"`
	// Compared, if set, gives the part of an output that a custom reference
	// predicts. It is called only once the reference has had all the input.
	Compared func(Message) Message `json:"-"`
	// LooseSteps says that results need not commit together with the offsets of
	// their input, so that only the outcome is judged.
	LooseSteps bool `json:"loose_steps,omitzero"`

	// Opaque says that the workers record nothing, as with Kafka Streams.
	// The final output is then compared with the whole input.
	Opaque bool `json:"opaque,omitzero"`
	// Coalesces lets an opaque application skip all but the last result for
	// each key, as a record cache does.
	Coalesces bool `json:"coalesces,omitzero"`
}

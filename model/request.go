package model

import (
	"errors"
	"fmt"
	"slices"
)

// An API is one of Kafka's kinds of request.
type API string

// The requests that a history can hold. Each lists the fields of [Op] and [Asked] that it uses, then after the arrow
// those of a successful [Answer].
const (
	// InitProducerID is recorded only with a transactional id.
	//	TransactionalID, Producer if it has one, TimeoutMs -> Producer
	InitProducerID API = "InitProducerId"
	// AddPartitionsToTxn opens or widens a transaction of version 1.
	//	TransactionalID, Producer, Partitions
	AddPartitionsToTxn API = "AddPartitionsToTxn"
	// AddOffsetsToTxn does the same for a group's offsets.
	//	TransactionalID, Producer, Group
	AddOffsetsToTxn API = "AddOffsetsToTxn"
	// Produce is recorded once for each batch that has a producer id.
	//	TransactionalID if any, Topic, Partition, Producer, Sequence, Count -> Offset
	Produce API = "Produce"
	// TxnOffsetCommit is a write of a transaction, and a request of a group's member.
	//	TransactionalID, Producer, Group, Member, Instance, Generation
	TxnOffsetCommit API = "TxnOffsetCommit"
	// EndTxn answers with a producer from version 5 on.
	//	TransactionalID, Producer, Commit -> Producer
	EndTxn API = "EndTxn"
	// JoinGroup has the session timeout in TimeoutMs.
	//	Group, Member, Instance, TimeoutMs, RebalanceTimeoutMs -> Member, Generation, Members
	JoinGroup API = "JoinGroup"
	// SyncGroup, Heartbeat and OffsetCommit are a member's requests within one generation.
	//	Group, Member, Instance, Generation
	SyncGroup    API = "SyncGroup"
	Heartbeat    API = "Heartbeat"
	OffsetCommit API = "OffsetCommit"
	// LeaveGroup is recorded once for each member that it names.
	//	Group, Member, Instance
	LeaveGroup API = "LeaveGroup"
	// ConsumerGroupHeartbeat and StreamsGroupHeartbeat have the member epoch in Generation.
	//	Group, Member, Instance, Generation, Owned -> Member, Generation, Assigned
	ConsumerGroupHeartbeat API = "ConsumerGroupHeartbeat"
	StreamsGroupHeartbeat  API = "StreamsGroupHeartbeat"
	// Fetch is recorded only for a partition that answers OFFSET_OUT_OF_RANGE.
	//	Topic, Partition, Offset
	Fetch API = "Fetch"
	// DeleteTopics is recorded once for each topic.
	//	Topic
	DeleteTopics API = "DeleteTopics"
)

// Assigns reports whether the broker answers such a request with an assignment of its own making.
func (a API) Assigns() bool { return a == ConsumerGroupHeartbeat || a == StreamsGroupHeartbeat }

// Asked is what a [Request] says on the wire.
type Asked struct {
	API     API   `json:"api"`
	Version int16 `json:"version,omitzero"`
	// Broker is the address that it went to.
	Broker string `json:"broker,omitzero"`

	Producer   *Producer        `json:"producer,omitzero"`
	Partitions []TopicPartition `json:"partitions,omitzero"`
	// Sequence is that of a batch's first record, and Count the number of its records.
	Sequence int32 `json:"sequence,omitzero"`
	Count    int32 `json:"count,omitzero"`
	Commit   bool  `json:"commit,omitzero"`

	Member     string `json:"member,omitzero"`
	Instance   string `json:"instance,omitzero"`
	Generation int32  `json:"generation,omitzero"`
	// Owned is what the member says that it works on. It is nil, not empty, if the request leaves that out.
	Owned []Share `json:"owned,omitzero"`

	TimeoutMs          int32 `json:"timeout_ms,omitzero"`
	RebalanceTimeoutMs int32 `json:"rebalance_timeout_ms,omitzero"`
	// Offset is the one that a Fetch asked for.
	Offset int64 `json:"offset,omitzero"`
}

// An Answer is what a broker said to a [Request].
type Answer struct {
	// Code is Kafka's name for the error, such as "PRODUCER_FENCED". It is empty after a success.
	Code string `json:"code,omitzero"`
	// Producer is the one to use from now on.
	Producer *Producer `json:"producer,omitzero"`
	// Offset is that of a batch's first record.
	Offset int64 `json:"offset,omitzero"`

	Member     string `json:"member,omitzero"`
	Generation int32  `json:"generation,omitzero"`
	// Members are those of the generation, of whom only its leader is told.
	Members []string `json:"members,omitzero"`
	// Assigned is all that the member has now. It is nil, not empty, if the answer leaves that out.
	Assigned []Share `json:"assigned,omitzero"`
}

// A Share is what a broker assigns: a partition of a topic, or an active task of a subtopology.
type Share struct {
	TopicID     string `json:"topic_id,omitzero"`
	Subtopology string `json:"subtopology,omitzero"`
	Partition   int32  `json:"partition"`
}

func (s Share) String() string {
	if s.TopicID != "" {
		return fmt.Sprintf("partition %d of topic id %s", s.Partition, s.TopicID)
	}
	return fmt.Sprintf("task %s_%d", s.Subtopology, s.Partition)
}

// A TopicPartition names a partition.
type TopicPartition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

// A Producer is a producer id with its epoch.
type Producer struct {
	ID    int64 `json:"id"`
	Epoch int16 `json:"epoch"`
}

func (p Producer) String() string { return fmt.Sprintf("producer %d, epoch %d", p.ID, p.Epoch) }

var apis = []API{
	InitProducerID, AddPartitionsToTxn, AddOffsetsToTxn, Produce, TxnOffsetCommit, EndTxn,
	JoinGroup, SyncGroup, Heartbeat, OffsetCommit, LeaveGroup, ConsumerGroupHeartbeat, StreamsGroupHeartbeat,
	Fetch, DeleteTopics,
}

func (op *Op) validateRequest() error {
	asked, answer := op.Asked, op.Answer
	switch {
	case asked == nil || !slices.Contains(apis, asked.API):
		return fmt.Errorf(`expected "asked" with an "api" from %v`, apis)
	case answer == nil && op.Outcome != Unknown:
		return errors.New(`expected "answer" in a request whose outcome is known`)
	case answer != nil && (answer.Code == "") != (op.Outcome == OK):
		return errors.New(`expected a "code" in the answer, unless the outcome is "ok", and then none`)
	case answer != nil && op.Return < op.Call:
		return errors.New(`expected "return" beside "answer"`)
	}
	if answer != nil && answer.Producer != nil && asked.API != InitProducerID && asked.API != EndTxn {
		return fmt.Errorf(`expected no "producer" in the answer to %s`, asked.API)
	}
	if op.TransactionalID != "" && asked.Producer == nil && asked.API != InitProducerID {
		return errors.New(`expected "producer" beside "transactional_id"`)
	}
	switch asked.API {
	case InitProducerID:
		if op.TransactionalID == "" || op.Outcome == OK && answer.Producer == nil {
			return errors.New(`expected "transactional_id", and a "producer" in a successful answer`)
		}
	case AddPartitionsToTxn, AddOffsetsToTxn, TxnOffsetCommit, EndTxn:
		if op.TransactionalID == "" {
			return fmt.Errorf(`expected "transactional_id" and "producer" in this %s`, asked.API)
		}
	case Produce:
		if op.Topic == "" || asked.Producer == nil || asked.Count <= 0 {
			return errors.New(`expected "topic", "producer" and a positive "count" in this Produce`)
		}
	case JoinGroup, SyncGroup, Heartbeat, OffsetCommit, LeaveGroup, ConsumerGroupHeartbeat, StreamsGroupHeartbeat:
		if op.Group == "" {
			return fmt.Errorf(`expected "group" in this %s`, asked.API)
		}
	case Fetch, DeleteTopics:
		if op.Topic == "" {
			return fmt.Errorf(`expected "topic" in this %s`, asked.API)
		}
	}
	return nil
}

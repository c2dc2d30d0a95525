// Package txn is the transaction coordinator of one __transaction_state
// partition for one leader term. rules.go holds the state tables as pure
// functions; the Coordinator logs what they decide and sends the markers. It
// imports only host, batch, assert and observe.
package txn

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/batch"
)

// State is a transactional id's place in its cycle.
type State = kmsg.TransactionState

// The states that are logged.
const (
	Empty          = kmsg.TransactionStateEmpty
	Ongoing        = kmsg.TransactionStateOngoing
	PrepareCommit  = kmsg.TransactionStatePrepareCommit
	PrepareAbort   = kmsg.TransactionStatePrepareAbort
	CompleteCommit = kmsg.TransactionStateCompleteCommit
	CompleteAbort  = kmsg.TransactionStateCompleteAbort
)

const (
	none = -1
	// lastEpoch is the highest that a producer gets. The one above is for its last markers.
	lastEpoch = math.MaxInt16 - 1
)

// Producer is a producer id at an epoch.
type Producer struct {
	ID    int64
	Epoch int16
}

// Partition names a partition that a transaction writes to.
type Partition struct {
	Topic string
	Index int32
}

func comparePartitions(a, b Partition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
}

// Entry is the state of one transactional id. Rules copy it and never change it.
type Entry struct {
	Producer
	State State
	// PreviousID is the producer id before the epochs last ran out, and NextID
	// the one that takes over when the prepared transaction completes.
	PreviousID, NextID int64
	// RetryEpoch is the epoch from which the owner last asked for a bump, so that
	// it can ask again. It is not logged.
	RetryEpoch int16
	// TV2 says that the last transaction ended under version 2, with a bump.
	TV2       bool
	TimeoutMs int32
	// Partitions are sorted.
	Partitions           []Partition
	StartedAt, UpdatedAt int64
}

// Prepared reports whether the outcome is decided and markers are still due.
func (e *Entry) Prepared() bool { return e.State == PrepareCommit || e.State == PrepareAbort }

// Unfinished reports whether a transaction is open or prepared.
func (e *Entry) Unfinished() bool { return e.State == Ongoing || e.Prepared() }

// Includes reports whether the transaction has added a partition.
func (e *Entry) Includes(p Partition) bool {
	_, found := slices.BinarySearchFunc(e.Partitions, p, comparePartitions)
	return found
}

// ByTopic calls visit once for each run of partitions of one topic.
func ByTopic(partitions []Partition, visit func(topic string, indexes []int32)) {
	indexes := make([]int32, len(partitions))
	start := 0
	for i, p := range partitions {
		indexes[i] = p.Index
		if end := i + 1; end == len(partitions) || partitions[end].Topic != p.Topic {
			visit(p.Topic, indexes[start:end:end])
			start = end
		}
	}
}

// encodeRecord logs an entry in Kafka's format, or with nil deletes the id.
func encodeRecord(id string, e *Entry) batch.Record {
	key := kmsg.TxnMetadataKey{TransactionalID: id}
	record := batch.Record{Key: key.AppendTo(nil)}
	if e == nil {
		return record
	}
	value := kmsg.NewTxnMetadataValue()
	value.Version = 1
	value.ProducerID, value.ProducerEpoch = e.ID, e.Epoch
	value.PreviousProducerID, value.NextProducerID = e.PreviousID, e.NextID
	value.State, value.TimeoutMillis = e.State, e.TimeoutMs
	value.StartTimestamp, value.LastUpdateTimestamp = e.StartedAt, e.UpdatedAt
	ByTopic(e.Partitions, func(topic string, indexes []int32) {
		value.Topics = append(value.Topics, kmsg.TxnMetadataValueTopic{Topic: topic, Partitions: indexes})
	})
	if e.TV2 {
		value.ClientTransactionVersion = 2
	}
	record.Value = value.AppendTo(make([]byte, 0, 128))
	assertLoggedAs(record, id, e)
	return record
}

func decodeRecord(record batch.Record) (string, *Entry, error) {
	var key kmsg.TxnMetadataKey
	if err := key.ReadFrom(record.Key); err != nil {
		return "", nil, fmt.Errorf("the key of transaction record %d: %w", record.Offset, err)
	}
	if record.Value == nil {
		return key.TransactionalID, nil, nil
	}
	value := kmsg.NewTxnMetadataValue()
	if err := value.ReadFrom(record.Value); err != nil {
		return "", nil, fmt.Errorf("the value of transaction record %d: %w", record.Offset, err)
	}
	e := &Entry{
		Producer: Producer{value.ProducerID, value.ProducerEpoch}, State: value.State,
		PreviousID: value.PreviousProducerID, NextID: value.NextProducerID, RetryEpoch: none, TV2: value.ClientTransactionVersion == 2,
		TimeoutMs: value.TimeoutMillis, StartedAt: value.StartTimestamp, UpdatedAt: value.LastUpdateTimestamp,
	}
	for _, topic := range value.Topics {
		for _, index := range topic.Partitions {
			e.Partitions = append(e.Partitions, Partition{topic.Topic, index})
		}
	}
	return key.TransactionalID, e, nil
}

package wire

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/cluster"
	"github.com/oncesim/oncesim/broker/internal/metadata"
	"github.com/oncesim/oncesim/broker/internal/partition"
	"github.com/oncesim/oncesim/broker/internal/txn"
)

const (
	firstZstdProduce      = 7
	firstAbortableProduce = 11
	firstTV2Produce       = 12
	acksAll               = -1

	// maxBlamedRecords bounds the records that an answer names for one batch.
	maxBlamedRecords = 1000
)

// produced is one partition's batch on its way to the log.
type produced struct {
	led
	command  partition.Append
	write    cluster.Write
	err      *kerr.Error
	response *kmsg.ProduceResponseTopicPartition
}

// produce acknowledges nothing before a majority has synced it, whatever acks
// says. As in Kafka, min.insync.replicas binds only acks=all.
func (c *connection) produce(request *kmsg.ProduceRequest) kmsg.Response {
	response := kmsg.NewPtrProduceResponse()
	response.Topics = make([]kmsg.ProduceResponseTopic, len(request.Topics))
	var batches []produced
	for i, topic := range request.Topics {
		answers := make([]kmsg.ProduceResponseTopicPartition, len(topic.Partitions))
		response.Topics[i] = kmsg.ProduceResponseTopic{Topic: topic.Topic, Partitions: answers}
		for j, p := range topic.Partitions {
			answers[j].Default()
			answers[j].Partition, answers[j].BaseOffset = p.Partition, -1
			b := produced{response: &answers[j]}
			b.err = c.admitBatch(&b, request, topic.Topic, p)
			batches = append(batches, b)
		}
	}
	c.enlistBatches(request, batches)
	if c.conn.WasReset() {
		return nil
	}
	failed := c.appendBatches(batches, request.Acks, requestTimeout(request.TimeoutMillis))
	if request.Acks == 0 {
		// Closing the connection is the only way to have this client refresh its metadata.
		c.hangUp = failed
		return nil
	}
	if request.Version >= firstHintedProduce {
		c.hintProduceLeaders(response)
	}
	return response
}

// requestTimeout gives a request that asks for no time at all enough for one write.
func requestTimeout(millis int32) time.Duration {
	if millis <= 0 {
		return 30 * time.Second
	}
	return time.Duration(millis) * time.Millisecond
}

func (c *connection) admitBatch(b *produced, request *kmsg.ProduceRequest, topic string, p kmsg.ProduceRequestTopicPartition) (err *kerr.Error) {
	if request.Acks < -1 || request.Acks > 1 {
		return kerr.InvalidRequiredAcks
	}
	if id := request.TransactionID; id != nil {
		if err := c.authorizeTransaction(kmsg.ACLOperationWrite, *id); err != nil {
			return err
		}
	}
	if b.led, err = c.lead(kmsg.ACLOperationWrite, topic, p.Partition, anyEpoch); err != nil {
		return err
	}
	if b.Topic.Internal {
		return kerr.InvalidTopicException
	}
	rules := batch.Rules{
		RequireKeys:          b.Settings.Compact,
		MaxBytes:             b.Settings.MaxMessageBytes,
		MaxDecompressedBytes: c.node.Config.MaxDecompressedBytes,
		Blame:                blame(b.response),
	}
	if s := b.Settings; !s.LogAppendTime {
		rules.Times = &batch.Window{Now: c.host.UnixMilli(), Before: s.TimestampBeforeMs, After: s.TimestampAfterMs}
	}
	records, err := batch.Validate(p.Records, rules, c.node.Work.Open)
	switch {
	case err != nil:
		return err
	case records.Codec() == batch.Zstd && request.Version < firstZstdProduce:
		return kerr.UnsupportedCompressionType
	case int64(len(records)) > max(b.Settings.SegmentBytes, metadata.LeastSegmentBytes):
		return kerr.RecordListTooLarge
	case records.IsTransactional() && request.TransactionID == nil:
		return kerr.TransactionalIDAuthorizationFailed
	case request.Acks == acksAll && b.LacksReplicas():
		return kerr.NotEnoughReplicas
	}
	if b.HoldBack(records) {
		return kerr.NotEnoughReplicas // producers retry this one, and know that nothing was appended
	}
	b.command = partition.Append{
		Batch: records, StampTime: b.Settings.LogAppendTime, FirstSequence: c.node.Config.FirstSequence,
		TV2:         records.IsTransactional() && request.Version >= firstTV2Produce,
		NotResuming: !b.Log.MayHaveForgotten(records.ProducerID()),
	}
	// A producer may be anywhere in the sequence that it began in a deleted topic
	// of this name, except that in version 2 each transaction starts again.
	if id := records.ProducerID(); id < b.Topic.OlderProducers && !b.command.TV2 && !b.Log.KnowsProducer(id) {
		b.command.FirstSequence = records.BaseSequence()
	}
	return nil
}

// blame names bad records in an answer, so that a client can tell them from their neighbours.
func blame(answer *kmsg.ProduceResponseTopicPartition) func(index int32, reason string) {
	return func(index int32, reason string) {
		if len(answer.ErrorRecords) == maxBlamedRecords {
			return
		}
		blamed := kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: index, ErrorMessage: new(reason)}
		answer.ErrorRecords = append(answer.ErrorRecords, blamed)
		answer.ErrorMessage = answer.ErrorRecords[0].ErrorMessage
	}
}

// enlistBatches checks with the coordinator each batch that would open a
// transaction on its partition.
func (c *connection) enlistBatches(request *kmsg.ProduceRequest, batches []produced) {
	var producer txn.Producer
	var opening []*produced
	var partitions []txn.Partition
	for i := range batches {
		b := &batches[i]
		if b.err != nil || !b.command.Batch.IsTransactional() {
			continue
		}
		// A marker from here on voids what is learned below.
		b.command.CheckedAt = b.Log.HighWatermark()
		writer := txn.Producer{ID: b.command.Batch.ProducerID(), Epoch: b.command.Batch.ProducerEpoch()}
		switch {
		case b.Log.HasOpenTransaction(writer.ID, writer.Epoch):
		case len(opening) > 0 && writer != producer:
			b.err = kerr.InvalidProducerIDMapping
		default:
			producer, opening = writer, append(opening, b)
			partitions = append(partitions, txn.Partition{Topic: b.Topic.Name, Index: b.Index})
		}
	}
	if len(opening) == 0 {
		return
	}
	tv2 := request.Version >= firstTV2Produce
	for i, err := range c.node.Enlist(*request.TransactionID, producer, tv2, partitions) {
		switch err = enlistError(err, request.Version >= firstAbortableProduce); {
		case err == kerr.CoordinatorNotAvailable, err == kerr.ConcurrentTransactions && !tv2:
			// Producers retry this one, and know that nothing was appended.
			opening[i].err = kerr.NotEnoughReplicas
		default:
			opening[i].err = err
		}
	}
}

// enlistError translates a coordinator's answer for a client that did not ask it.
func enlistError(err *kerr.Error, knowsAbortable bool) *kerr.Error {
	switch err {
	case nil, kerr.ConcurrentTransactions, kerr.InvalidProducerIDMapping, kerr.InvalidRequest:
		return err
	case kerr.ProducerFenced:
		return kerr.InvalidProducerEpoch
	case kerr.TransactionAbortable:
		if knowsAbortable {
			return err
		}
		return kerr.InvalidTxnState
	}
	return kerr.CoordinatorNotAvailable
}

// appendBatches proposes all batches before it waits for any, so they share a sync.
func (c *connection) appendBatches(batches []produced, acks int16, timeout time.Duration) (failed bool) {
	for i := range batches {
		b := &batches[i]
		if b.err == nil && c.conn.WasReset() {
			b.err = kerr.NetworkException // the client gave up during a pause, and may have moved on
		}
		if b.err == nil {
			b.command.Now = c.host.UnixMilli()
			b.write = b.Propose(b.term, b.command.Encode())
			// Raft handles all that is proposed in one turn, so a large request goes in parts.
			c.pace(len(b.command.Batch) + c.node.Config.WorkSliceBytes/accessesPerSlice)
		}
	}
	deadline, inTransaction := c.host.Now()+timeout, false
	for i := range batches {
		b := &batches[i]
		if b.err == nil {
			result := b.write.Wait(deadline - c.host.Now())
			b.err = result.Err
			if b.err == nil && acks == acksAll {
				b.err = b.AwaitReplicas(b.term, deadline-c.host.Now())
			}
			if b.err == nil {
				b.response.BaseOffset, b.response.LogAppendTime, b.response.LogStartOffset = result.BaseOffset, result.LogAppendTime, b.Log.LogStart()
				inTransaction = inTransaction || b.command.Batch.IsTransactional()
			}
		}
		b.response.ErrorCode, failed = code(b.err), failed || b.err != nil
	}
	if inTransaction {
		c.host.ProbeStall(txn.ProbeProduced)
	}
	return failed
}

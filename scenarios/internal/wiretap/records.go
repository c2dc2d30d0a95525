package wiretap

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
)

// batchID is equal for a batch and its retries.
type batchID struct {
	client.Partition
	identity
	txn      int64
	sequence int32
}

func (p *Process) produce(r *kmsg.ProduceRequest) answer {
	const allReplicas = -1
	sends := map[client.Partition]*model.Op{}
	for _, t := range r.Topics {
		topic, ok := p.tap.watched(t.Topic, t.TopicID)
		if !ok {
			continue
		}
		for _, part := range t.Partitions {
			to := client.Partition{Topic: topic, Index: part.Partition}
			sends[to] = p.send(r.TransactionID, to, part.Records)
			if sends[to] != nil && r.Acks != allReplicas {
				p.tap.Hasty = append(p.tap.Hasty, HastySend{sends[to], r.Acks})
			}
		}
	}
	return func(response kmsg.Response) {
		for _, t := range response.(*kmsg.ProduceResponse).Topics {
			topic, _ := p.tap.watched(t.Topic, t.TopicID)
			for _, part := range t.Partitions {
				switch op := sends[client.Partition{Topic: topic, Index: part.Partition}]; {
				case op == nil:
				case part.ErrorCode == kerr.DuplicateSequenceNumber.Code:
					op.Offset = -1
					p.finish(op)
				default:
					op.Offset = max(part.BaseOffset, -1)
					p.finish(op, part.ErrorCode)
				}
			}
		}
	}
}

// send records an attempt at a batch. It returns nil for one that no broker accepts.
func (p *Process) send(transactionalID *string, to client.Partition, data []byte) *model.Op {
	const transactionalFlag = 0x10
	var batch kmsg.RecordBatch
	if batch.ReadFrom(data) != nil || to.Index < 0 {
		return nil
	}
	records, err := client.RecordsOf(&batch)
	if err != nil || len(records) == 0 {
		return nil
	}
	for i := range records {
		records[i].Offset = 0
	}
	op := model.Op{Kind: model.Send, Client: p.name, Topic: to.Topic, Partition: to.Index, Records: records, NonIdempotent: batch.ProducerID < 0}
	if op.NonIdempotent {
		return p.tap.Recorder.Call(op)
	}
	id := batchID{Partition: to, identity: identity{batch.ProducerID, batch.ProducerEpoch}, sequence: batch.FirstSequence}
	if transactionalID != nil && batch.Attributes&transactionalFlag != 0 {
		producer := p.producer(*transactionalID)
		id.txn = producer.write(id.identity)
		op.Client, op.Txn = producer.client, id.txn
	}
	if first := p.batches[id]; first != nil && slices.EqualFunc(first.Records, records, sameRecord) {
		op.RetryOf = first.ID
		return p.tap.Recorder.Call(op)
	}
	p.batches[id] = p.tap.Recorder.Call(op)
	return p.batches[id]
}

func sameRecord(a, b model.Record) bool {
	return bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Value, b.Value)
}

// fetch takes a request that names every offset, or nil for one in an unknown session.
func (p *Process) fetch(r *kmsg.FetchRequest) answer {
	if r == nil {
		return func(response kmsg.Response) {
			if len(response.(*kmsg.FetchResponse).Topics) > 0 {
				p.complain(errors.New("a fetch was answered in a session that this process did not open"))
			}
		}
	}
	call := p.tap.Recorder.Now()
	offsets := map[client.Partition]int64{}
	for _, t := range r.Topics {
		if topic, ok := p.tap.watched(t.Topic, t.TopicID); ok {
			for _, part := range t.Partitions {
				of := client.Partition{Topic: topic, Index: part.Partition}
				offsets[of] = part.FetchOffset
				p.noteStart(of, part.FetchOffset)
			}
		}
	}
	return func(response kmsg.Response) {
		for _, t := range response.(*kmsg.FetchResponse).Topics {
			topic, _ := p.tap.watched(t.Topic, t.TopicID)
			for _, part := range t.Partitions {
				from, asked := offsets[client.Partition{Topic: topic, Index: part.Partition}]
				if !asked || part.ErrorCode != 0 {
					continue
				}
				records, next, err := client.VisibleRecords(&part, from)
				if err != nil {
					p.complain(fmt.Errorf("fetching %s/%d at %d: %w", topic, part.Partition, from, err))
					continue
				}
				if next > from {
					p.tap.read(call, model.Op{
						Kind: model.Read, Client: p.name, Topic: topic, Partition: part.Partition,
						From: from, Next: next, Records: records, Uncommitted: r.IsolationLevel == 0,
					})
				}
			}
		}
	}
}

func (t *Tap) read(call time.Duration, op model.Op) {
	t.Recorder.Done(call, op)
	if t.Read != nil {
		t.Read(&op)
	}
}

package protocol

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/scenarios/client"
)

const latest, earliest, newestRecord = -1, -2, -3

const transactionalFlag, controlFlag = 0x10, 0x20

type sequenceKey struct {
	partition
	producer
}

// drawBatch returns a batch without its checksum. Every record has a value of its own.
func (c *caller) drawBatch(by producer, sequence int32) *kmsg.RecordBatch {
	count, codec := int32(1+c.upTo(2)), client.Uncompressed
	if c.s.Chance(15) {
		codec = pick(c, client.Gzip, client.Snappy, client.LZ4, client.Zstd)
	}
	b := &kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, Attributes: int16(codec), LastOffsetDelta: count - 1, NumRecords: count,
		FirstTimestamp: c.s.Host.UnixMilli() - int64(c.upTo(3000)),
		ProducerID:     by.id, ProducerEpoch: by.epoch, FirstSequence: sequence,
	}
	for i := range count {
		r := kmsg.Record{
			OffsetDelta: i, TimestampDelta64: int64(min(int(i), 1) * (c.upTo(600) - 300)),
			Key:   []byte(pick(c, "a", "b", "")),
			Value: fmt.Appendf(nil, "%d%s", c.unique(), strings.Repeat(".", mostly(c, 0, 300, 500))),
		}
		if codec == client.Uncompressed { // the model does not look into the others
			r.Key, r.OffsetDelta = mostly(c, r.Key, nil), mostly(c, i, i, i, i+1)
		}
		b.MaxTimestamp = max(b.MaxTimestamp, b.FirstTimestamp+r.TimestampDelta64)
		encoded := r.AppendTo(nil)[1:] // without the length, which is still 0
		b.Records = append(kbin.AppendVarint(b.Records, int32(len(encoded))), encoded...)
	}
	b.Records = codec.Compress(b.Records)
	return b
}

// seal encodes a batch, and now and then spoils it.
func (c *caller) seal(b *kmsg.RecordBatch) []byte {
	if !c.odd() {
		return client.Seal(b)
	}
	whole := client.Seal(b)
	switch c.upTo(5) {
	case 0:
		b.Attributes |= controlFlag
	case 1:
		b.LastOffsetDelta++
	case 2:
		b.NumRecords, b.LastOffsetDelta = 0, -1
	case 3:
		whole[len(whole)-1] ^= 1
		return whole
	case 4:
		return slices.Concat(whole, whole)
	default:
		return whole[:pick(c, 0, 20, len(whole)-1)]
	}
	return client.Seal(b)
}

// produce writes one batch to each partition. t is nil outside a transaction.
func (c *caller) produce(version int16, t *transaction, by producer, partitions ...partition) {
	request := &kmsg.ProduceRequest{Version: version, Acks: mostly[int16](c, -1, 1, 1, 2, 0)}
	request.TimeoutMillis = mostly(c, timeoutMs, 0)
	var writes []*name
	if t != nil {
		request.TransactionID = mostly(c, &t.text, nil)
	}
	after := map[partition]int32{}
	for _, p := range partitions {
		sequence := int32(-1)
		if due := c.sequences[sequenceKey{p, by}]; by.id >= 0 {
			sequence = mostly(c, due, due+1, max(due-1, 0), max(due-3, 0), 0)
		}
		b := c.drawBatch(by, sequence)
		writes, after[p] = append(writes, &p.name), sequence+b.NumRecords
		if t != nil {
			b.Attributes |= transactionalFlag
			writes = append(writes, &t.name)
		}
		request.Topics = append(request.Topics, kmsg.ProduceRequestTopic{
			Topic: p.text, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: p.index, Records: c.seal(b)}},
		})
	}
	response, _ := ask[kmsg.ProduceResponse](c, request, partitions[0].route(), writes...)
	for _, answered := range response.Topics {
		for _, a := range answered.Partitions {
			i := slices.IndexFunc(partitions, func(p partition) bool {
				return p.text == answered.Topic && p.index == a.Partition
			})
			if i >= 0 && a.ErrorCode == 0 {
				key := sequenceKey{partitions[i], by}
				c.sequences[key] = max(c.sequences[key], after[key.partition])
				key.ends[a.Partition] = max(key.ends[a.Partition], a.BaseOffset+1)
			}
		}
	}
}

// neighbours draws partitions that are thought to have one leader, since a write to another node would be in doubt.
func (c *caller) neighbours(topics ...*topic) []partition {
	var drawn []partition
	for _, p := range some(c, func() partition { return c.partitionOf(c.orInternal(pick(c, topics...))) }) {
		named := func(other partition) bool { return other.text == p.text && other.index == p.index }
		if drawn == nil || c.routes[p.route()] == c.find(drawn[0].route()) && !slices.ContainsFunc(drawn, named) {
			drawn = append(drawn, p)
		}
	}
	return drawn
}

func (c *caller) producePlainly() {
	c.produce(c.version(kmsg.Produce), nil, producer{-1, -1}, c.neighbours(c.topics...)...)
}

func (c *caller) produceInSequence() {
	if len(c.idempotent) == 0 || c.s.Chance(10) {
		response, ok := ask[kmsg.InitProducerIDResponse](c, &kmsg.InitProducerIDRequest{
			Version: c.version(kmsg.InitProducerID), ProducerID: -1, ProducerEpoch: mostly[int16](c, -1, 0),
		}, route{})
		if !ok || response.ErrorCode != 0 {
			return
		}
		c.idempotent = append(c.idempotent, producer{response.ProducerID, 0})
	}
	p := &c.idempotent[max(0, len(c.idempotent)-1-c.upTo(1))]
	if c.s.Chance(10) {
		p.epoch++
	}
	by, partitions := *p, c.neighbours(c.topics[plain], c.topics[plain], c.topics[table])
	for range 1 + c.upTo(3) {
		c.produce(c.version(kmsg.Produce), nil, mostly(c, by, producer{by.id, max(by.epoch-1, 0)}), partitions...)
	}
}

func (c *caller) leaderEpoch(p partition) int32 {
	known := p.epochs[p.index]
	return mostly(c, pick(c, -1, -1, known), 0, known+1, 1<<30)
}

func (c *caller) offsetIn(p partition) int64 {
	end := p.ends[p.index]
	return mostly(c, int64(c.upTo(int(end))), end+3, end+1000, -3)
}

func (c *caller) fetch() {
	c.fetchFrom(c.neighbours(c.readTopic(), c.topics[ledger], c.topics[plain]), false)
}

// fetchFrom reads some of each partition or, if whole, as much as one answer holds.
func (c *caller) fetchFrom(partitions []partition, whole bool) {
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.IsolationLevel = c.version(kmsg.Fetch), int8(c.upTo(1))
	request.SessionID, request.SessionEpoch = 0, pick[int32](c, -1, -1, 0)
	if !whole {
		request.MaxWaitMillis, request.MinBytes = pick[int32](c, 0, 0, 30, -1), pick[int32](c, 0, 1, 500)
		request.MaxBytes = pick[int32](c, 1<<20, 1<<20, 300, 0)
	}
	if c.odd() {
		request.SessionID, request.SessionEpoch = 12345, 1
	} else if c.odd() {
		request.ReplicaID, request.ReplicaState.ID = 999, 999
	}
	for _, p := range partitions {
		asked := kmsg.NewFetchRequestTopicPartition()
		asked.Partition, asked.PartitionMaxBytes = p.index, 1<<20
		if !whole {
			asked.FetchOffset, asked.CurrentLeaderEpoch = c.offsetIn(p), c.leaderEpoch(p)
			asked.PartitionMaxBytes = pick[int32](c, 1<<20, 1<<20, 400, 150, 0)
		}
		request.Topics = append(request.Topics, kmsg.FetchRequestTopic{
			Topic: p.text, TopicID: p.id, Partitions: []kmsg.FetchRequestTopicPartition{asked},
		})
	}
	c.send(call{request: request, to: partitions[0].route(), wait: 30 * time.Millisecond})
}

func (c *caller) listOffsets() {
	recently := c.s.Host.UnixMilli() - int64(c.upTo(8000))
	c.listOffsetsOf(c.readPartition(),
		mostly(c, pick(c, latest, latest, earliest, newestRecord, recently, recently), 0, -9))
}

func (c *caller) listOffsetsOf(p partition, timestamp int64) {
	asked := []kmsg.ListOffsetsRequestTopicPartition{
		{Partition: p.index, Timestamp: timestamp, CurrentLeaderEpoch: c.leaderEpoch(p)},
	}
	c.tell(&kmsg.ListOffsetsRequest{
		Version: c.version(kmsg.ListOffsets), ReplicaID: -1, IsolationLevel: int8(c.upTo(1)),
		Topics: []kmsg.ListOffsetsRequestTopic{{Topic: p.text, Partitions: slices.Repeat(asked, mostly(c, 1, 2))}},
	}, p.route())
}

func (c *caller) offsetForLeaderEpoch() {
	p := c.readPartition()
	known := p.epochs[p.index]
	c.tell(&kmsg.OffsetForLeaderEpochRequest{
		Version: c.version(kmsg.OffsetForLeaderEpoch), ReplicaID: -1,
		Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
			Topic: p.text, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{
				{Partition: p.index, CurrentLeaderEpoch: c.leaderEpoch(p), LeaderEpoch: known + pick[int32](c, 0, 0, -1, 1)},
			},
		}},
	}, p.route())
}

func (c *caller) deleteRecords() {
	p := c.partitionOf(c.orOdd(pick(c, c.topics...)))
	c.tell(&kmsg.DeleteRecordsRequest{
		Version: c.version(kmsg.DeleteRecords), TimeoutMillis: timeoutMs,
		Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: p.text, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{
			{Partition: p.index, Offset: pick(c, c.offsetIn(p)/2, c.offsetIn(p)/2, c.offsetIn(p), latest)},
		}}},
	}, p.route(), &p.name)
}

func (c *caller) describeProducers() {
	p := c.readPartition()
	c.tell(&kmsg.DescribeProducersRequest{
		Version: c.version(kmsg.DescribeProducers),
		Topics: []kmsg.DescribeProducersRequestTopic{
			{Topic: p.text, Partitions: slices.Repeat([]int32{p.index}, mostly(c, 1, 2))},
		},
	}, p.route())
}

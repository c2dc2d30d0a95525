package conformance

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	readUncommitted int8 = 0
	readCommitted   int8 = 1

	latest   int64 = -1
	earliest int64 = -2

	transactionalBit int16 = 0x10
	controlBit       int16 = 0x20
)

func (c *client) metadata(topic string) *kmsg.MetadataResponse {
	return ask[*kmsg.MetadataResponse](c, anyNode, &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}})
}

// createRequest takes configs as name=value.
func createRequest(topic string, partitions int32, configs ...string) *kmsg.CreateTopicsRequest {
	t := kmsg.CreateTopicsRequestTopic{Topic: topic, NumPartitions: partitions, ReplicationFactor: -1}
	for _, config := range configs {
		name, value, _ := strings.Cut(config, "=")
		t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	return &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{t}}
}

// createTopic waits until every node knows the topic and every partition is served.
func (c *client) createTopic(suffix string, count int32, configs ...string) []partition {
	topic := c.name(suffix)
	created := ask[*kmsg.CreateTopicsResponse](c, anyNode, createRequest(topic, count, configs...))
	c.ok(created)
	for _, node := range c.nodes {
		req := &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
		c.until("the new topic", func() bool {
			return c.exchange(c.connectionTo(node), req).(*kmsg.MetadataResponse).Topics[0].TopicID == created.Topics[0].TopicID
		})
	}
	var partitions []partition
	for i := range count {
		p := partition{topic, i}
		c.until("the new partition", func() bool {
			return errorIn(c.send(leaderOf(p), listOffsetsRequest(p, latest, readUncommitted))) == nil
		})
		partitions = append(partitions, p)
	}
	return partitions
}

func (c *client) newPartition(configs ...string) partition {
	return c.createTopic("topic", 1, configs...)[0]
}

func deleteRequest(topic string) *kmsg.DeleteTopicsRequest {
	return &kmsg.DeleteTopicsRequest{Version: 5, TimeoutMillis: 30_000, TopicNames: []string{topic}}
}

// batchOf has no producer. A record is "value", "key=value", or "key=" for a tombstone.
func batchOf(timestamp int64, records ...string) kmsg.RecordBatch {
	b := kmsg.RecordBatch{
		PartitionLeaderEpoch: -1, Magic: 2, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
		FirstTimestamp: timestamp, MaxTimestamp: timestamp,
		LastOffsetDelta: int32(len(records) - 1), NumRecords: int32(len(records)),
	}
	for i, text := range records {
		r := kmsg.Record{OffsetDelta: int32(i), Value: []byte(text)}
		if key, value, keyed := strings.Cut(text, "="); keyed {
			if r.Key, r.Value = []byte(key), []byte(value); value == "" {
				r.Value = nil
			}
		}
		r.Length = int32(len(r.AppendTo(nil)) - 1) // Less the one byte of a zero length.
		b.Records = r.AppendTo(b.Records)
	}
	return b
}

// seal encodes a batch with its length and checksum.
func seal(b kmsg.RecordBatch) []byte {
	const lengthAt, checksumAt = 8, 17
	raw := b.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[lengthAt:], uint32(len(raw)-lengthAt-4))
	binary.BigEndian.PutUint32(raw[checksumAt:], crc32.Checksum(raw[checksumAt+4:], crc32.MakeTable(crc32.Castagnoli)))
	return raw
}

func produceRequest(p partition, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 11, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{{
		Topic: p.topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: p.index, Records: records}},
	}}}
}

func (c *client) produce(p partition, req *kmsg.ProduceRequest) kmsg.ProduceResponseTopicPartition {
	return ask[*kmsg.ProduceResponse](c, leaderOf(p), req).Topics[0].Partitions[0]
}

func (c *client) plainRequest(p partition, records ...string) *kmsg.ProduceRequest {
	return produceRequest(p, seal(batchOf(c.host.UnixMilli(), records...)))
}

func (c *client) append(p partition, records ...string) {
	c.ok(c.produce(p, c.plainRequest(p, records...)))
}

func listOffsetsRequest(p partition, timestamp int64, isolation int8) *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{Version: 7, ReplicaID: -1, IsolationLevel: isolation, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic: p.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: p.index, CurrentLeaderEpoch: -1, Timestamp: timestamp}},
	}}}
}

func (c *client) offsetAt(p partition, timestamp int64, isolation int8) int64 {
	resp := ask[*kmsg.ListOffsetsResponse](c, leaderOf(p), listOffsetsRequest(p, timestamp, isolation))
	c.ok(resp)
	return resp.Topics[0].Partitions[0].Offset
}

func fetchRequest(p partition, offset int64, isolation int8) *kmsg.FetchRequest {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = p.index, offset, 1<<20
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.ReplicaID, req.IsolationLevel = 12, -1, isolation
	req.Topics = []kmsg.FetchRequestTopic{{Topic: p.topic, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	return req
}

func (c *client) fetch(p partition, req *kmsg.FetchRequest) kmsg.FetchResponseTopicPartition {
	resp := ask[*kmsg.FetchResponse](c, leaderOf(p), req)
	equal(c, resp.ErrorCode, 0)
	return resp.Topics[0].Partitions[0]
}

// batchesIn leaves out a last batch that is cut short.
func batchesIn(raw []byte) (batches []kmsg.RecordBatch) {
	for {
		var b kmsg.RecordBatch
		if b.ReadFrom(raw) != nil {
			return batches
		}
		batches, raw = append(batches, b), raw[12+b.Length:]
	}
}

func (c *client) recordsIn(b kmsg.RecordBatch) (records []kmsg.Record) {
	for raw := b.Records; len(raw) > 0; {
		var r kmsg.Record
		if err := r.ReadFrom(raw); err != nil {
			c.failf("batch at offset %d: %v", b.FirstOffset, err)
		}
		length, size := binary.Varint(raw)
		records, raw = append(records, r), raw[size+int(length):]
	}
	return records
}

// visible is what a consumer makes of a response, as "offset:value" words.
func (c *client) visible(fetched kmsg.FetchResponseTopicPartition, from int64) string {
	var words []string
	aborted := slices.Clone(fetched.AbortedTransactions)
	for _, b := range batchesIn(fetched.RecordBatches) {
		covers := func(a kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
			return a.ProducerID == b.ProducerID && a.FirstOffset <= b.FirstOffset+int64(b.LastOffsetDelta)
		}
		for _, r := range c.recordsIn(b) {
			switch offset := b.FirstOffset + int64(r.OffsetDelta); {
			case b.Attributes&controlBit != 0:
				if isAbort := r.Key[3] == 0; isAbort {
					aborted = slices.DeleteFunc(aborted, covers)
				}
			case b.Attributes&transactionalBit != 0 && slices.ContainsFunc(aborted, covers):
			case offset >= from:
				words = append(words, fmt.Sprintf("%d:%s", offset, r.Value))
			}
		}
	}
	return strings.Join(words, " ")
}

// read fetches to the end of what the isolation level allows.
func (c *client) read(p partition, from int64, isolation int8) string {
	var parts []string
	for {
		fetched := c.fetch(p, fetchRequest(p, from, isolation))
		c.ok(fetched)
		batches := batchesIn(fetched.RecordBatches)
		if len(batches) == 0 {
			return strings.Join(parts, " ")
		}
		parts = append(parts, strings.Fields(c.visible(fetched, from))...)
		last := batches[len(batches)-1]
		from = last.FirstOffset + int64(last.LastOffsetDelta) + 1
	}
}

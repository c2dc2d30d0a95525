package conformance

import (
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var producerCases = cases{
	"produce/offsets rise by the record count": func(c *client) {
		p := c.newPartition()
		for i, version := range []int16{3, 7, 9, 12} {
			req := c.plainRequest(p, "a", "b")
			req.Version = version
			resp := c.produce(p, req)
			c.ok(resp)
			equal(c, resp.BaseOffset, int64(2*i))
		}
		equal(c, c.read(p, 5, readCommitted), "5:b 6:a 7:b")
	},
	"produce/acks": func(c *client) {
		p := c.newPartition()
		req := c.plainRequest(p, "a")
		req.Acks = 2
		c.expect(c.produce(p, req), kerr.InvalidRequiredAcks)
		req.Acks = 0
		c.write(c.connectionTo(c.addressOf(leaderOf(p))), frameOf(req))
		req.Acks = 1
		equal(c, c.produce(p, req).BaseOffset, 1)
	},
	"produce/unknown partition and internal topic": func(c *client) {
		p := c.newPartition()
		c.expect(c.send(leaderOf(p), c.plainRequest(partition{p.topic, 1}, "a")), kerr.UnknownTopicOrPartition)
		c.expect(c.send(anyNode, c.plainRequest(partition{c.name("absent"), 0}, "a")), kerr.UnknownTopicOrPartition)
		internal := partition{"__consumer_offsets", 0}
		c.expect(c.produce(internal, c.plainRequest(internal, "k=v")), kerr.InvalidTopicException)
	},
	"produce/bad batches are not appended": func(c *client) {
		p := c.newPartition("cleanup.policy=compact", "max.message.bytes=1000")
		changed := func(change func(*kmsg.RecordBatch)) []byte {
			b := batchOf(c.host.UnixMilli(), "k=v")
			change(&b)
			return seal(b)
		}
		good := changed(func(*kmsg.RecordBatch) {})
		flipped := slices.Clone(good)
		flipped[len(flipped)-2]++
		c.expect(c.produce(p, produceRequest(p, flipped)), kerr.CorruptMessage)
		c.expect(c.produce(p, produceRequest(p, slices.Concat(good, good))), kerr.InvalidRecord)
		c.expect(c.produce(p, produceRequest(p, changed(func(b *kmsg.RecordBatch) { b.Attributes = controlBit }))), kerr.InvalidRecord)
		c.expect(c.produce(p, produceRequest(p, changed(func(b *kmsg.RecordBatch) { b.NumRecords = 2 }))), kerr.InvalidRecord)
		c.expect(c.produce(p, produceRequest(p, changed(func(b *kmsg.RecordBatch) { b.LastOffsetDelta = 5 }))), kerr.InvalidRecord)
		c.expect(c.produce(p, c.plainRequest(p, "no key")), kerr.InvalidRecord)
		c.expect(c.produce(p, c.plainRequest(p, "k="+strings.Repeat("v", 1000))), kerr.MessageTooLarge)
		equal(c, c.produce(p, produceRequest(p, good)).BaseOffset, 0)
	},
	"idempotence/the last five batches are recognised": func(c *client) {
		p, w := c.newPartition(), c.idempotent()
		for range 6 {
			c.ok(w.writeNext(p, "a", "b"))
		}
		for sequence := int32(2); sequence < 12; sequence += 2 {
			retry := w.writeAt(p, sequence, "a", "b")
			c.ok(retry)
			equal(c, retry.BaseOffset, int64(sequence))
		}
		c.expect(w.writeAt(p, 0, "a", "b"), kerr.OutOfOrderSequenceNumber)
		c.expect(w.writeAt(p, 10, "a"), kerr.OutOfOrderSequenceNumber)
		c.expect(w.writeAt(p, 13, "a"), kerr.OutOfOrderSequenceNumber)
		c.expect(w.writeAt(p, math.MaxInt32, "a"), kerr.OutOfOrderSequenceNumber)
		equal(c, c.offsetAt(p, latest, readUncommitted), 12)
	},
	"idempotence/epochs": func(c *client) {
		p, w := c.newPartition(), c.idempotent()
		c.ok(w.writeNext(p, "a"))
		c.expect(w.at(1).writeAt(p, 1, "b"), kerr.OutOfOrderSequenceNumber)
		c.ok(w.at(1).writeAt(p, 0, "c"))
		c.expect(w.writeAt(p, 1, "d"), kerr.InvalidProducerEpoch)
		c.expect(w.writeAt(p, 0, "a"), kerr.InvalidProducerEpoch)
		equal(c, c.read(p, 0, readCommitted), "0:a 1:c")
	},
	"idempotence/pipelined batches keep their order": func(c *client) {
		p, w := c.newPartition(), c.idempotent()
		conn := c.connectionTo(c.addressOf(leaderOf(p)))
		for sequence := range int32(5) {
			c.write(conn, frameOf(w.writeRequest(p, sequence, "a")))
		}
		for offset := range int64(5) {
			resp := c.receive(conn, w.writeRequest(p, 0, "a")).(*kmsg.ProduceResponse)
			c.ok(resp)
			equal(c, resp.Topics[0].Partitions[0].BaseOffset, offset)
		}
	},
	"idempotence/producers get different ids": func(c *client) {
		a, b := c.idempotent(), c.idempotent()
		equal(c, []bool{a.id != b.id, a.epoch == 0, b.epoch == 0}, []bool{true, true, true})
	},
}

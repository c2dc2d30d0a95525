package conformance

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func longPoll(p partition, offset int64, isolation int8) *kmsg.FetchRequest {
	req := fetchRequest(p, offset, isolation)
	req.MinBytes, req.MaxWaitMillis = 1, 30_000
	return req
}

var fetchCases = cases{
	"fetch/the last stable offset holds committed readers back": func(c *client) {
		p, w := c.newPartition(), c.transactional(tv2, "id")
		c.append(p, "a")
		w.put(p, "open")
		c.append(p, "b")
		fetched := c.fetch(p, fetchRequest(p, 0, readCommitted))
		equal(c, []int64{fetched.LogStartOffset, fetched.LastStableOffset, fetched.HighWatermark}, []int64{0, 1, 3})
		equal(c, c.read(p, 0, readCommitted), "0:a")
		equal(c, c.read(p, 2, readCommitted), "")
		equal(c, c.read(p, 0, readUncommitted), "0:a 1:open 2:b")
		equal(c, []int64{c.offsetAt(p, latest, readCommitted), c.offsetAt(p, latest, readUncommitted)}, []int64{1, 3})
		c.ok(w.commit())
		equal(c, c.read(p, 0, readCommitted), "0:a 1:open 2:b")
	},
	"fetch/aborts are hidden from every starting offset": func(c *client) {
		p, w, other := c.newPartition(), c.transactional(tv1, "id"), c.transactional(tv2, "other")
		w.put(p, "x")
		other.put(p, "a")
		w.put(p, "x")
		c.ok(w.abort())
		w.put(p, "b")
		c.ok(w.commit())
		c.ok(other.commit())
		for from, want := range []string{"1:a 4:b", "1:a 4:b", "4:b", "4:b", "4:b", "", "", ""} {
			equal(c, c.read(p, int64(from), readCommitted), want)
		}
		equal(c, len(c.fetch(p, fetchRequest(p, 0, readUncommitted)).AbortedTransactions), 0)
	},
	"fetch/a long poll that spans an abort lists it": func(c *client) {
		p, w := c.newPartition(), c.transactional(tv2, "id")
		w.put(p, "x")
		answer := park[*kmsg.FetchResponse](c, leaderOf(p), longPoll(p, 0, readCommitted))
		c.append(p, "a")
		c.ok(w.abort())
		equal(c, c.visible(answer().Topics[0].Partitions[0], 0), "1:a")
	},
	"fetch/a long poll ends with data or at its deadline": func(c *client) {
		p := c.newPartition()
		brief, began := longPoll(p, 0, readUncommitted), c.host.Now()
		brief.MaxWaitMillis = 100
		equal(c, len(c.fetch(p, brief).RecordBatches), 0)
		equal(c, c.host.Now()-began >= 90*time.Millisecond, true)
		answer := park[*kmsg.FetchResponse](c, leaderOf(p), longPoll(p, 0, readUncommitted))
		c.append(p, "a")
		equal(c, c.visible(answer().Topics[0].Partitions[0], 0), "0:a")
	},
	"fetch/the first batch comes whole past any limit": func(c *client) {
		p := c.newPartition()
		c.append(p, "a", "b")
		c.append(p, "c")
		req := fetchRequest(p, 1, readUncommitted)
		req.MaxBytes, req.Topics[0].Partitions[0].PartitionMaxBytes = 1, 1
		equal(c, c.visible(c.fetch(p, req), 0), "0:a 1:b")
	},
	"fetch/offsets out of range": func(c *client) {
		p := c.newPartition()
		c.append(p, "a")
		c.ok(c.fetch(p, fetchRequest(p, 1, readUncommitted)))
		c.expect(c.fetch(p, longPoll(p, 2, readUncommitted)), kerr.OffsetOutOfRange)
		c.expect(c.fetch(p, fetchRequest(p, -1, readUncommitted)), kerr.OffsetOutOfRange)
		c.expect(c.fetch(p, longPoll(partition{p.topic, 1}, 0, readUncommitted)), kerr.UnknownTopicOrPartition)
	},
	"fetch/every version, by name or by id": func(c *client) {
		p := c.newPartition()
		c.append(p, "a")
		req := fetchRequest(p, 0, readCommitted)
		req.Topics[0].TopicID = c.metadata(p.topic).Topics[0].TopicID
		for req.Version = 4; req.Version <= c.maxVersion(kmsg.Fetch); req.Version++ {
			equal(c, c.visible(c.fetch(p, req), 0), "0:a")
		}
		req.Version = 13
		req.Topics[0].TopicID[3]++
		c.expect(c.fetch(p, req), kerr.UnknownTopicID)
	},
	"fetch/leader epochs": func(c *client) {
		p := c.newPartition()
		c.append(p, "a")
		epoch := batchesIn(c.fetch(p, fetchRequest(p, 0, readUncommitted)).RecordBatches)[0].PartitionLeaderEpoch
		req := fetchRequest(p, 0, readUncommitted)
		req.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch
		c.ok(c.fetch(p, req))
		req.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch + 1
		c.expect(c.fetch(p, req), kerr.UnknownLeaderEpoch)
		for asked, want := range []int64{1, -1} {
			resp := ask[*kmsg.OffsetForLeaderEpochResponse](c, leaderOf(p), epochRequest(p, epoch+int32(asked)))
			c.ok(resp)
			equal(c, resp.Topics[0].Partitions[0].EndOffset, want)
		}
	},
	"fetch/offsets by timestamp": func(c *client) {
		const greatestTimestamp = -3
		p, now := c.newPartition(), c.host.UnixMilli()
		for _, timestamp := range []int64{now, now + 20, now + 10} {
			c.ok(c.produce(p, produceRequest(p, seal(batchOf(timestamp, "a")))))
		}
		var got []int64
		for _, timestamp := range []int64{earliest, 0, now + 1, now + 21, greatestTimestamp, latest} {
			got = append(got, c.offsetAt(p, timestamp, readUncommitted))
		}
		equal(c, got, []int64{0, 0, 1, -1, 1, 3})
	},
}

func epochRequest(p partition, epoch int32) *kmsg.OffsetForLeaderEpochRequest {
	return &kmsg.OffsetForLeaderEpochRequest{Version: 4, ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic: p.topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{Partition: p.index, CurrentLeaderEpoch: -1, LeaderEpoch: epoch}},
	}}}
}

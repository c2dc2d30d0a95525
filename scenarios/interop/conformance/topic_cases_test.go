package conformance

import (
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const hourMillis = 60 * 60 * 1000

func (c *client) writeDated(p partition, timestamp int64, records ...string) kmsg.ProduceResponseTopicPartition {
	return c.produce(p, produceRequest(p, seal(batchOf(timestamp, records...))))
}

var topicCases = cases{
	"produce/a timestamp may be an hour ahead": func(c *client) {
		p, now := c.newPartition(), c.host.UnixMilli()
		for _, taken := range []int64{now + hourMillis/2, 0, -1} {
			c.ok(c.writeDated(p, taken, "a"))
		}
		for _, refused := range []int64{now + 2*hourMillis, now * 1000, math.MaxInt64} {
			answer := c.writeDated(p, refused, "a", "b")
			c.expect(answer, kerr.InvalidTimestamp)
			equal(c, len(answer.ErrorRecords), 2)
		}
	},
	"produce/a topic sets its own limits on timestamps": func(c *client) {
		limits := []string{"message.timestamp.before.max.ms=3600000", "message.timestamp.after.max.ms=36000000"}
		p, now := c.newPartition(limits...), c.host.UnixMilli()
		c.ok(c.writeDated(p, now+2*hourMillis, "a"))
		c.expect(c.writeDated(p, now-2*hourMillis, "a"), kerr.InvalidTimestamp)
		stamped := c.createTopic("stamped", 1, "message.timestamp.type=LogAppendTime")[0]
		c.ok(c.writeDated(stamped, now+2*hourMillis, "a"))
	},
	"produce/a producer outlives its topic": func(c *client) {
		p, writers := c.newPartition(), []*producer{c.idempotent(), c.transactional(tv1, "id")}
		c.ok(writers[0].writeNext(p, "old"))
		writers[1].put(p, "old")
		c.ok(writers[1].commit())
		writers[1].settled()
		c.ok(c.send(anyNode, deleteRequest(p.topic)))
		c.newPartition()
		c.ok(writers[0].writeNext(p, "new"))
		writers[1].put(p, "new")
		for _, w := range writers {
			c.expect(w.writeAt(p, 5, "gap"), kerr.OutOfOrderSequenceNumber)
		}
		c.ok(writers[1].commit())
		equal(c, c.read(p, 0, readCommitted), "0:new 1:new")
	},
	"compaction/an idle segment stays open": func(c *client) {
		p := c.newPartition("cleanup.policy=compact", "segment.ms=100", "min.cleanable.dirty.ratio=0")
		then := c.host.UnixMilli()
		c.ok(c.writeDated(p, then, "k=a", "k=b"))
		c.host.Sleep(500 * time.Millisecond)
		c.ok(c.writeDated(p, then+100, "k=c")) // late by the clock, but not by its timestamp
		c.host.Sleep(500 * time.Millisecond)
		equal(c, c.read(p, 0, readCommitted), "0:a 1:b 2:c")
		c.ok(c.writeDated(p, then+101, "k=d"))
		c.until("compaction", func() bool { return c.read(p, 0, readCommitted) == "2:c 3:d" })
	},
	"admin/topic configs are Kafka 4's": func(c *client) {
		check := func(config string) kmsg.Response {
			req := createRequest(c.name("checked"), 1, config)
			req.ValidateOnly = true
			return c.send(anyNode, req)
		}
		for _, config := range refusedConfigs {
			equal(c, config+" "+nameOf(errorIn(check(config))), config+" INVALID_CONFIG")
		}
		for _, config := range takenConfigs {
			equal(c, config+" "+nameOf(errorIn(check(config))), config+" NONE")
		}
	},
	"admin/a node tells the size of its partitions": func(c *client) {
		parts := c.createTopic("topic", 2)
		p, records := parts[0], seal(batchOf(c.host.UnixMilli(), "a", "b"))
		c.ok(c.produce(p, produceRequest(p, records)))
		req := &kmsg.DescribeLogDirsRequest{Version: 4, Topics: []kmsg.DescribeLogDirsRequestTopic{
			{Topic: p.topic, Partitions: []int32{0, 7}}, {Topic: c.name("unknown"), Partitions: []int32{0}},
		}}
		topics := ask[*kmsg.DescribeLogDirsResponse](c, leaderOf(p), req).Dirs[0].Topics
		equal(c, []int{len(topics), len(topics[0].Partitions)}, []int{1, 1})
		equal(c, topics[0].Partitions[0].Size/int64(len(records)), 1) // a file may add a little of its own
		req.Topics = nil
		topics = ask[*kmsg.DescribeLogDirsResponse](c, leaderOf(p), req).Dirs[0].Topics
		ours := slices.IndexFunc(topics, func(t kmsg.DescribeLogDirsResponseDirTopic) bool { return t.Topic == p.topic })
		equal(c, len(topics[ours].Partitions), 2)
	},
}

var (
	refusedConfigs = []string{
		"segment.bytes=1048575", "message.format.version=3.0", "message.timestamp.difference.max.ms=1",
		"message.downconversion.enable=true", "compression.gzip.level=0", "leader.replication.throttled.replicas=x",
		"remote.storage.enable=true",
	}
	takenConfigs = []string{
		"segment.bytes=1048576", "internal.segment.bytes=100", "compression.gzip.level=-1", "remote.storage.enable=false",
		"leader.replication.throttled.replicas=0:1,1:1", "follower.replication.throttled.replicas=*",
		"max.decompressed.message.bytes=1000000", "remote.copy.lag.ms=0", "remote.copy.lag.bytes=0",
		"errors.deadletterqueue.group.enable=false",
	}
)

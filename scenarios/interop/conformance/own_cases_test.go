package conformance

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (c *client) otherNode(than route) *connection {
	owner := c.addressOf(than)
	return c.connectionTo(c.nodes[slices.IndexFunc(c.nodes, func(node string) bool { return node != owner })])
}

// ownCases need several nodes or short timers, or pin a difference from Kafka.
var ownCases = cases{
	"routing/the wrong node says so": func(c *client) {
		p, m, w := c.newPartition(), c.consumer(), c.transactional(tv2, "id")
		for _, req := range []kmsg.Request{
			c.plainRequest(p, "a"), fetchRequest(p, 0, readCommitted), listOffsetsRequest(p, latest, readCommitted), deleteRecordsRequest(p, 0),
		} {
			c.expect(c.exchange(c.otherNode(leaderOf(p)), req), kerr.NotLeaderForPartition)
		}
		for _, req := range []kmsg.Request{
			m.joinRequest(), m.syncRequest(), m.heartbeatRequest(), m.leaveRequest(), m.commitRequest(p, 1), m.fetchRequest(p, true),
			w.offsetsRequest(m, p, 1), m.deleteGroupRequest(), m.deleteOffsetRequest(p), &kmsg.DescribeGroupsRequest{Groups: []string{m.group}},
		} {
			c.expect(c.exchange(c.otherNode(groupOf(m.group)), req), kerr.NotCoordinator)
		}
		for _, req := range []kmsg.Request{w.initRequest(), w.addRequest(p), w.addOffsetsRequest(m.group), w.endRequest(false)} {
			c.expect(c.exchange(c.otherNode(w.coordinator()), req), kerr.NotCoordinator)
		}
	},
	"routing/the wrong node names the leader": func(c *client) {
		p := c.newPartition()
		conn, leader := c.otherNode(leaderOf(p)), c.metadata(p.topic).Topics[0].Partitions[0]
		want := fmt.Sprint(leader.Leader, leader.LeaderEpoch, " ", c.addressOf(leaderOf(p)))
		c.until("a hint in Produce", func() bool {
			resp := c.exchange(conn, c.plainRequest(p, "a")).(*kmsg.ProduceResponse)
			hint, at := resp.Topics[0].Partitions[0].CurrentLeader, resp.Brokers
			return len(at) == 1 && fmt.Sprintf("%d %d %s:%d", hint.LeaderID, hint.LeaderEpoch, at[0].Host, at[0].Port) == want
		})
		resp := c.exchange(conn, c.fetchByID(p)).(*kmsg.FetchResponse)
		hint, at := resp.Topics[0].Partitions[0].CurrentLeader, resp.Brokers[0]
		equal(c, fmt.Sprintf("%d %d %s:%d", hint.LeaderID, hint.LeaderEpoch, at.Host, at.Port), want)
	},
	"difference/a producer newer than a topic's deletion must start at sequence 0": func(c *client) {
		c.idempotent() // so that a node holds a block of ids
		c.ok(c.send(anyNode, deleteRequest(c.newPartition().topic)))
		p := c.newPartition()
		c.expect(c.idempotent().writeAt(p, 5, "a"), kerr.OutOfOrderSequenceNumber)
	},
	"group/a silent member is removed and fenced": func(c *client) {
		p, zombie, w := c.newPartition(), c.consumer(), c.transactional(tv2, "id")
		zombie.session = 1000
		zombie.enter()
		successor := c.consumer().enter()
		equal(c, len(successor.describe().Members), 1)
		c.expect(w.putOffset(zombie, p, 1), kerr.UnknownMemberID)
	},
	"offsets/a commit counts for a topic that was just created again": func(c *client) {
		p, m := c.newPartition(), c.consumer()
		for round := range int64(30) {
			c.ok(c.exchange(c.otherNode(groupOf(m.group)), deleteRequest(p.topic)))
			c.ok(c.exchange(c.otherNode(groupOf(m.group)), createRequest(p.topic, 1)))
			c.ok(m.commit(p, round))
			equal(c, m.committed(p, true), fmt.Sprint(round))
		}
	},
	"compaction/keeps each key's last committed value": func(c *client) {
		p := c.newPartition("cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0", "delete.retention.ms=1")
		w := c.transactional(tv2, "id")
		c.append(p, "a=old", "b=old")
		w.put(p, "a=new", "b=")
		c.ok(w.commit())
		w.put(p, "a=aborted")
		c.ok(w.abort())
		c.until("compaction", func() bool {
			c.append(p, "filler=.")
			return c.visibleBelow(p, 7) == "2:new"
		})
	},
	"difference/an unknown producer must start at sequence 0": func(c *client) {
		c.expect(c.idempotent().writeAt(c.newPartition(), 5, "a"), kerr.OutOfOrderSequenceNumber)
	},
	"difference/a stable fetch of all offsets reports a first pending one": func(c *client) {
		p, m, w := c.newPartition(), c.consumer(), c.transactional(tv2, "id")
		c.ok(w.putOffset(m, p, 1))
		c.expect(c.send(groupOf(m.group), &kmsg.OffsetFetchRequest{Version: 7, Group: m.group, RequireStable: true}), kerr.UnstableOffsetCommit)
	},
}

// visibleBelow is what a reader of uncommitted data finds before an offset.
func (c *client) visibleBelow(p partition, end int64) string {
	var head kmsg.FetchResponseTopicPartition
	for from := int64(0); from < end; {
		b := batchesIn(c.fetch(p, fetchRequest(p, from, readUncommitted)).RecordBatches)[0]
		if from = b.FirstOffset + int64(b.LastOffsetDelta) + 1; b.FirstOffset < end {
			head.RecordBatches = b.AppendTo(head.RecordBatches)
		}
	}
	return c.visible(head, 0)
}

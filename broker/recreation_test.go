package broker

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/metadata"
)

// leaderOf waits for a topic's first partition to have a leader, and returns its node id.
func (c *testCluster) leaderOf(topic string) (leader int) {
	c.until("a leader of "+topic, func() bool {
		for i, n := range c.nodes {
			if r := n.node.Replica(topic, 0); c.machines[i].Up() && r != nil && r.Group.ServingTerm() != 0 {
				leader = i + 1
			}
		}
		return leader != 0
	})
	return leader
}

func (s *wireSession) commitOffset(offset int64) int16 {
	topic := kmsg.OffsetCommitRequestTopic{
		Topic: testTopic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset}},
	}
	request := &kmsg.OffsetCommitRequest{
		Version: 8, Group: "g", Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{topic},
	}
	return send[*kmsg.OffsetCommitResponse](s, request).Topics[0].Partitions[0].ErrorCode
}

func (s *wireSession) committedOffset() int64 {
	request := &kmsg.OffsetFetchRequest{
		Version: 7, Group: "g", Topics: []kmsg.OffsetFetchRequestTopic{{Topic: testTopic, Partitions: []int32{0}}},
	}
	return send[*kmsg.OffsetFetchResponse](s, request).Topics[0].Partitions[0].Offset
}

func TestACommitCountsForATopicThatItsCoordinatorHasNotHeardOf(t *testing.T) {
	c := startWireCluster(t, Config{})
	coordinator := c.leaderOf(metadata.OffsetsTopic)
	controller := coordinator%3 + 1
	c.until("another controller", func() bool {
		for _, n := range c.nodes {
			n.node.Host.Go("move", func() { n.MoveLeadership("", 0, int32(controller)) })
		}
		return c.nodes[controller-1].node.MetadataGroup().ServingTerm() != 0
	})
	admin, consumer := connect(t, c, controller, ""), connect(t, c, coordinator, "")
	wantCode(t, "creating", admin.create(plainTopic(testTopic)).ErrorCode, nil)
	wantCode(t, "committing", consumer.commitOffset(1), nil)

	c.world.Link(c.machines[controller-1], c.machines[coordinator-1]).Clog(500 * time.Millisecond)
	wantCode(t, "deleting", admin.deleteNamed(testTopic), nil)
	wantCode(t, "creating again", admin.create(plainTopic(testTopic)).ErrorCode, nil)
	wantCode(t, "committing again", consumer.commitOffset(2), nil)
	if got := consumer.committedOffset(); got != 2 {
		t.Errorf("the offset is %d, want 2", got)
	}

	c.world.Link(c.machines[controller-1], c.machines[coordinator-1]).Clog(500 * time.Millisecond)
	wantCode(t, "deleting again", admin.deleteNamed(testTopic), nil)
	wantCode(t, "committing for a deleted topic", consumer.commitOffset(3), kerr.UnknownTopicOrPartition)
}

package broker

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/metadata"
)

func (s *wireSession) produceOne(acks int16, timeout time.Duration) int16 {
	records := batch.Build(batch.Producer{ID: -1}, s.host.UnixMilli(), []batch.Record{{Value: []byte("v")}})
	topic := kmsg.ProduceRequestTopic{
		Topic: testTopic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}},
	}
	request := &kmsg.ProduceRequest{
		Version: 9, Acks: acks, TimeoutMillis: int32(timeout.Milliseconds()), Topics: []kmsg.ProduceRequestTopic{topic},
	}
	return send[*kmsg.ProduceResponse](s, request).Topics[0].Partitions[0].ErrorCode
}

func TestAWriteWaitsForMinInSyncReplicas(t *testing.T) {
	c := startWireCluster(t, Config{})
	topic := plainTopic(testTopic)
	topic.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "min.insync.replicas", Value: new("3")}}
	wantCode(t, "creating", connect(t, c, 1, "").create(topic).ErrorCode, nil)
	leader := c.leaderOf(testTopic)
	s, follower := connect(t, c, leader, ""), c.machines[leader%3]
	wantCode(t, "with every node", s.produceOne(-1, time.Minute), nil)

	follower.Disk().Slow(time.Second, 400*time.Millisecond)
	wantCode(t, "while a node is slow to sync", s.produceOne(-1, 200*time.Millisecond), kerr.RequestTimedOut)
	wantCode(t, "once it has", s.produceOne(-1, time.Minute), nil)

	follower.Kill()
	wantCode(t, "as a node dies", s.produceOne(-1, time.Minute), kerr.NotEnoughReplicasAfterAppend)
	log := c.nodes[leader-1].node.Replica(testTopic, 0).Log
	end := log.HighWatermark()
	wantCode(t, "without that node", s.produceOne(-1, time.Minute), kerr.NotEnoughReplicas)
	if log.HighWatermark() != end {
		t.Error("the refused write was appended")
	}
	wantCode(t, "with acks=1", s.produceOne(1, time.Minute), nil)

	c.startAll()
	c.run(5 * time.Second)
	wantCode(t, "with the node back", s.produceOne(-1, time.Minute), nil)
}

func TestCoordinatorsKeepADefaultOfMinInSyncReplicas(t *testing.T) {
	c := startWireCluster(t, Config{TopicDefaults: map[string]string{"min.insync.replicas": "3"}})
	coordinator := c.leaderOf(metadata.OffsetsTopic)
	s := connect(t, c, coordinator, "")
	wantCode(t, "creating", s.create(plainTopic(testTopic)).ErrorCode, nil)
	wantCode(t, "with every node", s.commitOffset(1), nil)

	// The node that goes is not the controller, so that only its copy is missed.
	follower := c.machines[coordinator%3]
	if c.nodes[coordinator%3].node.MetadataGroup().ServingTerm() != 0 {
		follower = c.machines[(coordinator+1)%3]
	}
	const absence = 5 * time.Second
	follower.Kill()
	back := c.world.Now() + absence
	c.world.After(absence, c.startAll)
	wantCode(t, "as a node dies", s.commitOffset(2), nil)
	if c.world.Now() < back {
		t.Error("the commit was acknowledged before the node was back")
	}

	follower.Kill()
	c.run(absence)
	wantCode(t, "without that node", s.commitOffset(3), kerr.CoordinatorNotAvailable)
}

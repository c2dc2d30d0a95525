package broker

import (
	"testing"
	"time"
)

func (c *testCluster) replica(node int) (status PartitionStatus) {
	for _, p := range c.nodes[node].Status().Partitions {
		if p.Topic == testTopic {
			status = p
		}
	}
	return status
}

func TestAnsweringADeposedLeaderKeepsTheLastAcknowledgement(t *testing.T) {
	c := startTestCluster(t, 3)
	c.writeAcked(3)
	old := c.leader()
	follower, successor := (old+1)%3, (old+2)%3
	// The old leader's entry reaches the follower only after the next term's have.
	const late = 500 * time.Millisecond
	c.world.Link(c.machines[old], c.machines[follower]).Clog(late)
	c.write()
	c.run(late / 10)
	n := c.nodes[old].node
	n.Host.Go("hand-over", func() { n.Replica(testTopic, 0).Group.MoveLeadership(int32(successor + 1)) })
	c.run(late * 8 / 10)
	before, stale := c.replica(follower), c.world.Probes()["raft.stale-message"]
	if c.leader() != successor || before.AcknowledgedIn != c.replica(successor).Term {
		t.Fatalf("the follower has not joined the next term: %+v", before)
	}
	for end := c.world.Now() + late; c.world.Now() < end; c.world.Step() {
		if got := c.replica(follower).Acknowledged; got < before.Acknowledged {
			t.Fatalf("the acknowledged index fell from %d to %d", before.Acknowledged, got)
		}
	}
	if c.world.Probes()["raft.stale-message"] == stale {
		t.Error("nothing of the old term arrived")
	}
}

func TestARebuiltReplicaLearnsHowFarAnIdleTopicIsCompacted(t *testing.T) {
	config := smallConfig()
	config.TopicDefaults["cleanup.policy"] = "compact"
	c := newTestCluster(t, 1, 3, config)
	defer c.world.Close()
	c.createTopic()
	c.writeAcked(20)
	c.run(10 * time.Second)
	cleaned := c.replica(0).CleanedByAll
	if cleaned == 0 {
		t.Fatal("nothing was compacted")
	}
	// Its sessions open before it knows of the topic, and the others then have no news.
	c.machines[0].Disk().Wipe()
	c.startAll()
	c.until("word of the others' progress", func() bool { return c.replica(0).CleanedByAll >= cleaned })
}

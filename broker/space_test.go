package broker

import (
	"errors"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/metadata"
	"github.com/oncesim/oncesim/broker/internal/partition"
	"github.com/oncesim/oncesim/sim/host"
)

const testDiskBytes = 1 << 20

func startOnSmallDisks(t *testing.T, size int) *testCluster {
	config := Config{InternalPartitions: 1, TopicDefaults: map[string]string{"segment.bytes": "20000"}}
	c := newTestCluster(t, 1, size, config)
	t.Cleanup(c.world.Close)
	for _, m := range c.machines {
		m.Disk().SetCapacity(testDiskBytes)
	}
	c.createTopic()
	return c
}

// writeLarge starts some writes at once, and returns how many were refused for lack of space.
func (c *testCluster) writeLarge(count int) (refused int) {
	c.until("leader", func() bool { return c.leader() >= 0 })
	n := c.nodes[c.leader()].node
	r, now := n.Replica(testTopic, 0), n.Host.UnixMilli()
	records := batch.Build(batch.Producer{ID: -1, Epoch: -1}, now, []batch.Record{{Value: make([]byte, 4000)}})
	for range count {
		n.Host.Go("write", func() {
			write := r.Propose(r.Group.ServingTerm(), partition.Append{Batch: records, Now: now}.Encode())
			if write.Wait(host.Forever).Err == kerr.KafkaStorageError {
				refused++
			}
		})
	}
	c.run(300 * time.Millisecond)
	return refused
}

func (c *testCluster) deleteTopicAndWriteAgain() {
	c.t.Helper()
	c.until("deletion", func() bool {
		n := c.nodes[0].node
		if !c.machines[0].Up() || !n.Started() {
			return false
		}
		topic := n.Metadata.Topic(testTopic)
		if topic != nil {
			n.Host.Go("delete", func() { n.Submit(metadata.DeleteTopic{ID: topic.ID}, time.Second) })
		}
		return topic == nil
	})
	c.until("space", func() bool {
		return !slices.ContainsFunc(c.nodes, func(n *Node) bool { return !n.Status().Serving || n.Status().ShortOfSpace })
	})
	clear(c.acked)
	c.createTopic()
	c.requireIntact()
}

func TestDeletingATopicFreesAClusterThatItFilled(t *testing.T) {
	for _, size := range []int{1, 3} {
		c := startOnSmallDisks(t, size)
		const burst = 300 // more than a disk holds
		c.until("full disk", func() bool {
			c.writeLarge(burst)
			return !slices.ContainsFunc(c.nodes, func(n *Node) bool { return !n.Status().ShortOfSpace })
		})
		if c.writeLarge(1) != 1 {
			t.Errorf("%d full nodes took a record", size)
		}
		if used := c.machines[0].Disk().Used(); used < testDiskBytes*3/4 {
			t.Errorf("%d nodes refused records with only %d bytes in use", size, used)
		}
		c.deleteTopicAndWriteAgain()
		c.requireNoNodeWasLost()
	}
}

func TestDeletingATopicFreesAClusterThatAnotherProgramFilled(t *testing.T) {
	for _, size := range []int{1, 3} {
		c := startOnSmallDisks(t, size)
		for range 20 {
			c.writeLarge(3) // what is in flight at the end fits in the reserve once, but not twice
		}
		for _, m := range c.machines {
			m.Kill()
			m.Disk().Squeeze(host.Forever, 0)
		}
		c.deleteTopicAndWriteAgain()
	}
}

func TestANodeShortOfSpaceHandsOverAndCatchesUpLater(t *testing.T) {
	c := startOnSmallDisks(t, 3)
	c.writeAcked(1)
	disk := c.machines[c.leader()].Disk()
	disk.Squeeze(host.Forever, 5000)
	c.writeAcked(200)
	disk.Heal()
	c.requireIntact()
	c.requireNoNodeWasLost()
}

func TestFailedRecoveriesLeaveNothingBehind(t *testing.T) {
	c := startOnSmallDisks(t, 1)
	c.writeAcked(50)
	m := c.machines[0]
	m.Kill()
	const plenty = 50_000
	// Each attempt gets further, until one has room enough.
	for capacity := int64(1); ; capacity += 500 {
		m.Disk().SetCapacity(capacity)
		used, files, exits := m.Disk().Used(), len(m.Disk().Names()), len(c.exits)
		c.startAll()
		c.run(time.Second)
		if c.nodes[0].Status().Serving && exits > 5 {
			break
		}
		if capacity > plenty || len(c.exits) == exits || !errors.Is(c.exits[exits], syscall.ENOSPC) {
			t.Fatalf("on a disk of %d bytes, exits: %v", capacity, c.exits[exits:])
		}
		if m.Disk().Used() > used || len(m.Disk().Names()) > files+1 {
			t.Fatalf("%d bytes in %d files became %d in %v", used, files, m.Disk().Used(), m.Disk().Names())
		}
	}
	m.Disk().SetCapacity(testDiskBytes)
	c.requireIntact()
}

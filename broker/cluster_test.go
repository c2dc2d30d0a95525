package broker

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/metadata"
	"github.com/oncesim/oncesim/broker/internal/partition"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

const testTopic = "t"

type fataler interface {
	Helper()
	Fatalf(format string, args ...any)
}

// testCluster drives nodes below the wire protocol.
type testCluster struct {
	t        fataler
	world    *sim.World
	config   Config
	machines []*sim.Machine
	nodes    []*Node
	exits    []error
	// acked maps the offset of each acknowledged write to its value.
	acked   map[int64]string
	written int
}

func newTestCluster(t fataler, seed uint64, size int, config Config) *testCluster {
	return newTestClusterIn(t, sim.New(seed, sim.Config{}), size, config)
}

func newTestClusterIn(t fataler, world *sim.World, size int, config Config) *testCluster {
	c := &testCluster{t: t, world: world, config: config, nodes: make([]*Node, size), acked: map[int64]string{}}
	for i := range size {
		c.machines = append(c.machines, c.world.Machine(fmt.Sprint("node-", i+1)))
		c.config.Nodes = append(c.config.Nodes, c.machines[i].Address(9092))
	}
	c.world.Hooks.Exit = func(_ *sim.Process, cause error) {
		c.exits = append(c.exits, cause)
	}
	c.startAll()
	return c
}

func (c *testCluster) startAll() {
	for i, m := range c.machines {
		if m.Up() {
			continue
		}
		config := c.config
		config.NodeID = int32(i + 1)
		var err error
		if c.nodes[i], err = Start(m.Start().Host(), config); err != nil {
			c.t.Fatalf("%v", err)
		}
	}
}

func (c *testCluster) run(d time.Duration) {
	c.world.RunUntil(c.world.Now() + d)
	for _, cause := range c.exits {
		if panicked := new(sim.PanicError); errors.As(cause, &panicked) {
			c.t.Fatalf("%v\n%s", cause, panicked.Stack)
		}
	}
}

// until restarts the nodes that are down while it waits.
func (c *testCluster) until(what string, done func() bool) {
	c.t.Helper()
	for deadline := c.world.Now() + time.Minute; !done(); c.run(50 * time.Millisecond) {
		if c.startAll(); c.world.Now() > deadline {
			c.t.Fatalf("no %s after a simulated minute; last exits: %v", what, c.exits[max(0, len(c.exits)-3):])
		}
	}
}

func (c *testCluster) createTopic() {
	c.until("controller", func() bool { return c.nodes[0].Status().Serving })
	n := c.nodes[0].node
	n.Host.Go("create", func() {
		n.Submit(metadata.CreateTopic{Name: testTopic, ID: n.NewTopicID(), Partitions: 1, Voters: n.Voters()}, time.Second)
	})
	c.until("leader", func() bool { return c.leader() >= 0 })
}

// leader is the index of a node that serves the test topic, or -1.
func (c *testCluster) leader() int {
	for i, n := range c.nodes {
		if r := n.node.Replica(testTopic, 0); c.machines[i].Up() && r != nil && r.Group.ServingTerm() != 0 {
			return i
		}
	}
	return -1
}

// write starts one write, if there is a leader.
func (c *testCluster) write() {
	i := c.leader()
	if i < 0 {
		return
	}
	c.written++
	n, value := c.nodes[i].node, fmt.Sprint("value-", c.written)
	n.Host.Go("write", func() {
		r := n.Replica(testTopic, 0)
		records := batch.Build(batch.Producer{ID: -1, Epoch: -1}, n.Host.UnixMilli(), []batch.Record{{Value: []byte(value)}})
		command := partition.Append{Batch: records, Now: n.Host.UnixMilli()}
		if result := r.Propose(r.Group.ServingTerm(), command.Encode()).Wait(host.Forever); result.Err == nil {
			if _, taken := c.acked[result.BaseOffset]; taken {
				panic(fmt.Sprint("offset acknowledged twice: ", result.BaseOffset))
			}
			c.acked[result.BaseOffset] = value
		}
	})
}

func (c *testCluster) writeAcked(count int) {
	c.t.Helper()
	want := len(c.acked) + count
	c.until("acknowledgement", func() bool {
		c.write()
		return len(c.acked) >= want
	})
}

// requireIntact waits for the replicas to agree, and looks for every acknowledged write on each.
func (c *testCluster) requireIntact() {
	c.t.Helper()
	c.writeAcked(1)
	c.until("agreement", func() bool {
		var first ReplicaStatus
		for i, n := range c.nodes {
			status := n.Status()
			if !c.machines[i].Up() || !status.Serving || status.Rebuilding || n.node.Replica(testTopic, 0) == nil {
				return false
			}
			if _, err := n.CommittedRecords(testTopic, 0); errors.Is(err, ErrDamaged) {
				return false // until the scrub gets there
			}
			replica := replicaStatus(n.node.Replica(testTopic, 0).Group)
			replica.FirstTerm, replica.VotedIn = 0, 0 // each process has its own
			replica.FirstIndex, replica.Acknowledged, replica.AcknowledgedIn = 0, 0, 0
			if i == 0 {
				first = replica
			} else if replica != first {
				return false
			}
		}
		return true
	})
	for i, n := range c.nodes {
		records, err := n.CommittedRecords(testTopic, 0)
		if err != nil {
			c.t.Fatalf("node %d: %v", i+1, err)
		}
		for offset, value := range c.acked {
			if offset >= int64(len(records)) || string(records[offset].Value) != value {
				c.t.Fatalf("node %d has lost %s at offset %d", i+1, value, offset)
			}
		}
	}
}

// smallConfig makes checkpoints, snapshots and new segments frequent.
func smallConfig() Config {
	return Config{
		InternalPartitions: 1, CheckpointBytes: 1 << 10, CatchUpEntries: 4, SnapshotChunkBytes: 200, CleanupInterval: time.Second,
		TopicDefaults: map[string]string{"segment.bytes": "500"},
	}
}

func startTestCluster(t *testing.T, size int) *testCluster {
	c := newTestCluster(t, 1, size, smallConfig())
	t.Cleanup(c.world.Close)
	c.createTopic()
	return c
}

package broker

import (
	"errors"
	"flag"
	"os"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/oncesim/oncesim/broker/internal/metadata"
	"github.com/oncesim/oncesim/broker/internal/wal"
	"github.com/oncesim/oncesim/sim"
)

func TestMain(m *testing.M) {
	// The command line is parsed later, so it can still choose another seed.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func TestAcknowledgedWritesSurviveCrashesAndDamage(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]int{3, 5}).Draw(t, "nodes")
		c := newTestCluster(t, rapid.Uint64().Draw(t, "seed"), size, smallConfig())
		defer c.world.Close()
		c.createTopic()
		anyNode := func(t *rapid.T) *sim.Machine { return rapid.SampledFrom(c.machines).Draw(t, "node") }
		fragile := c.machines[rapid.IntRange(0, size-1).Draw(t, "fragile")]
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				for range rapid.IntRange(1, 20).Draw(t, "writes") {
					c.write()
					c.run(700 * time.Microsecond)
				}
			},
			"wait":      func(t *rapid.T) { c.run(time.Millisecond << rapid.IntRange(0, 12).Draw(t, "log2 ms")) },
			"elect":     func(*rapid.T) { c.writeAcked(1) },
			"restart":   func(*rapid.T) { c.startAll() },
			"kill":      func(t *rapid.T) { anyNode(t).Kill() },
			"power-off": func(t *rapid.T) { anyNode(t).PowerOff() },
			"blackout": func(*rapid.T) {
				for _, m := range c.machines {
					m.PowerOff()
				}
			},
			"fail-syncs": func(t *rapid.T) { anyNode(t).Disk().Fail(20*time.Millisecond, sim.Syncs) },
			"wipe": func(*rapid.T) {
				fragile.Kill()
				fragile.Disk().Wipe()
			},
			"rot": func(t *rapid.T) {
				disk := fragile.Disk()
				// A second bit in one file of the log could take the receipt along with its frame.
				fresh := func(name string) bool { return !wal.IsFile(name) || !disk.Rotted(name) }
				disk.Rot(sim.RotOptions{Only: fresh, SpareTail: wal.IsFile, Fresh: rapid.Bool().Draw(t, "fresh")})
			},
			"fill": func(t *rapid.T) { anyNode(t).Disk().Squeeze(time.Second, rapid.Int64Range(0, 2000).Draw(t, "free")) },
			"move": func(t *rapid.T) {
				if i := c.leader(); i >= 0 {
					c.nodes[i].MoveLeadership(testTopic, 0, int32(rapid.IntRange(1, size).Draw(t, "to")))
				}
			},
		})
		c.requireIntact()
	})
}

func TestLaggingFollowerCatchesUpBySnapshot(t *testing.T) {
	c := startTestCluster(t, 3)
	follower := c.machines[(c.leader()+1)%3]
	follower.Kill()
	for range 50 {
		c.write()
		c.run(10 * time.Millisecond)
	}
	c.requireIntact()
	if c.world.Probes()["snapshot.installed"] == 0 {
		t.Error("no snapshot was installed")
	}
}

func TestControllerReplacesADeadLeaderBeforeRaftTimesOut(t *testing.T) {
	c := startTestCluster(t, 5)
	controller := c.nodes[0].Status().Metadata.Leader
	c.nodes[c.leader()].MoveLeadership(testTopic, 0, controller%5+1)
	c.run(time.Second)
	c.machines[c.leader()].Kill()
	// A node is dead after one second, and raft's own timers need another.
	if c.run(1900 * time.Millisecond); c.leader() < 0 {
		t.Error("the partition has no leader")
	}
}

func TestIdlePartitionsCostNoMessages(t *testing.T) {
	c := startTestCluster(t, 3)
	c.writeAcked(1)
	c.run(5 * time.Second)
	c.world.Hooks.Deliver = func(_ *sim.Conn, _ sim.Direction, p []byte) {
		if len(p) > 6 {
			t.Errorf("an idle cluster sent more than an empty heartbeat: %x", p)
		}
	}
	c.run(5 * time.Second)
}

func TestSingleNodeKeepsDamagedData(t *testing.T) {
	c := startTestCluster(t, 1)
	c.writeAcked(30)
	m := c.machines[0]
	m.Kill()
	c.requireIntact()

	m.Kill()
	c.damage(0, func(name string) bool { return strings.HasSuffix(name, "-checkpoint") }, "", cutShort)
	files := len(m.Disk().Names())
	c.startAll()
	c.run(time.Second)
	if len(c.exits) != 1 || !errors.Is(c.exits[0], ErrDamaged) || len(m.Disk().Names()) != files {
		t.Errorf("exits %v, and %d files became %d", c.exits, files, len(m.Disk().Names()))
	}
}

// The commit index is not synced, so a restarted node begins with an old one.
func TestSingleNodeCatchesUpPastItsStoredCommitIndex(t *testing.T) {
	c := startTestCluster(t, 1)
	n, acked := c.nodes[0].node, false
	n.Host.Go("delete", func() {
		acked = n.Submit(metadata.DeleteTopic{ID: n.Metadata.Topic(testTopic).ID}, time.Second).Err == nil
	})
	for !acked {
		c.world.Step()
	}
	c.machines[0].Kill()
	c.startAll()
	for n = c.nodes[0].node; !n.Started(); {
		c.world.Step()
	}
	var caughtUp, stale bool
	n.Host.Go("read", func() {
		caughtUp = n.CatchUp()
		stale = n.Metadata.Topic(testTopic) != nil
	})
	if c.run(time.Second); !caughtUp || stale {
		t.Errorf("caught up: %v; the deleted topic is back: %v", caughtUp, stale)
	}
}

func TestNodesWithAnotherSecretAreShutOut(t *testing.T) {
	c := startTestCluster(t, 3)
	c.machines[2].Kill()
	c.config.ClusterSecret = "another"
	c.startAll()
	c.run(5 * time.Second)
	if leader := c.nodes[2].Status().Metadata.Leader; leader != 0 {
		t.Errorf("the stranger follows node %d", leader)
	}
}

func TestBadConfigurationIsNamed(t *testing.T) {
	world := sim.New(1, sim.Config{})
	defer world.Close()
	h := world.Machine("node").Start().Host()
	one := []string{"node:9092"}
	for want, config := range map[string]Config{
		"1 to 15 nodes":      {NodeID: 1},
		"node id":            {NodeID: 2, Nodes: one},
		"HOST:PORT":          {NodeID: 1, Nodes: []string{"node"}},
		"TransactionVersion": {NodeID: 1, Nodes: one, TransactionVersion: 3},
		"segment.bytes":      {NodeID: 1, Nodes: one, TopicDefaults: map[string]string{"segment.bytes": "many"}},
		"super user":         {NodeID: 1, Nodes: one, EnforceACLs: true},
	} {
		if _, err := Start(h, config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %s", err, want)
		}
	}
}

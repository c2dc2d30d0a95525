package broker

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/datadir"
	"github.com/oncesim/oncesim/broker/internal/metadata"
	"github.com/oncesim/oncesim/broker/internal/partition"
	"github.com/oncesim/oncesim/broker/internal/wal"
	"github.com/oncesim/oncesim/sim/host"
)

// harm damages a file at an offset.
type harm func(disk host.Disk, name string, offset int64) error

func flipBit(disk host.Disk, name string, offset int64) error {
	f, err := disk.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	var b [1]byte
	if _, err := f.ReadAt(b[:], offset); err != nil {
		return err
	}
	_, err = f.WriteAt([]byte{b[0] ^ 1}, offset)
	return err
}

func cutShort(disk host.Disk, name string, offset int64) error {
	f, err := disk.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Truncate(offset)
}

func removeFile(disk host.Disk, name string, _ int64) error { return disk.Remove(name) }

// damage harms the first file of a kind that holds some text, where it does.
func (c *testCluster) damage(node int, isKind func(string) bool, text string, do harm) {
	c.t.Helper()
	m := c.machines[node]
	if !m.Up() {
		m.Start()
		defer m.Kill()
	}
	for _, name := range m.Disk().Names() {
		at := bytes.Index(m.Disk().Contents(name), []byte(text))
		if !isKind(name) || at < 0 {
			continue
		}
		if err := do(m.Process().Host().Disk(), name, int64(at)); err != nil {
			c.t.Fatalf("%v", err)
		}
		return
	}
	c.t.Fatalf("no file of node %d holds %q", node+1, text)
}

func (c *testCluster) stop(node int) {
	stopped := false
	c.nodes[node].node.Host.Go("stop", func() {
		c.nodes[node].Stop()
		stopped = true
	})
	for !stopped {
		c.world.Step()
	}
	c.machines[node].Kill()
}

// startAllBut starts the nodes that are down, apart from one.
func (c *testCluster) startAllBut(node int) {
	c.machines[node].Start()
	c.startAll()
	c.machines[node].Kill()
}

func (c *testCluster) requireNoNodeWasLost() {
	c.t.Helper()
	if rebuilt := c.world.Probes()["recovery.damage-found"]; rebuilt > 0 || len(c.exits) > 0 {
		c.t.Fatalf("%d nodes were rebuilt; exits: %v", rebuilt, c.exits)
	}
}

// writeOnTwoOfThree returns a cluster whose last write only the leader and one follower have.
func writeOnTwoOfThree(t *testing.T) (c *testCluster, leader, follower int, value string) {
	c = newTestCluster(t, 1, 3, Config{InternalPartitions: 1})
	t.Cleanup(c.world.Close)
	c.createTopic()
	c.writeAcked(3)
	leader = c.leader()
	c.machines[(leader+2)%3].Kill()
	c.run(3 * time.Second)
	c.write()
	c.run(3 * time.Second)
	value = fmt.Sprint("value-", c.written)
	if c.acked[int64(len(c.acked)-1)] != value {
		t.Fatal("the write was not acknowledged")
	}
	return c, leader, (leader + 1) % 3, value
}

func TestAReplicaThatLostAnEntryElectsNobodyWhoLacksIt(t *testing.T) {
	c, leader, follower, value := writeOnTwoOfThree(t)
	c.machines[leader].Kill()
	c.machines[follower].Kill()
	c.damage(follower, wal.IsFile, value, flipBit)
	// The second start finds no bad frame, since a checkpoint has replaced it.
	for range 2 {
		c.startAllBut(leader)
		c.run(10 * time.Second)
		if c.leader() >= 0 || c.nodes[follower].Status().Metadata.Leader == 0 {
			t.Fatalf("only the damaged partition should lack a leader: %+v", c.nodes[follower].Status())
		}
		c.machines[follower].PowerOff()
	}
	c.requireIntact()
	c.requireNoNodeWasLost()
}

func TestALiveLeaderSendsLostEntriesAgain(t *testing.T) {
	c := newTestCluster(t, 1, 3, Config{InternalPartitions: 1})
	defer c.world.Close()
	c.createTopic()
	c.writeAcked(10)
	follower := (c.leader() + 1) % 3
	c.machines[follower].Kill()
	c.damage(follower, wal.IsFile, "value-3", flipBit)
	c.requireIntact()
	c.requireNoNodeWasLost()
}

func TestSingleNodeDoesNotStartWithoutItsLastWrite(t *testing.T) {
	c := newTestCluster(t, 1, 1, Config{InternalPartitions: 1})
	defer c.world.Close()
	c.createTopic()
	c.write()
	for len(c.acked) == 0 {
		c.world.Step()
	}
	m := c.machines[0]
	m.Kill()
	c.damage(0, wal.IsFile, "value-1", flipBit)
	files, size := m.Disk().Names(), m.Disk().Used()
	c.startAll()
	c.run(time.Second)
	if len(c.exits) != 1 || !errors.Is(c.exits[0], ErrDamaged) {
		t.Errorf("exits: %v", c.exits)
	}
	if !slices.Equal(m.Disk().Names(), files) || m.Disk().Used() != size {
		t.Errorf("%v became %v", files, m.Disk().Names())
	}
}

func TestAConflictBelowTheCommitIndexIsDamage(t *testing.T) {
	c, leader, follower, value := writeOnTwoOfThree(t)
	c.stop(leader)
	c.machines[follower].Kill()
	// Nothing shows that a file once went on, so the two others lose the write.
	c.damage(follower, wal.IsFile, value, cutShort)
	delete(c.acked, int64(len(c.acked)-1))
	c.startAllBut(leader)
	c.run(10 * time.Second)
	c.requireIntact()
	if len(c.exits) != 1 || !errors.Is(c.exits[0], ErrDamaged) {
		t.Errorf("exits: %v", c.exits)
	}
}

func TestADamagedSegmentIsRepairedInPlace(t *testing.T) {
	harms := map[string]harm{"flipped": flipBit, "short": cutShort, "missing": removeFile}
	for name, do := range harms {
		for _, place := range []string{"leader", "follower", "stopped", "two of three"} {
			t.Run(name+"/"+place, func(t *testing.T) {
				c := startTestCluster(t, 3)
				c.writeAcked(20)
				c.run(time.Second)
				victim, last := c.leader(), fmt.Sprint("value-", c.written)
				switch place {
				case "follower":
					victim = (victim + 1) % 3
				case "stopped":
					c.stop(victim)
				case "two of three":
					c.damage((victim+1)%3, datadir.IsDataFile, "value-2", do)
				}
				c.damage(victim, datadir.IsDataFile, last, do)
				c.until("repair under traffic", func() bool {
					c.write()
					return c.world.Probes()["disk.replica-repaired"] > 0
				})
				c.requireIntact()
				c.requireNoNodeWasLost()
			})
		}
	}
}

func TestSingleNodeOutlivesADamagedSegment(t *testing.T) {
	c := startTestCluster(t, 1)
	c.writeAcked(20)
	c.damage(0, datadir.IsDataFile, "value-2", flipBit)
	c.until("finding", func() bool { return c.nodes[0].node.Replica(testTopic, 0).Group.Damaged() })
	c.writeAcked(1)
	c.requireNoNodeWasLost()
}

func TestOneBadBitInEveryCheckpointAndIdentityCostsNothing(t *testing.T) {
	c := startTestCluster(t, 3)
	c.writeAcked(5)
	for round := range int64(3) {
		for i, m := range c.machines {
			c.stop(i)
			for _, kind := range []string{"checkpoint", "identity"} {
				isKind := func(name string) bool { return strings.HasSuffix(name, kind) }
				c.damage(i, isKind, "", func(disk host.Disk, name string, _ int64) error {
					return flipBit(disk, name, round*int64(len(m.Disk().Contents(name)))/3)
				})
			}
		}
		c.requireIntact()
	}
	c.requireNoNodeWasLost()
}

func TestScrubGetsRoundAThousandPartitionsInTwoMinutes(t *testing.T) {
	const partitions = 1000
	c := newTestCluster(t, 1, 1, Config{InternalPartitions: 1})
	defer c.world.Close()
	c.createTopic()
	n := c.nodes[0].node
	n.Host.Go("fill", func() {
		create := metadata.CreateTopic{Name: "wide", ID: n.NewTopicID(), Partitions: partitions, Voters: n.Voters()}
		n.Submit(create, time.Second)
		n.Host.Sleep(time.Second)
		records := batch.Build(batch.Producer{ID: -1, Epoch: -1}, n.Host.UnixMilli(), []batch.Record{{Value: []byte("x")}})
		for _, r := range n.TopicReplicas("wide") {
			r.Propose(r.Group.ServingTerm(), partition.Append{Batch: records, Now: n.Host.UnixMilli()}.Encode())
		}
		n.Host.Sleep(time.Second)
		for _, name := range c.machines[0].Disk().Names() {
			if datadir.IsDataFile(name) {
				_ = flipBit(n.Host.Disk(), name, 10) // the count below shows a failure
			}
		}
	})
	c.run(2 * time.Minute)
	if found := c.world.Probes()["disk.damage-found"]; found != partitions {
		t.Errorf("the scrub found %d of %d", found, partitions)
	}
}

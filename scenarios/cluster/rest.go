package cluster

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// A cluster that is whole, and that no client uses, comes to rest. Whatever it
// then still holds or does, it would hold or do once more after each fault.

// leftover names something that a node holds and should not, or is empty.
func (c *Simulated) leftover(m *sim.Machine, status broker.Status) string {
	files, coordinators := 1, 0 // the write-ahead log is open too
	if status.Scrubbing {
		files++
	}
	for _, p := range status.Partitions {
		if p.HoldsFile {
			files++
		}
		if p.Topic == transactionTopic && c.nodes[max(p.Leader, 1)-1] == m {
			coordinators++
		}
	}
	if !c.syncs() || c.mayHaveLostAll(m) {
		// A recovery that was given up leaves those of the old incarnation open.
		files += len(status.Partitions) + 3
	}
	if open := m.Process().OpenFiles(); open > files {
		return fmt.Sprintf("%d files open, and needs %d", open, files)
	}
	// A node that is running does not miss a file that a fault has taken.
	if reserve := m.Disk().Used() - used(m); reserve < int64(c.config.ReserveBytes) && !c.mayFindDamage(m) {
		return fmt.Sprintf("a reserve of only %d bytes", reserve)
	}
	tasks := m.Process().Tasks()
	delete(tasks, "connection") // which lasts until a client that was cut off is found to be idle
	// A node's standing tasks have one of each name. The others belong to a peer, a term or a job.
	most := map[string]int{
		"session": len(c.nodes) - 1, "txn-scan": coordinators,
		"markers": 0, "txn-expiry": 0, "load-coordinator": 0, "internal-topics": 0,
	}
	for _, name := range slices.Sorted(maps.Keys(tasks)) {
		allowed, listed := most[name]
		if !listed {
			allowed = 1
		}
		if tasks[name] > allowed {
			return fmt.Sprintf("%d tasks named %s, and needs %d", tasks[name], name, allowed)
		}
	}
	return c.node(m).Leftover()
}

// awaitSilence waits for a whole round of upkeep in which no node sends a message
// or reaches a probe. Expiry may come first, but there is only so much of that.
func (c *Simulated) awaitSilence(h host.Host) error {
	// The write-ahead log's last receipt is synced well within this.
	const shortest = time.Second
	world := c.env.World
	last := world.Now()
	heard := func(m *sim.Machine, what string) {
		last = world.Now()
		c.env.Awaiting = "the cluster to fall silent, but " + m.Name() + what
	}
	c.meddle = func(f tap.NodeFrame, m broker.PeerMessage) faults.Fate {
		heard(f.Conn.Sender(f.Dir).Machine(), " still sends messages")
		return faults.Fate{}
	}
	c.stall = func(hit sim.ProbeHit) time.Duration {
		heard(hit.Process.Machine(), " still reaches "+hit.Name)
		return 0
	}
	round := max(c.config.CleanupInterval+c.config.Tick, shortest)
	for cleaned := c.cleaned(); world.Now() < last+round; {
		h.Sleep(last + round - world.Now())
		// With room for few keys, compaction takes many rounds. It has time for as long as it gets further.
		if further := c.cleaned(); further > cleaned {
			cleaned = further
			c.env.Runner.RenewDeadline()
		}
	}
	c.meddle, c.stall = nil, nil
	for _, m := range c.nodes {
		if name := newestLog(m); !m.Disk().Synced(name) && !c.mayHaveLostAll(m) {
			return fmt.Errorf("%s has been idle for %v, and has not synced the end of its log", m.Name(), round)
		}
	}
	return nil
}

// cleaned is the sum of the offsets up to which all replicas have compacted.
func (c *Simulated) cleaned() (sum int64) {
	for _, p := range c.view()[0].Partitions {
		sum += p.CleanedByAll
	}
	return sum
}

// newestLog goes by name, and so may be another incarnation's on a node that was rebuilt.
func newestLog(m *sim.Machine) (newest string) {
	for _, name := range m.Disk().Names() {
		if isLog(name) {
			newest = name
		}
	}
	return newest
}

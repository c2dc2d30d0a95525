package cluster

import (
	"slices"
	"strings"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/sim"
)

// diskBytes is more than any run writes, so that only a fault fills a disk.
const diskBytes = 1 << 40

// Cramp implements [workload.Nodes].
func (c *Simulated) Cramp(address string, d time.Duration) {
	free := 7 * int64(c.config.ReserveBytes) / 2 // a node stops taking writes at four times its reserve
	m := c.nodes[slices.Index(c.Bootstrap(), address)]
	m.Disk().Squeeze(d, free)
	c.members[m].drilledFull = true
}

func isLog(name string) bool { return strings.Contains(name, "-wal-") }

// rotOptions spares the log only where damage cannot be told from a torn write:
// in a last frame whose receipt a power cut has taken, or a second flip might.
func (c *Simulated) rotOptions(m *sim.Machine) sim.RotOptions {
	return sim.RotOptions{
		Only:      func(name string) bool { return !isLog(name) || !m.Disk().Rotted(name) },
		SpareTail: isLog,
	}
}

// losable leaves out the log, whose newest file could pass for one that a power cut undid.
func losable(name string) bool { return !isLog(name) }

// pieces names the raft groups that a node loses with one byte. It asks the
// latest process, even if that has ended.
func (c *Simulated) pieces(m *sim.Machine, file string, offset int64) ([]uint64, bool) {
	node := c.members[m].node
	if node == nil {
		return nil, false
	}
	if offset == faults.WholeFile {
		// A file of no group's may have a spare copy of each byte, but that goes with it.
		groups, known := node.GroupsStoredAt(file, nil, 0)
		return groups, known && len(groups) > 0
	}
	return node.GroupsStoredAt(file, m.Disk().Contents(file), offset)
}

// scrubRound is how long a node may take to read each of its replicas once.
func (c *Simulated) scrubRound() time.Duration { return min(12*c.config.CleanupInterval, time.Minute) }

// used is the size of a node's files, apart from the one that only holds space for it.
func used(m *sim.Machine) int64 { return m.Disk().Used() - int64(len(m.Disk().Contents("reserve"))) }

package cluster

import (
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/sim"
)

// A node that gives up its data is repaired from its peers, and clients notice
// nothing. So that this cannot hide a bug in recovery, each step needs a fault
// that excuses it. A full or failing disk excuses an exit, rot or a lost file
// excuses finding damage, and only the loss of a whole disk's worth excuses starting afresh.

const soundRecovery = "A node recovers all that it has promised from any crash, but for what a fault has damaged."

func (c *Simulated) syncs() bool { return c.env.Values.On("fsync") }

func (c *Simulated) mayExit(m *sim.Machine) bool {
	return c.env.Runner.Injector().MayExit(m) || c.members[m].drilledFull || c.members[m].drilledLoss
}

func (c *Simulated) mayFindDamage(m *sim.Machine) bool {
	return c.env.Runner.Injector().MayFindDamage(m) || c.members[m].drilledDamage || c.members[m].drilledLoss
}

func (c *Simulated) mayHaveLostAll(m *sim.Machine) bool {
	return c.env.Runner.Injector().MayHaveLostAll(m) || c.members[m].drilledLoss
}

func (c *Simulated) probed(hit sim.ProbeHit) (stall time.Duration) {
	switch m := hit.Process.Machine(); hit.Name {
	case "recovery.damage-found":
		if c.syncs() && !c.mayHaveLostAll(m) {
			c.failAssertion("found its data damaged", soundRecovery,
				"after a restart %s found its data damaged, though no fault had harmed its disk so badly", m.Name())
		}
	case "recovery.entries-lost":
		if mem := c.members[m]; mem.damageReports == mem.reportsAtStart {
			c.failAssertion("did not report damage", "A node tells its operator of the damage that it outlives.",
				"%s recovered without some entries of its log, and reported no damage", m.Name())
		}
	case "disk.damage-found":
		c.members[m].damageReports++
		if c.syncs() && !c.mayFindDamage(m) {
			c.failAssertion("found a file damaged", soundRecovery,
				"%s found a file damaged, though no fault had changed one", m.Name())
		}
	}
	if c.stall != nil && c.members[hit.Process.Machine()] != nil {
		return c.stall(hit)
	}
	return 0
}

// exited judges a node that ended itself. The runner has already judged a panic.
func (c *Simulated) exited(p *sim.Process, cause error) {
	m := p.Machine()
	switch {
	case c.members[m] == nil:
	case c.syncs() && !c.mayExit(m):
		c.failAssertion(fmt.Sprint(cause), "A process whose disk works keeps running, and recovers from any crash by itself.",
			"%s exited, though no fault had made its disk full or failing: %v", m.Name(), cause)
	case c.leakedSpace(m, cause):
		c.failAssertion("a failed recovery kept disk space", "A node that lacks the room to recover gives back what it took.",
			"%s started with %d bytes on disk, failed to recover, and left %d: %v",
			m.Name(), c.members[m].usedAtStart, used(m), cause)
	default:
		c.restartSoon(m)
	}
}

// leakedSpace reports whether a recovery that ran out of room left the disk fuller than it found it.
func (c *Simulated) leakedSpace(m *sim.Machine, cause error) bool {
	// A new node keeps its identity and its first, empty checkpoint.
	const newNodeBytes = 256
	mem := c.members[m]
	recovering := mem.node != nil && mem.node.Status().Metadata.FirstTerm == 0
	couldDelete := errors.Is(cause, syscall.ENOSPC) && !errors.Is(cause, syscall.EIO)
	// One that starts afresh keeps its damaged files.
	keptItsData := c.syncs() && !c.mayHaveLostAll(m)
	return recovering && couldDelete && keptItsData && used(m) > mem.usedAtStart+newNodeBytes
}

func (c *Simulated) failAssertion(signature, promise, format string, args ...any) {
	c.env.Runner.Fail(checker.Violation{
		Check: "assertions", Kind: checker.Assertion, Summary: fmt.Sprintf(format, args...), Promise: promise,
	}, signature)
}

// failInvariant spares a cluster without syncs, whose nodes forget what they
// promised. The checker is left to show the harm.
func (c *Simulated) failInvariant(invariant, evidence string) {
	if c.syncs() {
		c.failAssertion(invariant, invariant, "%s", evidence)
	}
}

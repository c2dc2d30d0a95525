package cluster

import (
	"fmt"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/sim"
)

// A node that gives up its data is rebuilt from its peers, and clients notice
// nothing. So that this cannot hide a bug in recovery, a node may exit or find
// damage only if a fault has harmed its disk.

func (c *Simulated) mayHaveLostData(m *sim.Machine) bool {
	return c.env.Runner.Injector().HurtDisk(m) || !c.env.Values.On("fsync")
}

// probed judges a node that gives its data up as it starts, which it does without exiting.
func (c *Simulated) probed(hit sim.ProbeHit) (stall time.Duration) {
	if hit.Name == "recovery.damage-found" {
		c.judgeRecovery(hit.Process.Machine(), "found its data damaged")
	}
	return 0
}

func (c *Simulated) judgeRecovery(m *sim.Machine, loss string) {
	if c.mayHaveLostData(m) {
		return
	}
	c.env.Runner.Fail(checker.Violation{
		Check: "assertions", Kind: checker.Assertion,
		Summary: fmt.Sprintf("after a restart %s %s, though no fault had harmed its disk", m.Name(), loss),
		Promise: "A node with a sound disk recovers all that it has promised, from any crash.",
	}, loss)
}

// exited judges a node that ended itself. The runner has already judged a panic.
func (c *Simulated) exited(p *sim.Process, cause error) {
	switch m := p.Machine(); {
	case c.members[m] == nil:
	case c.mayHaveLostData(m):
		c.restartSoon(m)
	default:
		c.env.Runner.Fail(checker.Violation{
			Check: "assertions", Kind: checker.Assertion,
			Summary: fmt.Sprintf("%s exited, though no fault had harmed its disk: %v", m.Name(), cause),
			Promise: "A process with a sound disk keeps running, and recovers from any crash by itself.",
		}, fmt.Sprint(cause))
	}
}

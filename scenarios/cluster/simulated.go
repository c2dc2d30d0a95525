package cluster

import (
	"slices"
	"strconv"
	"time"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

const (
	port = 9092

	// LeaderKilledMidTxn is the probe that counts crashes of a node that leads a
	// partition, or is the coordinator, of an unfinished transaction.
	LeaderKilledMidTxn = "leader-killed-mid-txn"
	probeExamined      = "driver.exam-passed"
	probeDrilled       = "driver.drill-passed"
)

var leaderKilledProbe = host.ProbeInfo{
	Name: LeaderKilledMidTxn,
	Help: "a node crashed while it led a partition, or was the coordinator, of an unfinished transaction",
}

// Simulated is oncesim's own broker on simulated machines.
type Simulated struct {
	env     *Env
	config  broker.Config
	nodes   []*sim.Machine
	members map[*sim.Machine]*member
	watcher *watcher
	// backedUp is the connections on which a node has had more for a client than the socket holds.
	backedUp []*sim.Conn

	// After healing, meddle decides the fate of messages between nodes, and stall the waits at their probes.
	meddle func(tap.NodeFrame, broker.PeerMessage) faults.Fate
	stall  func(sim.ProbeHit) time.Duration
}

// member is what is known of a node through its processes.
type member struct {
	// node runs in process. It is nil once it has been asked to stop.
	node    *broker.Node
	process *sim.Process
	// usedAtStart is the size of the disk's files when process started.
	usedAtStart int64
	promises    promises
	// A drill has damaged the node's files, left it short of space, or cut its log.
	drilledDamage, drilledFull, drilledLoss bool
	// damageReports counts the times that it has told its operator of damage, and reportsAtStart those before process.
	damageReports, reportsAtStart int
}

// NewSimulated is the cluster of a suite that names no other.
func NewSimulated() Cluster { return &Simulated{members: map[*sim.Machine]*member{}} }

// Abilities implements [Cluster].
func (c *Simulated) Abilities() Abilities {
	return Abilities{
		Settings: slices.Concat(brokerSettings(), sizeSettings(), limitSettings(), worldSettings(), drillSettings()),
		Probes: append(broker.Probes(),
			host.ProbeInfo{Name: probeExamined, Help: "a healed cluster passed its exam"},
			host.ProbeInfo{Name: probeDrilled, Help: "a cluster served while the fault of a drill lasted"},
			leaderKilledProbe),
		Kinds:      []checker.Kind{kindDiverged},
		Profile:    model.Strict,
		LendsNodes: true,
	}
}

// Start implements [Cluster].
func (c *Simulated) Start(env *Env) error {
	c.env, c.config = env, brokerConfig(env.Values, env.Plan.Needs)
	for i := range env.Values.Int("nodes") {
		m := env.World.Machine("node" + strconv.Itoa(i+1))
		m.Disk().SetCapacity(diskBytes)
		c.nodes = append(c.nodes, m)
		c.config.Nodes = append(c.config.Nodes, m.Address(port))
	}
	c.watcher = newWatcher(env.World.Now, env.Values.On("late-requests"), c.failInvariant)
	for i, m := range c.nodes {
		mem := &member{}
		c.members[m] = mem
		env.Supervisor.AddNode(m, func(h host.Host) {
			config := c.config
			config.NodeID = int32(i + 1)
			mem.usedAtStart, mem.reportsAtStart = used(m), mem.damageReports
			node, err := broker.Start(h, config)
			if err != nil {
				panic(err)
			}
			node.Observe(c.watcher)
			mem.node, mem.process = node, m.Process()
		})
	}
	env.Runner.Listen(Listener{Probe: c.probed, Exit: c.exited, Write: c.judgeUnsent})
	env.Runner.Listen(c.raftListener())
	env.Nodes = c
	return nil
}

// Bootstrap implements [Cluster].
func (c *Simulated) Bootstrap() []string { return c.config.Nodes }

// Faults implements [Cluster].
func (c *Simulated) Faults() faults.Cluster {
	f := c.env.Supervisor.Faults()
	f.Stop = c.stop
	f.Standing = c.standing
	f.Crashing = c.crashing
	f.MoveLeadership = c.moveLeadership
	f.RotOptions = c.rotOptions
	f.Pieces = c.pieces
	f.Losable = losable
	return f
}

// Close implements [Cluster]. The nodes end with the world.
func (c *Simulated) Close() error { return nil }

// node is the live broker on m, or nil.
func (c *Simulated) node(m *sim.Machine) *broker.Node {
	mem := c.members[m]
	if mem == nil || !m.Up() || mem.process != m.Process() {
		return nil
	}
	return mem.node
}

func (c *Simulated) stop(m *sim.Machine, done func()) {
	var shutdown func()
	if node := c.node(m); node != nil {
		c.members[m].node = nil
		shutdown = func() { node.Stop() }
	}
	c.env.Supervisor.Stop(m, shutdown, done)
}

// restartSoon starts a node again once it is down.
func (c *Simulated) restartSoon(m *sim.Machine) {
	c.env.World.After(c.env.Values.Millis("restart-delay-ms"), c.env.Supervisor.KeepDown(m))
}

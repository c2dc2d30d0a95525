// Package cluster keeps broker nodes and client processes running on simulated
// machines, tells the injector who leads what, and compares the replicas. It
// may import broker, faults and sim.
package cluster

import (
	"slices"
	"strconv"
	"time"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

const (
	port = 9092
	// stopGrace is how long a clean stop may take before it becomes a kill.
	stopGrace = 10 * time.Second
)

// Cluster supervises processes. It implements workload.Processes.
type Cluster struct {
	// OnMachine is told of each client's machine as it is created.
	OnMachine func(*sim.Machine)
	// OnLeaderKilled is told of each crash of a node that leads a partition, or
	// is the coordinator, of an unfinished transaction.
	OnLeaderKilled func()
	// OnVoteForgotten is told of a node that started in a term before one in
	// which it had voted, and so could vote twice.
	OnVoteForgotten func(*sim.Machine)

	world        *sim.World
	config       broker.Config
	restartDelay time.Duration
	nodes        []*sim.Machine
	clients      []*sim.Machine
	members      map[*sim.Machine]*member
}

// member is a machine, and what is meant to run on it.
type member struct {
	machine *sim.Machine
	// main is nil once a client has ended for good.
	main  func(host.Host)
	holds int
	// votes has, by raft group, the last term in which a crashed process voted.
	votes map[uint64]uint64
	// node and freezes belong to the latest process.
	node    *broker.Node
	freezes int
}

// New starts count nodes, each with config and its own id.
func New(world *sim.World, count int, config broker.Config, restartDelay time.Duration) *Cluster {
	c := &Cluster{world: world, config: config, restartDelay: restartDelay, members: map[*sim.Machine]*member{}}
	for i := range count {
		m := world.Machine("node" + strconv.Itoa(i+1))
		c.nodes = append(c.nodes, m)
		c.config.Nodes = append(c.config.Nodes, m.Address(port))
	}
	for i, m := range c.nodes {
		mem := &member{machine: m, votes: map[uint64]uint64{}}
		mem.main = func(h host.Host) {
			config := c.config
			config.NodeID = int32(i + 1)
			node, err := broker.Start(h, config)
			if err != nil {
				panic(err)
			}
			mem.node = node
		}
		c.members[m] = mem
		mem.revive()
	}
	return c
}

// Addresses lists where the nodes listen.
func (c *Cluster) Addresses() []string { return c.config.Nodes }

// Nodes lists the nodes' machines by id.
func (c *Cluster) Nodes() []*sim.Machine { return c.nodes }

// Clients lists the clients' machines, in the order they first started.
func (c *Cluster) Clients() []*sim.Machine { return c.clients }

// node is the live broker on m, or nil.
func (c *Cluster) node(m *sim.Machine) *broker.Node {
	if !m.Up() {
		return nil
	}
	return c.members[m].node
}

func (m *member) revive() {
	if m.holds == 0 && m.main != nil && !m.machine.Up() {
		m.node, m.freezes = nil, 0
		m.machine.Run(m.main)
	}
}

// KeepDown keeps a machine's process from being restarted until release.
func (c *Cluster) KeepDown(m *sim.Machine) (release func()) {
	mem := c.members[m]
	mem.holds++
	return func() {
		mem.holds--
		mem.revive()
	}
}

// Exited restarts, after a delay, a process that ended itself.
func (c *Cluster) Exited(m *sim.Machine) {
	if c.members[m] != nil {
		c.world.After(c.restartDelay, c.KeepDown(m))
	}
}

// Stop ends a process as a service manager would: it asks, and kills one that
// takes too long. A client is just killed.
func (c *Cluster) Stop(m *sim.Machine, done func()) {
	process, node := m.Process(), c.node(m)
	finished := false
	finish := func() {
		if finished {
			return
		}
		finished = true
		if process != nil && process.Alive() {
			m.Kill()
		}
		done()
		c.members[m].revive()
	}
	if node == nil {
		finish()
		return
	}
	c.members[m].node = nil
	c.world.After(stopGrace, finish)
	process.Host().Go("stop", func() {
		// Deferred, because the process may die on the way.
		defer func() { c.world.After(0, finish) }()
		node.Stop()
	})
}

// Freeze pauses the live process until thaw. Freezes nest.
func (c *Cluster) Freeze(m *sim.Machine) (thaw func()) {
	mem, process := c.members[m], m.Process()
	mem.freezes++
	m.Pause()
	return func() {
		if !process.Alive() {
			return
		}
		if mem.freezes--; mem.freezes == 0 {
			m.Resume()
		}
	}
}

// Start runs a client, again after each kill, until its main returns.
func (c *Cluster) Start(name string, main func(host.Host)) {
	m := c.world.Machine(name)
	mem := c.members[m]
	if mem == nil {
		mem = &member{machine: m}
		c.members[m] = mem
		c.clients = append(c.clients, m)
		c.OnMachine(m)
	}
	if mem.main != nil {
		panic("cluster: " + name + " was started twice")
	}
	mem.main = func(h host.Host) {
		process := m.Process()
		main(h)
		if process.Alive() {
			mem.main = nil
			m.Kill()
		}
	}
	mem.revive()
}

func (c *Cluster) liveClient(name string) *sim.Machine {
	if i := slices.IndexFunc(c.clients, func(m *sim.Machine) bool { return m.Name() == name && m.Up() }); i >= 0 {
		return c.clients[i]
	}
	return nil
}

// Crash kills a client on the workload's behalf.
func (c *Cluster) Crash(name string, down time.Duration, wipe bool) {
	if m := c.liveClient(name); m != nil {
		c.world.After(down, c.KeepDown(m))
		m.Kill()
		if wipe {
			m.Disk().Wipe()
		}
	}
}

// Pause freezes a client on the workload's behalf.
func (c *Cluster) Pause(name string, d time.Duration) {
	if m := c.liveClient(name); m != nil {
		c.world.After(d, c.Freeze(m))
	}
}

// EndClients kills every client for good.
func (c *Cluster) EndClients() {
	for _, m := range c.clients {
		c.members[m].main = nil
		m.Kill()
	}
}

package cluster

import (
	"slices"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// stopGrace is how long a clean stop may take before it becomes a kill.
const stopGrace = 10 * time.Second

// Supervisor keeps the processes of a run's nodes and clients running, as a
// service manager would. It implements workload.Processes.
type Supervisor struct {
	world    *sim.World
	added    func(*sim.Machine)
	nodes    []*sim.Machine
	clients  []*sim.Machine
	services map[*sim.Machine]*service
}

// service is a machine, and what is meant to run on it.
type service struct {
	machine *sim.Machine
	// main is nil once a client has ended for good.
	main func(host.Host)
	// shutdown is a client's clean stop, if it has one.
	shutdown func()
	// holds counts the reasons to stay down, and freezes those to keep the latest process paused.
	holds, freezes int
}

// NewSupervisor tells added of each client's machine as it is created.
func NewSupervisor(world *sim.World, added func(*sim.Machine)) *Supervisor {
	return &Supervisor{world: world, added: added, services: map[*sim.Machine]*service{}}
}

// AddNode runs main on the next node's machine, and again after each kill.
func (c *Supervisor) AddNode(m *sim.Machine, main func(host.Host)) {
	c.nodes = append(c.nodes, m)
	c.services[m] = &service{machine: m, main: main}
	c.services[m].revive()
}

// Nodes lists the nodes' machines, in the order they were added.
func (c *Supervisor) Nodes() []*sim.Machine { return c.nodes }

// Clients lists the clients' machines, in the order they first started.
func (c *Supervisor) Clients() []*sim.Machine { return c.clients }

// Faults strikes nodes of which nothing more is known: each fits every role,
// and a clean stop is a kill.
func (c *Supervisor) Faults() faults.Cluster {
	return faults.Cluster{
		Nodes: c.Nodes, Clients: c.Clients, KeepDown: c.KeepDown, Freeze: c.Freeze,
		Stop:           func(m *sim.Machine, done func()) { c.Stop(m, nil, done) },
		Standing:       func(faults.Target) []int { return slices.Repeat([]int{1}, len(c.nodes)) },
		Crashing:       func([]*sim.Machine) {},
		MoveLeadership: func(_, _ *sim.Machine) func() { return nil },
		RotOptions:     func(*sim.Machine) sim.RotOptions { return sim.RotOptions{} },
	}
}

func (s *service) revive() {
	if s.holds == 0 && s.main != nil && !s.machine.Up() {
		s.freezes = 0
		s.machine.Run(s.main)
	}
}

// KeepDown keeps a machine's process from being restarted until release.
func (c *Supervisor) KeepDown(m *sim.Machine) (release func()) {
	s := c.services[m]
	s.holds++
	return func() {
		s.holds--
		s.revive()
	}
}

// Stop runs shutdown as a task of the machine's process, kills the process when
// that returns or takes too long, and calls done. Without shutdown it kills at once.
func (c *Supervisor) Stop(m *sim.Machine, shutdown, done func()) {
	process := m.Process()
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
		c.services[m].revive()
	}
	if shutdown == nil && m.Up() {
		shutdown = c.services[m].shutdown
	}
	if shutdown == nil {
		finish()
		return
	}
	c.world.After(stopGrace, finish)
	process.Host().Go("stop", func() {
		// Deferred, because the process may die on the way.
		defer func() { c.world.After(0, finish) }()
		shutdown()
	})
}

// Freeze pauses the live process until thaw. Freezes nest.
func (c *Supervisor) Freeze(m *sim.Machine) (thaw func()) {
	s, process := c.services[m], m.Process()
	s.freezes++
	m.Pause()
	return func() {
		if !process.Alive() {
			return
		}
		s.freezes--
		if s.freezes == 0 {
			m.Resume()
		}
	}
}

// Start runs a client, again after each kill, until its main returns.
func (c *Supervisor) Start(name string, main func(host.Host)) {
	m := c.world.Machine(name)
	s := c.services[m]
	if s == nil {
		s = &service{machine: m}
		c.services[m] = s
		c.clients = append(c.clients, m)
		c.added(m)
	}
	if s.main != nil {
		panic("cluster: " + name + " was started twice")
	}
	s.main = func(h host.Host) {
		process := m.Process()
		main(h)
		if process.Alive() {
			s.main = nil
			m.Kill()
		}
	}
	s.revive()
}

// OnStop gives a client the shutdown that [Supervisor.Stop] falls back on.
func (c *Supervisor) OnStop(name string, shutdown func()) {
	c.services[c.world.Machine(name)].shutdown = shutdown
}

func (c *Supervisor) liveClient(name string) *sim.Machine {
	if i := slices.IndexFunc(c.clients, func(m *sim.Machine) bool { return m.Name() == name && m.Up() }); i >= 0 {
		return c.clients[i]
	}
	return nil
}

// Crash kills a client on the workload's behalf.
func (c *Supervisor) Crash(name string, down time.Duration, wipe bool) {
	if m := c.liveClient(name); m != nil {
		c.world.Trace(name, "own-fault", "kind", "crash", "for", down)
		c.world.After(down, c.KeepDown(m))
		m.Kill()
		if wipe {
			m.Disk().Wipe()
		}
	}
}

// Pause freezes a client on the workload's behalf.
func (c *Supervisor) Pause(name string, d time.Duration) {
	if m := c.liveClient(name); m != nil {
		c.world.Trace(name, "own-fault", "kind", "freeze", "for", d)
		c.world.After(d, c.Freeze(m))
	}
}

// EndClients kills every client for good.
func (c *Supervisor) EndClients() {
	for _, m := range c.clients {
		c.services[m].main = nil
		m.Kill()
	}
}

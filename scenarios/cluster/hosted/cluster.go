package hosted

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/cluster"
	"github.com/oncesim/oncesim/scenarios/internal/seeded"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// hostedCluster is a broker's nodes in one run. It implements [cluster.Cluster],
// [cluster.Selective] and [cluster.Excusing].
type hostedCluster struct {
	broker Broker
	env    *cluster.Env
	wire   *cluster.Wire
	// scratch holds the folders of all lives.
	scratch string
	hosts   []string
	members []*member
	lives   []*life
	audited bool
}

func (c *hostedCluster) Abilities() cluster.Abilities {
	b := c.broker
	return cluster.Abilities{
		Settings: b.narrowed(b.settings()), Probes: b.probes(), Refuses: b.refuses, Profile: b.Profile, Goroutines: true,
	}
}

func (c *hostedCluster) Plan(v workload.Values, work workload.Plan) (cluster.Plan, error) {
	if err := errors.Join(v.CheckSize(), c.broker.checkServes(v, work.Needs)); err != nil {
		return cluster.Plan{}, err
	}
	return cluster.Plan{
		Nodes: c.broker.Nodes, World: cluster.Network(v),
		// The broker's own is not known. Generated faults last from far less to far more.
		ElectionTimeout: time.Second,
		Moments:         c.moments(v, work.Traffic),
		HealTime:        time.Duration(v.Int("heal-seconds"))*time.Second + 2*v.WorkTime(),
		EventBudget:     func(now time.Duration) uint64 { return eventBudget(v, now) },
		StuckHint:       "A broker with long timeouts of its own may only need a higher heal-seconds.",
	}, nil
}

func (c *hostedCluster) moments(v workload.Values, traffic workload.Traffic) []faults.Moment {
	bursts := v.Int(workload.Size)
	moments := cluster.WireMoments(v, traffic)
	if c.broker.Nodes > 1 {
		peers := faults.Moment{Kind: faults.OnRequest, Name: faults.PeerAPI, Last: 10 * bursts, Weight: 20}
		moments = append(moments, peers)
	}
	for _, name := range c.broker.Probes {
		moments = append(moments, faults.Moment{Kind: faults.OnProbe, Name: name, Last: bursts, Weight: 20})
	}
	return moments
}

// eventBudget ends a run whose nodes talk for ever without letting time pass.
func eventBudget(v workload.Values, now time.Duration) uint64 {
	const base, perTransaction, perNodeMillisecond = 2_000_000, 20_000, 20
	if budget := v.Int("event-budget"); budget > 0 {
		return uint64(budget)
	}
	return uint64(base + v.Int(workload.Size)*perTransaction + v.Int("nodes")*int(now.Milliseconds())*perNodeMillisecond)
}

func (c *hostedCluster) Start(env *cluster.Env) (err error) {
	// Only then does one goroutine run at a time, so that a kill has an instant.
	if !seeded.Runtime || !time.Now().Equal(sim.DefaultEpoch()) {
		return errors.New(`a hosted broker runs only in a test of brokertest or apptest, under "oncesim test"`)
	}
	if c.broker.Reset != nil {
		c.broker.Reset()
	}
	c.env = env
	c.scratch, err = os.MkdirTemp("", "oncesim-hosted-")
	if err != nil {
		return err
	}
	for i := range c.broker.Nodes {
		c.hosts = append(c.hosts, fmt.Sprintf("node%d", i+1))
	}
	for i, name := range c.hosts {
		m := &member{id: i + 1, machine: env.World.Machine(name)}
		m.dir = c.folder(m)
		if err := os.Mkdir(m.dir, 0o777); err != nil {
			return err
		}
		c.members = append(c.members, m)
		env.Supervisor.AddNode(m.machine, func(h host.Host) { c.live(m, h) })
	}
	c.wire = cluster.WatchWire(env, c.machineOf)
	fromNode := func(conn *sim.Conn) bool { return c.member(conn.Client.Machine()) != nil }
	env.Runner.Listen(cluster.Listener{Opaque: fromNode})
	return nil
}

// machineOf takes a single node to stand for every broker, as it does in a fake that has several in one process.
func (c *hostedCluster) machineOf(id int) *sim.Machine {
	switch {
	case len(c.members) == 1:
		return c.members[0].machine
	case id >= 1 && id <= len(c.members):
		return c.members[id-1].machine
	}
	return nil
}

func (c *hostedCluster) member(machine *sim.Machine) *member {
	if i := slices.IndexFunc(c.members, func(m *member) bool { return m.machine == machine }); i >= 0 {
		return c.members[i]
	}
	return nil
}

func (c *hostedCluster) Bootstrap() (addresses []string) {
	for _, m := range c.members {
		addresses = append(addresses, m.machine.Address(Port))
	}
	return addresses
}

func (c *hostedCluster) Faults() faults.Cluster {
	f := c.env.Supervisor.Faults()
	f.Stop, f.State = c.stop, c
	f.Standing, f.Crashing = c.wire.Standing, c.wire.Crashing
	return f
}

// stop is the one way in which the broker's own stop runs while the node is alive. A node that
// is paused, starting or stopping already gets its time too, or its restart would be a kill.
func (c *hostedCluster) stop(machine *sim.Machine, done func()) {
	var shutdown func()
	if m := c.member(machine); m != nil && m.life != nil && machine.Up() {
		l, h := m.life, machine.Process().Host()
		machine.Resume()
		if !m.stopping {
			m.stopping = true
			close(l.askedToStop)
		}
		shutdown = func() { c.env.Driver.Await(h, func() { <-l.stopped }) }
	}
	c.env.Supervisor.Stop(machine, shutdown, done)
}

// Excuse implements [cluster.Excusing]. A request that the broker does not offer is no broken promise.
func (c *hostedCluster) Excuse(cause error) error {
	if !errors.Is(cause, client.ErrUnsupported) {
		return nil
	}
	return fmt.Errorf("%w; if a setting brings that in, Broker.Only can keep seeds from it", cause)
}

// Audit waits for every node, since one that cannot recover need not show in any answer.
func (c *hostedCluster) Audit(h host.Host, _ *model.History) ([]checker.CheckResult, error) {
	for _, m := range c.members {
		c.env.Awaiting = m.machine.Name() + " to start"
		for !m.serving() {
			h.Sleep(workload.Glance)
		}
	}
	c.audited = true
	return nil, nil
}

func (c *hostedCluster) Describe() string {
	var b strings.Builder
	for _, m := range c.members {
		fmt.Fprintf(&b, "%s: life %d, serving: %t\n", m.machine.Name(), m.lives, m.serving())
	}
	return b.String()
}

// Close gives the nodes, all dead by now, time to free their goroutines.
func (c *hostedCluster) Close() error {
	const unwinding = 2 * time.Minute
	giveUp := time.Now().Add(unwinding)
	for _, l := range c.lives {
		select {
		case <-l.stopped:
		case <-time.After(time.Until(giveUp)):
		}
	}
	// The bubble's clock stops with the run, so goroutines that are still asleep would never end.
	time.Sleep(time.Second)
	return os.RemoveAll(c.scratch)
}

package remote

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/cluster"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

func refuses(kind faults.Kind) error {
	switch kind {
	case faults.Kill, faults.Restart, faults.Roll, faults.Pause, faults.Stall, faults.Hold, faults.Drop, faults.Reset,
		faults.Isolate, faults.Block, faults.Flap, faults.Clog, faults.Drift, faults.Jump, faults.Wipe,
		faults.Fail, faults.Throttle, faults.CutBatch, faults.StaleMetadata:
		return nil
	}
	return errors.New("a real cluster cannot take this; expected kill, restart, roll, pause, hold, drop, reset, " +
		"isolate, block, flap, fail, throttle, cut-batch or stale-metadata, or a fault on a client")
}

func waitsForAny(f faults.Fault, probes []host.ProbeInfo) bool {
	isAwaited := func(p host.ProbeInfo) bool { return p.Name == f.Trigger.Name }
	return f.Trigger.Kind == faults.OnProbe && slices.ContainsFunc(probes, isAwaited)
}

// isClient reports whether one of a fault's targets stands for a client.
func isClient(f faults.Fault, t faults.Target) bool {
	onClient := f.Trigger.Kind == faults.OnProbe && !waitsForAny(f, cluster.WireProbes())
	return t.Role == faults.Client || t.Role == faults.This && onClient
}

// StrikesBroker reports whether a fault acts on a broker's process. Others stay within the run.
func StrikesBroker(f faults.Fault) bool {
	kinds := []faults.Kind{faults.Kill, faults.Restart, faults.Roll, faults.Pause}
	return slices.Contains(kinds, f.Kind) && !isClient(f, f.Target)
}

// CheckFault implements [cluster.Selective].
func (c *Cluster) CheckFault(f faults.Fault) error {
	trigger := f.Trigger
	blocksNodes := f.Kind == faults.Block && !isClient(f, f.Target) && !isClient(f, f.To)
	onlyForClients := slices.Contains([]faults.Kind{faults.Clog, faults.Drift, faults.Jump, faults.Wipe}, f.Kind)
	switch {
	case trigger.Kind == faults.AtEvent:
		return errors.New(`a real run has no events to count; expected "at TIME" or "on"`)
	case waitsForAny(f, broker.Probes()) && !waitsForAny(f, cluster.WireProbes()):
		var names []string
		for _, p := range cluster.WireProbes() {
			names = append(names, p.Name)
		}
		return fmt.Errorf(`%s cannot be seen from outside a node; expected %s, a client's probe, `+
			`"on request API" or "on reply API"`, trigger.Name, strings.Join(names, ", "))
	case trigger.Kind == faults.OnRaft, strings.EqualFold(trigger.Name, faults.PeerAPI), blocksNodes:
		return errors.New("traffic between real nodes is out of reach; expected a client at one end")
	case onlyForClients && !isClient(f, f.Target):
		return fmt.Errorf("on a real cluster %s strikes only a client", f.Kind)
	case StrikesBroker(f) && !c.options.ownsNodes() && c.options.FaultCommand == "":
		return errors.New("striking a node of --bootstrap needs --fault-command")
	}
	for _, t := range []faults.Target{f.Target, f.To} {
		if t.Role == faults.Node && len(c.nodes) > 0 && c.machineOf(t.Index) == nil {
			var ids []int32
			for _, n := range c.nodes {
				ids = append(ids, n.id)
			}
			return fmt.Errorf("the cluster has no node %d, only %v", t.Index, ids)
		}
	}
	return nil
}

func (c *Cluster) machineOf(id int) *sim.Machine {
	if i := slices.IndexFunc(c.nodes, func(n *node) bool { return int(n.id) == id }); i >= 0 {
		return c.nodes[i].machine
	}
	return nil
}

// Faults implements [cluster.Cluster]. A fault strikes a node's machine at once, so
// that clients feel it at its exact moment, and the broker as soon as the operator can.
func (c *Cluster) Faults() faults.Cluster {
	f := c.env.Supervisor.Faults()
	f.Node, f.Standing = c.machineOf, c.wire.Standing
	f.Crashing, f.Stop, f.Freeze = c.crashing, c.stop, c.freeze
	return f
}

func (c *Cluster) crashing(machines []*sim.Machine) {
	c.wire.Crashing(machines)
	for _, m := range machines {
		if n := c.byMachine[m]; n != nil {
			n.harm(kill, restart)
		}
	}
}

// stop leaves the relay up meanwhile, since a broker that stops cleanly still answers.
func (c *Cluster) stop(m *sim.Machine, done func()) {
	var shutdown func()
	if n := c.byMachine[m]; n != nil && m.Up() {
		m.Resume()
		n.harm(stop, restart)
		h := m.Process().Host()
		shutdown = func() { n.awaitActions(h) }
	}
	c.env.Supervisor.Stop(m, shutdown, done)
}

func (c *Cluster) freeze(m *sim.Machine) (thaw func()) {
	thawMachine := c.env.Supervisor.Freeze(m)
	n := c.byMachine[m]
	if n == nil {
		return thawMachine
	}
	n.harm(pause, resume)
	return func() {
		thawMachine()
		if n.owed == resume && !m.Paused() {
			n.cure()
		}
	}
}

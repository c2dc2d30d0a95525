package hosted

import (
	"errors"
	"fmt"
	"slices"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/cluster"
	"github.com/oncesim/oncesim/sim/host"
)

// Fault is a kind of fault that only the broker can carry out, such as moving a
// leader. It strikes one node, so a script says "at 2s: KIND TARGET".
type Fault struct {
	// Kind is the verb in a script: lower-case letters, digits and hyphens.
	Kind faults.Kind
	Help string
	// Shape has the parts that follow the target, such as [faults.HasFor], and Draw
	// sets their amounts. Both are optional, and as in [faults.Spec].
	Shape faults.Shape
	Draw  func(faults.Dice, *faults.Fault)
	// Do runs on a goroutine of a node that has started, and may wait. Its undo, if
	// not nil, runs after the fault's For, or at healing, unless that life has ended.
	Do func(*Node, faults.Fault) (undo func())
}

func (f Fault) spec() faults.Spec {
	return faults.Spec{
		Kind: f.Kind, Help: f.Help, Draw: f.Draw, Do: f.strike,
		Shape: f.Shape | faults.HasTarget | faults.NodesOnly | faults.OneNode,
	}
}

func (f Fault) strike(s *faults.Strike) (undo func(), err error) {
	m := s.Cluster.(*hostedCluster).member(s.Targets[0])
	if !m.serving() {
		return nil, errors.New("its target was not serving")
	}
	l := m.life
	var ownUndo func()
	done := l.call(func() { ownUndo = f.Do(l.node, s.Fault) })
	return func() {
		l.call(func() {
			<-done
			if ownUndo != nil && l.ctx.Err() == nil {
				ownUndo()
			}
		})
	}, nil
}

// refuses is for the kinds that can strike nothing in a hosted run.
func (b Broker) refuses(kind faults.Kind) error {
	switch kind {
	case faults.SlowDisk, faults.FillDisk, faults.FailDisk, faults.Rot, faults.LoseFile:
		return errRealFolder
	case faults.Delay, faults.Lose, faults.Repeat:
		return errNoRaft
	case faults.MoveLeader:
		return errors.New("only the broker knows how to move a leader; expected a kind from Broker.Faults")
	case faults.Partition, faults.Bridge:
		if b.Nodes == 1 {
			return errors.New("the broker has only one node")
		}
	case faults.Reseed:
		return errors.New("the order of goroutines has one seed for the whole run")
	default:
	}
	return nil
}

var (
	errRealFolder = errors.New("a hosted node's folder is a real one, which faults cannot harm")
	errNoRaft     = errors.New(`traffic between hosted nodes is opaque; expected "on request Peer" or "on reply Peer"`)
)

// CheckFault implements [cluster.Selective].
func (c *hostedCluster) CheckFault(f faults.Fault) error {
	switch {
	case f.Trigger.Kind == faults.OnRaft:
		return errNoRaft
	case c.strikesClient(f):
		return nil
	case f.Kind == faults.PowerOff || f.Kind == faults.Wipe:
		return fmt.Errorf("%w; expected kill", errRealFolder)
	case f.Kind == faults.Drift || f.Kind == faults.Jump:
		return errors.New("all hosted nodes have one clock; expected a client as the target")
	}
	// These two end a node's life in the way of another kind.
	implied := map[faults.Kind]faults.Kind{faults.Roll: faults.Restart, faults.LoseWrite: faults.Kill}
	for _, kind := range c.broker.Without {
		if f.Kind == kind || implied[f.Kind] == kind {
			return fmt.Errorf("Broker.Without spares its nodes %s", kind)
		}
	}
	return nil
}

func (c *hostedCluster) strikesClient(f faults.Fault) bool {
	if f.Target.Role != faults.This {
		return f.Target.Role == faults.Client
	}
	isTrigger := func(p host.ProbeInfo) bool { return p.Name == f.Trigger.Name }
	return f.Trigger.OnCall() || f.Trigger.Kind == faults.OnProbe && !slices.ContainsFunc(c.broker.probes(), isTrigger)
}

func (b Broker) probes() []host.ProbeInfo {
	probes := cluster.WireProbes()
	for _, name := range b.Probes {
		probes = append(probes, host.ProbeInfo{Name: name, Help: "a probe of the broker's own", Stalls: true})
	}
	return probes
}

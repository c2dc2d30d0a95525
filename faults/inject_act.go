package faults

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/oncesim/oncesim/sim"
)

// neverError is a reason not to strike that waiting will not change.
type neverError string

func (e neverError) Error() string { return string(e) }

// act finds the fault's targets, and carries it out.
func (in *Injector) act(s *strike) error {
	f := s.Fault
	spec, _ := in.language.spec(f.Kind)
	var targets []*sim.Machine
	if spec.has(HasTarget) {
		targets = slices.Clone(in.resolve(s, f.Target, nil))
		if len(targets) == 0 || spec.has(NodesOnly) && !in.isNode(targets[0]) {
			return fmt.Errorf("no machine fitted %s", quote(f.Target.String()))
		}
	}
	if in.workload == nil {
		defer blameMissingState(f.Kind)
	}
	undo, err := spec.Do(&Strike{
		Fault: f, World: in.world, Targets: targets, Rand: s.rand, Workload: in.workload, Cluster: in.cluster.State,
		injector: in, state: s,
	})
	if err != nil {
		return err
	}
	if !s.Fired {
		in.fired(s, targets...)
	}
	if undo != nil {
		in.hold(s, f.For, undo)
	}
	return nil
}

// blameMissingState is deferred, and adds its likely cause to the panic of a failed type assertion.
func blameMissingState(kind Kind) {
	switch value := recover().(type) {
	case nil:
	case *runtime.TypeAssertionError:
		panic(fmt.Sprintf("fault %s: %v; its Workload is nil, since the plan has set no State", kind, value))
	default:
		panic(value)
	}
}

// own makes a [Spec.Do] of a built-in fault. These call fired and hold
// themselves, since many choose further machines or have several steps.
func own(act func(*Injector, *strike, []*sim.Machine) error) func(*Strike) (func(), error) {
	return func(s *Strike) (func(), error) { return nil, act(s.injector, s.state, s.Targets) }
}

func (in *Injector) reseed(s *strike, _ []*sim.Machine) error {
	in.fired(s)
	in.world.Reseed(s.Fault.Seed)
	return nil
}

func (in *Injector) crash(s *strike, targets []*sim.Machine) error {
	in.takeDown(s, targets)
	return nil
}

func (in *Injector) takeDown(s *strike, targets []*sim.Machine) {
	in.fired(s, targets...)
	in.cluster.Crashing(targets)
	for _, m := range targets {
		in.hold(s, s.Fault.For, in.cluster.KeepDown(m)).keepsDown = m
		switch s.Fault.Kind {
		case PowerOff:
			m.PowerOff()
		case Wipe:
			m.Disk().Wipe()
		default:
			m.Kill()
		}
	}
}

func (in *Injector) restart(s *strike, targets []*sim.Machine) error {
	in.fired(s, targets...)
	for _, m := range targets {
		in.bounce(s, m, func() {})
	}
	return nil
}

// bounce stops a process cleanly and starts it again, even if an earlier fault
// meant it to stay down.
func (in *Injector) bounce(s *strike, m *sim.Machine, then func()) {
	own := in.hold(s, 0, in.cluster.KeepDown(m))
	for _, e := range slices.Clone(in.effects) {
		if e.keepsDown == m {
			in.end(e)
		}
	}
	in.cluster.Stop(m, func() {
		in.later(s.Fault.For, func() {
			in.end(own)
			then()
		})
	})
}

func (in *Injector) roll(s *strike, _ []*sim.Machine) error {
	in.fired(s, in.cluster.Nodes()...)
	in.bounceInTurn(s, shuffled(s, slices.Clone(in.cluster.Nodes())))
	return nil
}

func (in *Injector) bounceInTurn(s *strike, nodes []*sim.Machine) {
	in.busyUntil = max(in.busyUntil, in.world.Now()+time.Duration(len(nodes))*s.Fault.Every)
	in.bounce(s, nodes[0], func() {
		if len(nodes) > 1 {
			in.later(s.Fault.Every, func() { in.bounceInTurn(s, nodes[1:]) })
		}
	})
}

func (in *Injector) pause(s *strike, targets []*sim.Machine) error {
	targets = slices.DeleteFunc(targets, func(m *sim.Machine) bool { return !m.Up() })
	if len(targets) == 0 {
		return errors.New("its target was down")
	}
	in.fired(s, targets...)
	for _, m := range targets {
		in.hold(s, s.Fault.For, in.cluster.Freeze(m))
	}
	return nil
}

func (in *Injector) upsetClocks(s *strike, targets []*sim.Machine) error {
	const ppmPerPercent = 10_000
	f := s.Fault
	in.fired(s, targets...)
	in.skew += 2 * f.By.Abs()
	for _, m := range targets {
		shift := func(sign int) {
			if f.Kind == Jump {
				m.JumpClock(time.Duration(sign) * f.By)
				return
			}
			in.drift[m] += sign * f.Percent
			m.SetDrift(in.drift[m] * ppmPerPercent)
		}
		shift(1)
		in.hold(s, f.For, func() { shift(-1) })
	}
	return nil
}

func (in *Injector) moveLeader(s *strike, targets []*sim.Machine) error {
	from := targets[0]
	others := in.otherNodes(s, from)
	i := slices.IndexFunc(others, (*sim.Machine).Up)
	if i < 0 {
		return errors.New("no other node was up")
	}
	back := in.cluster.MoveLeadership(from, others[i])
	if back == nil {
		return errors.New("its target led nothing")
	}
	in.fired(s, from)
	in.hold(s, s.Fault.For, back)
	return nil
}

package faults

import (
	"cmp"
	"slices"
	"time"

	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// progress is the answer to an attempt at a fault.
type progress bool

const (
	settled  progress = true
	tryLater progress = false
)

func (s *strike) postpone(reason string) progress {
	s.Reason = reason
	return tryLater
}

func (in *Injector) act(s *strike) progress {
	f := s.Fault
	switch f.Kind {
	case Reseed:
		in.fired(s)
		in.world.Reseed(f.Seed)
		return settled
	case Roll:
		in.fired(s, in.cluster.Nodes()...)
		in.roll(s, shuffled(s, slices.Clone(in.cluster.Nodes())))
		return settled
	default:
	}
	targets := in.resolve(s, f.Target, nil)
	if spec, _ := f.Kind.spec(); len(targets) == 0 || spec.has(nodesOnly) && !in.isNode(targets[0]) {
		return s.postpone("no machine fitted " + quote(f.Target.String()))
	}
	switch f.Kind {
	case Kill, PowerOff:
		in.crash(s, targets)
	case Restart:
		in.restart(s, targets)
	case Pause:
		return in.pause(s, targets)
	case Drift, Jump:
		in.upsetClocks(s, targets)
	case SlowDisk, FillDisk, FailDisk:
		in.upsetDisks(s, targets)
	case Rot, Wipe:
		return in.damage(s, targets[0])
	case MoveLeader:
		return in.moveLeader(s, targets[0])
	default:
		return in.upsetNetwork(s, targets)
	}
	return settled
}

func (in *Injector) crash(s *strike, targets []*sim.Machine) {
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

func (in *Injector) restart(s *strike, targets []*sim.Machine) {
	in.fired(s, targets...)
	for _, m := range targets {
		in.bounce(s, m, func() {})
	}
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

func (in *Injector) roll(s *strike, nodes []*sim.Machine) {
	in.busyUntil = max(in.busyUntil, in.world.Now()+time.Duration(len(nodes))*s.Fault.Every)
	in.bounce(s, nodes[0], func() {
		if len(nodes) > 1 {
			in.later(s.Fault.Every, func() { in.roll(s, nodes[1:]) })
		}
	})
}

func (in *Injector) pause(s *strike, targets []*sim.Machine) progress {
	targets = slices.DeleteFunc(slices.Clone(targets), func(m *sim.Machine) bool { return !m.Up() })
	if len(targets) == 0 {
		return s.postpone("its target was down")
	}
	in.fired(s, targets...)
	for _, m := range targets {
		in.hold(s, s.Fault.For, in.cluster.Freeze(m))
	}
	return settled
}

func (in *Injector) upsetClocks(s *strike, targets []*sim.Machine) {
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
}

func (in *Injector) upsetDisks(s *strike, targets []*sim.Machine) {
	f := s.Fault
	in.fired(s, targets...)
	// The disk times the fault itself, and healing ends one that has no end.
	in.hold(s, f.For, func() {})
	duration := cmp.Or(f.For, host.Forever)
	for _, m := range targets {
		switch f.Kind {
		case SlowDisk:
			m.Disk().Slow(duration, f.By)
			continue
		case FillDisk:
			m.Disk().Fill(duration)
		default:
			m.Disk().Fail(duration, oneOf(s.rand, sim.Reads, sim.Writes, sim.Syncs, sim.Reads|sim.Writes|sim.Syncs))
		}
		in.hurtDisks = append(in.hurtDisks, m)
	}
}

// damage destroys synced data, which no replication survives on a majority.
func (in *Injector) damage(s *strike, m *sim.Machine) progress {
	if in.isNode(m) && !slices.Contains(in.damaged, m) && len(in.damaged) >= in.minority() {
		if s.Fault.Target.Role == Node || len(in.damaged) == 0 {
			s.Reason = "it would have damaged more than a minority of the nodes"
			return settled
		}
		m = oneOf(s.rand, in.damaged...)
	}
	if s.Fault.Kind == Wipe {
		in.crash(s, []*sim.Machine{m})
	} else if _, _, ok := m.Disk().Rot(in.cluster.RotOptions(m)); ok {
		in.fired(s, m)
	} else {
		return s.postpone("its target had synced nothing")
	}
	if in.isNode(m) && !slices.Contains(in.damaged, m) {
		in.damaged, in.hurtDisks = append(in.damaged, m), append(in.hurtDisks, m)
	}
	return settled
}

func (in *Injector) moveLeader(s *strike, from *sim.Machine) progress {
	others := in.otherNodes(s, from)
	i := slices.IndexFunc(others, (*sim.Machine).Up)
	if i < 0 {
		return s.postpone("no other node was up")
	}
	back := in.cluster.MoveLeadership(from, others[i])
	if back == nil {
		return s.postpone("its target led nothing")
	}
	in.fired(s, from)
	in.hold(s, s.Fault.For, back)
	return settled
}

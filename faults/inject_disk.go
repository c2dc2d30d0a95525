package faults

import (
	"cmp"
	"errors"
	"slices"

	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

func (in *Injector) upsetDisks(s *strike, targets []*sim.Machine) error {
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
	return nil
}

// damage destroys synced data, which no replication survives on a majority.
func (in *Injector) damage(s *strike, targets []*sim.Machine) error {
	m := targets[0]
	if in.isNode(m) && !slices.Contains(in.damaged, m) && len(in.damaged) >= in.minority() {
		if s.Fault.Target.Role == Node || len(in.damaged) == 0 {
			return neverError("it would have damaged more than a minority of the nodes")
		}
		m = oneOf(s.rand, in.damaged...)
	}
	if s.Fault.Kind == Wipe {
		in.takeDown(s, []*sim.Machine{m})
	} else if _, _, ok := m.Disk().Rot(in.cluster.RotOptions(m)); ok {
		in.fired(s, m)
	} else {
		return errors.New("its target had synced nothing")
	}
	if in.isNode(m) && !slices.Contains(in.damaged, m) {
		in.damaged, in.hurtDisks = append(in.damaged, m), append(in.hurtDisks, m)
	}
	return nil
}

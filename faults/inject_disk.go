package faults

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// diskHarm is what faults have done to the nodes' disks so far in a run.
type diskHarm struct {
	// failed have been full or given errors, and rotted have had a bit flipped or a file taken.
	failed, rotted []*sim.Machine
	// ruined may have lost any piece of their data, and byPiece have lost that one.
	ruined  []*sim.Machine
	byPiece map[uint64][]*sim.Machine
}

// MayExit reports whether a fault has made m's disk full or failing. That is a
// reason for its process to exit, and none to lose what it had synced.
func (in *Injector) MayExit(m *sim.Machine) bool { return slices.Contains(in.disks.failed, m) }

// MayFindDamage reports whether a fault has changed something that m had synced.
func (in *Injector) MayFindDamage(m *sim.Machine) bool { return slices.Contains(in.disks.rotted, m) }

// MayHaveLostAll reports whether a fault has wiped m's disk, or damaged it beyond any one piece of data.
func (in *Injector) MayHaveLostAll(m *sim.Machine) bool { return slices.Contains(in.disks.ruined, m) }

func with(machines []*sim.Machine, m *sim.Machine) []*sim.Machine {
	if slices.Contains(machines, m) {
		return machines
	}
	return append(slices.Clip(machines), m)
}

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
			fill(s, m.Disk(), duration)
		default:
			m.Disk().Fail(duration, oneOf(s.rand, sim.Reads, sim.Writes, sim.Syncs, sim.Reads|sim.Writes|sim.Syncs))
		}
		in.disks.failed = with(in.disks.failed, m)
	}
	return nil
}

// fill mostly leaves a little room, so that the disk runs out in the middle of some task.
func fill(s *strike, disk *sim.Disk, duration time.Duration) {
	if s.rand.IntN(3) == 0 {
		disk.Fill(duration)
		return
	}
	disk.Squeeze(duration, s.rand.Int64N(oneOf[int64](s.rand, 1, 1<<10, 8<<10, 64<<10)))
}

// No replication survives the loss of the same data on a majority.
const errMajority = neverError("it would have damaged the same data on more than a minority of the nodes")

// spares reports whether a piece of data that some nodes have lost keeps a sound majority if m loses it too.
func (in *Injector) spares(lostOn []*sim.Machine, m *sim.Machine) bool {
	lostOn = with(lostOn, m)
	for _, ruined := range in.disks.ruined {
		lostOn = with(lostOn, ruined)
	}
	return len(lostOn) <= in.minority()
}

func (in *Injector) mayRuin(m *sim.Machine) bool {
	for _, lostOn := range in.disks.byPiece { // in any order
		if !in.spares(lostOn, m) {
			return false
		}
	}
	return in.spares(nil, m)
}

// victims is the target, and then the nodes that a role may fall on in its place.
func (in *Injector) victims(s *strike, target *sim.Machine) []*sim.Machine {
	if s.Fault.Target.Role == Node {
		return []*sim.Machine{target}
	}
	return append([]*sim.Machine{target}, in.otherNodes(s, target)...)
}

func (in *Injector) wipe(s *strike, targets []*sim.Machine) error {
	if !in.isNode(targets[0]) {
		in.takeDown(s, targets[:1])
		return nil
	}
	for _, m := range in.victims(s, targets[0]) {
		if in.mayRuin(m) {
			in.disks.ruined = with(in.disks.ruined, m)
			in.takeDown(s, []*sim.Machine{m})
			return nil
		}
	}
	return errMajority
}

func (in *Injector) rot(s *strike, targets []*sim.Machine) error {
	fresh, refused := s.rand.IntN(5) < 2, false
	for _, m := range in.victims(s, targets[0]) {
		options := in.cluster.RotOptions(m)
		options.Allow = func(name string, offset int64) bool {
			allowed := in.chargeLoss(m, name, offset)
			refused = refused || !allowed
			return allowed
		}
		options.Fresh = fresh
		_, _, ok := m.Disk().Rot(options)
		if !ok && fresh {
			options.Fresh = false
			_, _, ok = m.Disk().Rot(options)
		}
		if ok {
			in.disks.rotted = with(in.disks.rotted, m)
			in.fired(s, m)
			return nil
		}
		if !refused {
			return errors.New("its target had synced nothing")
		}
	}
	return errMajority
}

// chargeLoss counts a byte's pieces of data as lost on m, unless one would then lack a sound majority.
func (in *Injector) chargeLoss(m *sim.Machine, name string, offset int64) bool {
	var pieces []uint64
	known := false
	if in.cluster.Pieces != nil {
		pieces, known = in.cluster.Pieces(m, name, offset)
	}
	harm := &in.disks
	if !known {
		if !in.mayRuin(m) {
			return false
		}
		harm.ruined = with(harm.ruined, m)
		return true
	}
	if slices.ContainsFunc(pieces, func(piece uint64) bool { return !in.spares(harm.byPiece[piece], m) }) {
		return false
	}
	if harm.byPiece == nil {
		harm.byPiece = map[uint64][]*sim.Machine{}
	}
	for _, piece := range pieces {
		harm.byPiece[piece] = with(harm.byPiece[piece], m)
	}
	return true
}

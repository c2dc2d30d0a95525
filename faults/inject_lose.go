package faults

import (
	"errors"
	"slices"

	"github.com/oncesim/oncesim/sim"
)

// WholeFile is the offset with which [Cluster.Pieces] is asked about all of a file.
const WholeFile = -1

// loseFile kills the process first, since one that runs would keep the file open.
func (in *Injector) loseFile(s *strike, targets []*sim.Machine) error {
	if in.cluster.Losable == nil {
		return neverError("the cluster has no file that it can bear to lose")
	}
	for _, m := range in.victims(s, targets[0]) {
		names := slices.DeleteFunc(m.Disk().Durable(), func(name string) bool { return !in.cluster.Losable(name) })
		if len(names) == 0 {
			return errors.New("its target had synced nothing")
		}
		name := oneOf(s.rand, names...)
		if !in.chargeLoss(m, name, WholeFile) {
			continue
		}
		in.disks.rotted = with(in.disks.rotted, m)
		in.takeDown(s, []*sim.Machine{m})
		m.Disk().Lose(name)
		return nil
	}
	return errMajority
}

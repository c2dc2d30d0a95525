package peer

import (
	"slices"

	"github.com/oncesim/oncesim/sim/host"
)

// AwaitFounders waits until this node, which knows no cluster, learns the raft
// ids with which its cluster began. It takes them from any node that knows them.
// Only when every node is new does node 1 choose them, so a wiped node can never
// start a second cluster beside the first.
func (m *Mesh) AwaitFounders() []uint64 {
	m.newcomers[m.self.Node()-1] = uint64(m.self)
	for {
		if m.learned != nil {
			return m.learned
		}
		if m.self.Node() == 1 && !slices.Contains(m.newcomers, 0) {
			return slices.Clone(m.newcomers)
		}
		m.met.Wait(m.host, host.Forever)
	}
}

func (m *Mesh) meet(other hello) {
	if other.founders != nil {
		m.learned = other.founders
	} else {
		m.newcomers[other.id.Node()-1] = uint64(other.id)
	}
	m.met.Broadcast()
}

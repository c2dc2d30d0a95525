package serve

import (
	"github.com/oncesim/oncesim/broker/internal/datadir"
	"github.com/oncesim/oncesim/sim/host/oshost"
)

// Incarnation names the data that a node has in the folder dir, where it may be
// running. It survives restarts, and changes when the node finds that data
// damaged and starts afresh.
func Incarnation(dir string, node int32) (uint64, error) {
	h, err := oshost.New(oshost.Options{Dir: nodeFolder(dir, node)})
	if err != nil {
		return 0, err
	}
	defer h.Stop()
	var identity datadir.Identity
	if ended := h.Do(func() { identity, _, err = datadir.LoadIdentity(h.Disk()) }); ended != nil {
		return 0, ended
	}
	return identity.Incarnation, err
}

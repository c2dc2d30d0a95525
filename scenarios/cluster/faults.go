package cluster

import "github.com/oncesim/oncesim/faults"

// ForFaults is the cluster as an injector strikes it.
func (c *Cluster) ForFaults() faults.Cluster {
	return faults.Cluster{
		Nodes: c.Nodes, Clients: c.Clients, Standing: c.Standing, KeepDown: c.KeepDown, Crashing: c.Crashing,
		Stop: c.Stop, Freeze: c.Freeze, MoveLeadership: c.MoveLeadership, RotOptions: c.RotOptions,
	}
}

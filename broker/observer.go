package broker

import (
	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/observe"
)

// Observer is told of a node's votes, elections, applied entries, compactions
// and reads as they happen. One that is shared by all nodes of a cluster can check
// what no node can alone. A node behaves the same with one as without.
type Observer = observe.Observer

// These are what an [Observer] is shown.
type (
	ObservedReplica     = observe.Replica
	ObservedPartition   = observe.Partition
	ObservedState       = observe.State
	ObservedCoordinator = observe.Coordinator
	ObservedHeld        = observe.Held
	ObservedMoment      = observe.Moment
	ObservedBatch       = batch.Batch
	ObservedRecord      = batch.Record
)

// Observe gives the node an observer. Call it straight after Start, before the
// calling task waits.
func (n *Node) Observe(o Observer) { n.node.Observer = o }

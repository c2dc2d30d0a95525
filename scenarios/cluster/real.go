package cluster

import (
	"time"

	"github.com/oncesim/oncesim/faults"
)

// Selective is a [Cluster] that takes only some faults of a kind. Seeds leave the others out.
type Selective interface {
	// CheckFault says why it cannot take a fault. It is asked before Start, and of
	// a [Real] cluster again after, when more is known.
	CheckFault(faults.Fault) error
}

// Excusing is a [Cluster] that may not be to blame for a run's failure.
type Excusing interface {
	// Excuse is asked before the run blames the cluster for a phase that failed
	// with cause, or that is overdue if cause is nil. It returns the trouble if that
	// is the environment's, as with a refused right or a cluster that is gone.
	Excuse(cause error) error
}

// Real is a [Cluster] outside the simulation, which takes as long as it takes and
// can fail for reasons of its own. Its run times faults from the end of the
// setup, and gives each phase a deadline of its own in place of HealTime.
type Real interface {
	Cluster
	Selective
	Excusing
	// Deadline is when a phase that began at a time of the world's is overdue. It is
	// asked again then, and may name a later time.
	Deadline(began time.Duration) time.Duration
}

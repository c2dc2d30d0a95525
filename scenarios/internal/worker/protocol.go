// Package worker runs scripts in child processes, so that a run which crashes,
// spins or eats memory is an outcome like any other. The child is this same
// program, and the two exchange lines of JSON. It may import scenarios and search.
package worker

import (
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/scenarios/internal/search"
)

// environmentKey is set in a worker's environment.
const environmentKey = "ONCESIM_WORKER"

// greeting is the line that a worker prints before its first outcome.
const greeting = "oncesim worker ready\n"

// Limits say when a run is given up.
type Limits struct {
	// Spin is the CPU time that one event, or the checker, may take.
	Spin time.Duration
	// Memory is the most that the heap and the stacks may hold, in bytes.
	Memory uint64
}

// Request asks for one run.
type Request struct {
	Script string
	// SaveTo is a folder for the script, the history and the report.
	SaveTo string `json:",omitempty"`
	// TrailTo is a file for all that happens, event by event.
	TrailTo string `json:",omitempty"`
	// Traced has the run make its trace events, which must not change it.
	Traced bool `json:",omitempty"`
	// ObserveUntil, unless it is zero, asks for the run's signals up to that time.
	ObserveUntil time.Duration `json:",omitempty"`
}

// Outcome is what came of a run.
type Outcome struct {
	// Refused says why the script is bad, and Error why a file was not written.
	Refused, Error string `json:",omitempty"`

	Verdict checker.Verdict
	// Died is true if the run took its process with it, and so has no digest.
	Died bool `json:",omitempty"`
	// Stuck is true if any of the violations is of that kind.
	Stuck bool `json:",omitempty"`
	// These describe the first violation, or why the run is undecided.
	Signature, Check, Kind, Summary, Explanation string `json:",omitempty"`

	Digest         string
	Events         uint64
	SimSeconds     float64
	Txns           checker.TxnCounts
	Faults, Probes map[string]int
	// Unfired has the indexes of the faults that never fired.
	Unfired     []int
	Observation *search.Observation `json:",omitempty"`
	// CPU is what the process has used since its previous outcome.
	CPU time.Duration
	// Memory is the size of the process after the run, in bytes.
	Memory uint64
}

// SameRun reports whether two outcomes are of the same run.
func (o *Outcome) SameRun(other *Outcome) bool {
	return o.Digest == other.Digest && o.Verdict == other.Verdict && o.Signature == other.Signature &&
		(o.Died || o.Events == other.Events)
}

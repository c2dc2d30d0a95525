package workload

import (
	"errors"

	"github.com/oncesim/oncesim/sim/host"
)

// Run is one execution of a scenario. Its phases wait, and retry for as long as
// the cluster gives retriable answers: the caller sets the deadlines.
type Run struct {
	env Env
}

var errUnwritten = errors.New("the workloads are not written yet")

// New prepares a run.
func (s Scenario) New(env Env) *Run {
	r := &Run{env: env}
	if s.plan != nil {
		s.plan(r)
	}
	return r
}

// Setup creates the topics.
func (r *Run) Setup(h host.Host) error { return errUnwritten }

// Start starts the client processes, and does not wait.
func (r *Run) Start() {}

// Finish ends the workload's own mischief, and waits until its work is done.
// The error is an answer that no correct cluster gives.
func (r *Run) Finish(h host.Host) error { return errUnwritten }

// FinalRead waits for open transactions to end, and reads everything.
func (r *Run) FinalRead(h host.Host) error { return errUnwritten }

// Cleanup deletes the topics and groups that the run created.
func (r *Run) Cleanup(h host.Host) error { return errUnwritten }

// Pending says what the current phase is waiting for, to explain a missed deadline.
func (r *Run) Pending() string { return "" }

// Probes lists the probes of the clients and the workloads.
func Probes() []host.ProbeInfo { return nil }

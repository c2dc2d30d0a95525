// Package workload owns the scenarios: what the clients of a run do, and the
// history they record. It imports sim/host, model and the client, and never the
// simulator or the broker, so that the same workloads run in real time against
// any Kafka-compatible cluster.
//
// Whoever runs a scenario picks its Values, configures the cluster by Needs,
// and takes a Run through its phases from one task of a process that no fault
// strikes:
//
//	Setup      creates the topics
//	Start      starts the client processes; faults begin
//	Finish     after healing, waits until the work is done
//	FinalRead  reads every partition and the stable offsets
//	Examine    tests what only a healed cluster must get right; for simulations
//	Cleanup    deletes the topics; only a shared cluster needs it
package workload

import (
	"time"

	"github.com/oncesim/oncesim/sim/host"
)

// Env is the world that a workload runs in.
type Env struct {
	// Bootstrap lists the addresses of the brokers.
	Bootstrap []string
	// Prefix starts the name of every topic, group and transactional id.
	Prefix string
	// Values holds a checked value for each setting of the scenario.
	Values Values
	// Clock is the one true clock, by which the history is timed.
	Clock func() time.Duration
	// Processes runs the clients.
	Processes Processes
	// Login, if it has a User, replaces the login that the scenario would use.
	Login Login
	// ProducerExpiry is how long the cluster remembers an idle producer, for
	// the history's header. Zero means Kafka's default.
	ProducerExpiry time.Duration
	// Prompt is ample time for one replicated write, for [Run.Examine].
	Prompt time.Duration
	// Relieve hands all that the broker at an address leads to another, for
	// [Run.Examine]. It does not wait.
	Relieve func(address string)
}

// Login is a SASL identity. Mechanism is PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.
type Login struct{ Mechanism, User, Password string }

// Processes starts and disturbs client processes, each on a host of its own.
// They share the workload's memory, so among all of them and the driver only
// one task may run at a time. No method waits, and any process may call them.
type Processes interface {
	// Start runs main as the first task of a new process. Faults may kill or
	// pause the process. After a kill, main runs again on a new host with the
	// same disk. When main returns the process ends for good, with its other
	// tasks and its connections.
	Start(name string, main func(host.Host))
	// Crash kills a process and restarts it after a while, with an empty disk
	// if wipe is set. It may take effect as late as the caller's next wait, and
	// does nothing to a process that is down or has ended.
	Crash(name string, down time.Duration, wipe bool)
	// Pause freezes every task of a process, on the same terms.
	Pause(name string, d time.Duration)
}

// Needs is what a workload asks of the cluster's configuration. The fields are
// those of broker.Config, and zero leaves the default.
type Needs struct {
	TransactionVersion    int
	FirstSequence         int32
	MinSessionTimeout     time.Duration
	InitialRebalanceDelay time.Duration
	Users                 map[string]string
	SuperUsers            []string
	EnforceACLs           bool
	SCRAMIterations       int
}

// Scenario is one entry of the catalog.
type Scenario struct {
	Name     string
	Help     string
	Settings []Setting

	plan func(*Run)
	// secure is true if the cluster must have users and enforce ACLs.
	secure bool
}

// Find returns the scenario of that name.
func Find(name string) (Scenario, bool) {
	for _, s := range Catalog() {
		if s.Name == name {
			return s, true
		}
	}
	return Scenario{}, false
}

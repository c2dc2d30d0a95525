// Package cluster says what a run needs of the brokers that it runs on, and has
// oncesim's own as [Simulated]. Any other [Cluster] gets the same runner, faults,
// checks and report. The package may import all of ours but scenarios itself.
package cluster

import (
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// Cluster is the brokers of one run. Abilities and Plan change nothing, and are
// also asked of clusters that never start.
type Cluster interface {
	Abilities() Abilities
	// Plan says how the cluster will run a workload, or why it cannot.
	Plan(workload.Values, workload.Plan) (Plan, error)
	// Start puts the nodes into the world, before its first event.
	Start(*Env) error
	// Bootstrap lists the addresses at which clients reach the nodes.
	Bootstrap() []string
	// Faults is the cluster as faults strike it. Begin with [Supervisor.Faults].
	Faults() faults.Cluster
	// Audit follows the final read, and checks what no history shows. It may wait.
	// It returns the checks that held. An error is an answer that no correct
	// cluster gives, and other findings go to [Runner.Fail].
	Audit(host.Host, *model.History) ([]checker.CheckResult, error)
	// Describe lays out what the nodes believe now.
	Describe() string
	// Close is called last, however the run ended, and even if Start failed.
	Close() error
}

// Abilities is what holds of a cluster whatever the settings.
type Abilities struct {
	Settings []workload.Setting
	// Probes are those that its nodes reach.
	Probes []host.ProbeInfo
	// Refuses, if set, says why the cluster cannot take a built-in kind of fault.
	Refuses func(faults.Kind) error
	// Kinds are the violations that it reports itself.
	Kinds []checker.Kind
	// Profile is the promises that it makes.
	Profile model.Profile
	// LendsNodes is true if Start sets [workload.Env.Nodes].
	LendsNodes bool
	// Prefix starts the name of every topic, group and transactional id.
	Prefix string

	// RealTime paces the run by the wall clock. It then cannot be replayed, and
	// settings take their defaults in place of a seed's draws.
	RealTime bool
	// Goroutines is true if nodes run on ordinary goroutines. Unless it is in real
	// time, the run must then be inside a testing/synctest bubble.
	Goroutines bool
}

// Plan is what the runner must know of a cluster before it starts.
type Plan struct {
	// Nodes is how many there are, or 0 if that is not known yet.
	Nodes int
	World sim.Config
	// Login, if it has a user, replaces every login of the workload's.
	Login client.Login
	// These go into the history's header. An expiry of zero is for ever.
	ProducerExpiry, TransactionalIDExpiry, ClockSkew time.Duration

	// ElectionTimeout is the silence after which a node counts as dead. Generated
	// faults last about as long.
	ElectionTimeout time.Duration
	// Moments tell the generator which of the cluster's probes to strike at.
	Moments []faults.Moment

	// HealTime is how long after healing the run must be over.
	HealTime time.Duration
	// EventBudget, if set, is far more events than a sound run can have needed by a given time.
	EventBudget func(now time.Duration) uint64
	// StuckHint, if set, names a setting that can stop even a sound cluster.
	StuckHint string
}

// Env is the run that a cluster is part of.
type Env struct {
	*workload.Env
	Supervisor *Supervisor
	Runner     Runner
}

// Runner is what a cluster can ask of the run itself. No method waits.
type Runner interface {
	workload.Runner
	// Listen has a listener hear of the run. Call it from Start.
	Listen(Listener)
	// Injector is nil during Start.
	Injector() *faults.Injector
	// Probe reaches a probe on behalf of the run as a whole.
	Probe(name string)
	// Enter names the phase that the audit has reached, and RenewDeadline gives
	// the run its HealTime again.
	Enter(phase string)
	RenewDeadline()
	// Fail ends the run with a violation. The cause tells it from others of its
	// kind: it is the same, but for numbers, in every run that meets the same bug.
	Fail(violation checker.Violation, cause string)
}

// Listener hears of probes, exits and messages. Any of its functions may be nil.
type Listener = tap.Listener

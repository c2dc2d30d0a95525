// Package workload says what the clients of a run do. A [Scenario] has settings
// that a seed draws, and makes a [Workload] of their values. Most scenarios come
// from [Build], as the built-in ones do:
//
//	var greetings = workload.Build(workload.Scenario{Name: "greetings"}, func(b *workload.Builder) {
//		topic := b.AddTopic(model.Topic{Name: "greetings"})
//		b.Add(&workload.Process{Name: "greeter", Main: func(s *workload.Session) { ... }})
//		b.AddReaders(topic)
//	})
//
// A workload knows nothing of the cluster that it runs on. So that a seed
// replays, it takes time and randomness from its host alone, starts no
// goroutine, and never ranges over a map.
//
// The package may import client, faults, model and sim.
package workload

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/sim/host"
)

// Scenario is a kind of workload, by the name that scripts give it.
type Scenario struct {
	// Name has lower-case letters, digits and dashes.
	Name string
	Help string
	// Settings must include [Size] and [Span].
	Settings []Setting
	// Defaults take the place of a seed's draw, for settings of the cluster.
	Defaults Values
	// Probes are those that its processes reach. Faults can wait for them.
	Probes []host.ProbeInfo
	// NeedsNodes is true if the workload uses [Env.Nodes]. No cluster without them lists or runs the scenario.
	NeedsNodes bool
	// Turns is how many runs it gets in each round of a campaign that has no last seed. Zero means one.
	Turns int
	// New makes a workload, and must change nothing outside it: runs go in
	// parallel, and some workloads are made only to ask for their plan.
	New func(Config) Workload
}

// Config is what a workload is made from.
type Config struct {
	Scenario string
	// Values has every setting of the scenario and of the cluster.
	Values Values
	// Prefix must start the name of every topic, group and transactional id, so
	// that runs can share a real cluster.
	Prefix string
}

// Group names the consumer group of a workload that has one.
func (c Config) Group() string { return c.Prefix + c.Scenario }

// Workload is the clients of one run. The runner creates the topics of the
// plan, calls Start, injects the faults, heals them, calls Drain, and reads
// every partition back. A workload that is an [io.Closer] is closed last.
type Workload interface {
	Plan() Plan
	// Start starts the client processes, and does not wait.
	Start(*Env)
	// Drain waits until the work is done, for as long as that takes: the runner
	// sets the deadline. An error is an answer that no correct cluster gives.
	Drain(host.Host) error
	// Pending says what holds the clients up, to explain a missed deadline.
	Pending() []string
}

// Plan is what the runner must know of a workload before it starts.
type Plan struct {
	// Topics are created first, and read back at the end.
	Topics []client.Topic
	Grants []model.ACL
	// LaterTopics are those that the workload creates itself, without the prefix,
	// and Clients all that faults may name. Both take patterns such as "worker-*".
	// A script that names any other is refused, though with no Clients any name passes.
	LaterTopics, Clients []string
	// Calls names the services outside Kafka whose calls it reports through [Runner].
	Calls []string
	// Header lists the applications, and the topics that may drop records.
	Header model.Header
	// References has the function of each application whose reference is "custom".
	References map[string]model.Reference

	// FetchSessions and LeaderHints are those of every session's client.
	FetchSessions, LeaderHints bool
	// Login is that of every session, until it logs in as another.
	Login client.Login
	// RequestTimeout is how long a session waits for a reply.
	RequestTimeout time.Duration
	Needs          Needs

	Traffic Traffic
	// OtherRequests are those that it cannot do without, beside writes, reads and its
	// Traffic. A real cluster that lacks one is refused before the run.
	OtherRequests []kmsg.Key
	// Moments tell the generator how often a probe is reached, and how much it is
	// worth striking there. Any other is taken to be reached once in each burst.
	Moments []faults.Moment
	// MoreFaults, if set, adds to those that a seed generates.
	MoreFaults func(seed uint64) []faults.Fault

	// State is what your own faults get as [faults.Strike.Workload].
	State any

	// Goroutines is true if ordinary goroutines take part, through [Env.Driver].
	// The run must then be inside a testing/synctest bubble.
	Goroutines bool
	// Speed is positive if other programs take part, through [Env.Driver]. The world
	// then runs so many times as fast as the wall clock, from today's date, and
	// cannot be replayed. It skips time until the workload tells the driver otherwise,
	// and faults are timed from [Env.StartFaults].
	Speed int
}

// Traffic says which requests the generator should aim at, beside writes and reads.
type Traffic struct {
	Transactions, Groups, ACLs bool
	// GroupProtocol is that of the groups. Empty means classic.
	GroupProtocol client.GroupProtocol
}

// Needs is what a workload asks of the cluster's configuration. The fields are
// those of broker.Config, and zero leaves the default.
type Needs struct {
	TransactionVersion     int
	FirstSequence          int32
	MinSessionTimeout      time.Duration
	InitialRebalanceDelay  time.Duration
	GroupSessionTimeout    time.Duration
	StandbyReplicas        int
	GroupBytes             int
	OffsetsRetention       time.Duration
	AutoCreateTopics       bool
	GroupHeartbeatInterval time.Duration
	Users                  map[string]string
	SuperUsers             []string
	EnforceACLs            bool
	GroupWriteGrantsRead   bool
	SCRAMIterations        int
}

// Partitions lists the partitions of some topics, or of all if none is named,
// in the order of the plan.
func (p *Plan) Partitions(topics ...string) []client.Partition {
	var partitions []client.Partition
	for _, t := range p.Topics {
		if len(topics) > 0 && !slices.Contains(topics, t.Name) {
			continue
		}
		for i := range t.Partitions {
			partitions = append(partitions, client.Partition{Topic: t.Name, Index: i})
		}
	}
	return partitions
}

// Groups lists the consumer groups of the applications.
func (p *Plan) Groups() []string {
	var groups []string
	for _, app := range p.Header.Applications {
		if app.Group != "" && !slices.Contains(groups, app.Group) {
			groups = append(groups, app.Group)
		}
	}
	return groups
}

// Inputs lists the partitions whose offsets a group commits.
func (p *Plan) Inputs(group string) []client.Partition {
	var topics []string
	for _, app := range p.Header.Applications {
		if app.Group == group {
			topics = append(topics, app.Inputs...)
		}
	}
	if len(topics) == 0 {
		return nil
	}
	return p.Partitions(topics...)
}

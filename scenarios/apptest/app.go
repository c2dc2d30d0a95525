// Package apptest tests your own Kafka application against a simulated cluster,
// under faults and in virtual time. The application needs no change beyond
// taking its brokers and its dialer from outside: oncesim watches the wire.
//
// Run the tests with "oncesim test", under which a seed replays exactly, or
// with "go test -tags synctests", under which it fixes the faults but not the
// order of goroutines. docs/applications.md has a tutorial.
//
// The package may import anything of ours.
package apptest

import (
	"context"

	"github.com/oncesim/oncesim/scenarios/cluster/hosted"
)

// App is an application, and what it should do. It needs Main, and Expect or an Invariant.
type App struct {
	// Main runs one instance until ctx ends, which it does when the instance
	// crashes and when the work is done. If Main returns earlier, with or without
	// an error, it is started again, as under a supervisor.
	Main func(ctx context.Context, instance *Instance) error
	// Input is fed to it over the run. Each record names its Topic. A key chooses
	// the partition as it does in Java and franz-go.
	Input []Record
	// Calls names the services outside Kafka that it reaches through [Instance.Call].
	Calls []string

	// Group, Outputs, Effects, Expect and ExpectWithState are those of its one
	// [Stage], which reads every topic of Input.
	Group            string
	Outputs, Effects []string
	Expect           func(in Record) []Record
	ExpectWithState  func() func(in Record) []Record
	// Stages takes their place if it has several. Main runs them all.
	Stages []Stage

	// AtLeastOnce and AnyOrder are those rules, for every output and effect.
	AtLeastOnce, AnyOrder bool
	// Rules has further rules for some of them, by name.
	Rules map[string]Rule
	// Compare, if set, is given each expected and each actual result, and returns
	// the part that counts: without generated ids and times. See [JSONWithout].
	Compare func(Record) Record

	// Invariant, if set, must return nil once the work is done. It may look at the
	// test's fakes too. It is also called before then, and must change nothing.
	Invariant func(Topics) error
	// Done, if set, must return true before the work counts as done. An application
	// needs it if neither a Group nor Expect tells.
	Done func() bool

	// Seeds is a range such as "1..50", the default. Each seed chooses a cluster
	// and its faults. ONCESIM_SEED or ONCESIM_SEEDS overrides it.
	Seeds string
	// Settings override what the seeds choose, each as KEY=VALUE.
	Settings []string
	// Script, if set, is the text of a script, which runs in place of the seeds.
	// ONCESIM_SCRIPT names a file that overrides both.
	Script string
	// Steer, if set, runs beside the instances and adds faults of its own.
	Steer func(*Cluster)
	// Broker, if set, takes the place of oncesim's own.
	Broker *hosted.Broker

	// Reset, if set, is called before each run, to empty the test's own fakes.
	// One seed may be run many times.
	Reset func()
}

// Stage is one step from input to results.
type Stage struct {
	// Group is the consumer group under which it commits its input offsets. It is
	// empty if they are kept outside Kafka.
	Group string
	// Inputs are topics of [App.Input], or outputs of stages.
	Inputs []string
	// Outputs are the topics that it writes, and Effects the kinds of thing that it
	// does outside Kafka, as reported through [Instance.Call].
	Outputs, Effects []string
	// Expect gives the results of one input record. A result without a Topic is
	// expected in every one of Outputs and Effects.
	Expect func(in Record) []Record
	// ExpectWithState takes the place of Expect if results depend on earlier
	// input. It is called for each input partition, and the function that it
	// returns is given that partition's records in order.
	ExpectWithState func() func(in Record) []Record
}

// A Rule changes what is demanded of an output or effect. Rules combine with |.
// Without any, each result must be there once, and those of one key in order.
type Rule uint8

const (
	// AtLeastOnce allows results to be repeated, though never lost.
	AtLeastOnce Rule = 1 << iota
	// AnyOrder allows the results of one key to come in any order.
	AnyOrder
	// Timestamps compares the timestamps of results too.
	Timestamps
	// Unchecked expects nothing, as of a changelog or a topic of retries.
	Unchecked
)

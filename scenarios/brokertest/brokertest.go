// Package brokertest runs oncesim's scenarios on your own Go broker, as a Go test:
//
//	func TestBroker(t *testing.T) { brokertest.Run(t, broker, brokertest.Options{}) }
//
// Run the tests with "oncesim test". They must not be parallel. The variables of
// apptest, such as ONCESIM_SEEDS and ONCESIM_FOR, apply. docs/brokers.md has a tutorial.
//
// The package may import anything of ours.
package brokertest

import (
	"path/filepath"
	"testing"

	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/campaign"
	"github.com/oncesim/oncesim/scenarios/cluster/hosted"
	"github.com/oncesim/oncesim/scenarios/internal/bubbled"
	"github.com/oncesim/oncesim/scenarios/internal/gotest"
)

// Options say what to run. The zero value is 50 seeds of each built-in scenario that the broker can serve.
type Options struct {
	// Scenarios names those to run. One that the broker cannot serve then fails the test.
	Scenarios []string
	// Seeds is a range such as "1..50". ONCESIM_SEED or ONCESIM_SEEDS overrides it.
	Seeds string
	// Settings override what the seeds choose, each as KEY=VALUE.
	Settings []string
	// Script, if set, is the text of a script, which runs in place of the seeds.
	// ONCESIM_SCRIPT names a file that overrides both.
	Script string
	// Suite has your own scenarios, promises and faults, if any. Its Cluster is replaced.
	Suite scenarios.Suite
}

// Run has a subtest for each scenario, and in it one for each seed, which logs its digest.
// At a scenario's first failure it shrinks the script, saves it with a report, and goes on to
// the next scenario. One that the broker cannot serve is skipped, with the reason.
//
// With ONCESIM_FOR, ONCESIM_SHARD or ONCESIM_JOBS in the environment it is a [Campaign].
func Run(t *testing.T, broker hosted.Broker, options Options) {
	t.Helper()
	bubbled.New(t, options.subject(t, broker)).Run()
}

// Catch is [Run] for a broker with a known bug: it demands that some seed finds a
// violation, and stops there. If kinds are given, the violation must be of one of them.
func Catch(t *testing.T, broker hosted.Broker, options Options, kinds ...string) {
	t.Helper()
	bubbled.New(t, options.subject(t, broker)).Catch(kinds...)
}

// Campaign is [Run] on every core, and reports each distinct failure once. Each run is
// in a copy of the test's process, so even os.Exit or a spin is a finding like any other.
func Campaign(t *testing.T, broker hosted.Broker, options Options, limits campaign.Options) {
	t.Helper()
	bubbled.New(t, options.subject(t, broker)).Campaign(limits)
}

// Files runs each script that matches a [filepath.Glob] pattern, as a subtest. That fails if a
// fault never fires, or if the outcome is not what the script's "expect" line says, by default ok.
func Files(t *testing.T, broker hosted.Broker, options Options, pattern string) {
	t.Helper()
	for _, path := range gotest.Scripts(t, pattern) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			subject := options.subject(t, broker)
			subject.File = path
			bubbled.New(t, subject).Run()
		})
	}
}

func (o Options) subject(t *testing.T, broker hosted.Broker) bubbled.Subject {
	t.Helper()
	suite, err := broker.Suite(o.Suite)
	if err != nil {
		t.Fatal(err)
	}
	return bubbled.Subject{Suite: suite, Scenarios: o.Scenarios, Seeds: o.Seeds, Settings: o.Settings, Script: o.Script}
}

package apptest

import (
	"testing"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/campaign"
	"github.com/oncesim/oncesim/scenarios/internal/bubbled"
	"github.com/oncesim/oncesim/scenarios/internal/guest"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// Run tests the application with each seed in turn, as a subtest that logs its
// digest. At the first that fails, it shrinks the script, saves it with a report,
// and stops. The test must not be parallel.
//
// With ONCESIM_FOR, ONCESIM_SHARD or ONCESIM_JOBS in the environment it is a [Campaign].
func Run(t *testing.T, app App) {
	t.Helper()
	app.test(t).Run()
}

// Catch is [Run] for an application with a known mistake: it demands that some
// seed finds a violation, and stops there. If kinds are given, such as "duplicate"
// or "lost", the violation must be of one of them.
func Catch(t *testing.T, app App, kinds ...string) {
	t.Helper()
	app.test(t).Catch(kinds...)
}

// Campaign is [Run] on every core, and does not stop at the first failure. Each run is in a
// copy of the test's process, so a panic on any goroutine, or a spin, is a finding like any other.
// Without Seeds or a time limit in the options it runs the App's seeds, and without a Dir it
// writes under oncesim-out. ONCESIM_FOR, ONCESIM_SHARD and ONCESIM_JOBS replace those options.
func Campaign(t *testing.T, app App, options campaign.Options) {
	t.Helper()
	app.test(t).Campaign(options)
}

func (app App) test(t *testing.T) *bubbled.Test {
	t.Helper()
	application, err := app.application()
	if err != nil {
		t.Fatal(err)
	}
	suite := scenarios.Suite{Promises: application.Promises(), Scenarios: []workload.Scenario{application.Scenario()}}
	if app.Broker != nil {
		suite, err = app.Broker.Suite(suite)
		if err != nil {
			t.Fatal(err)
		}
	}
	application.Language, _ = suite.Language() // only a Broker adds faults, and its Suite has checked them
	return bubbled.New(t, bubbled.Subject{
		Suite: suite, Scenarios: []string{guest.Name}, Seeds: app.Seeds, Settings: app.Settings, Script: app.Script,
		Reset: app.Reset, Hint: application.Hint, Steps: app.steps(),
		KeepsSize: app.Invariant != nil || app.Done != nil,
	})
}

// steps are the moments of the work at which a crash does most harm.
func (app App) steps() []faults.Trigger {
	steps := []faults.Trigger{
		{Kind: faults.OnProbe, Name: guest.ProbeCommitted}, {Kind: faults.OnProbe, Name: guest.ProbeSent},
		{Kind: faults.OnProbe, Name: guest.ProbeOffsetsSent},
	}
	for _, name := range app.Calls {
		steps = append(steps, faults.Trigger{Kind: faults.OnReturn, Name: name})
	}
	return steps
}

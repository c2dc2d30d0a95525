package apptest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/campaign"
	"github.com/oncesim/oncesim/scenarios/internal/gotest"
	"github.com/oncesim/oncesim/scenarios/internal/guest"
	"github.com/oncesim/oncesim/scenarios/internal/seeded"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim"
)

const (
	missingTag = `apptest needs the build tag "synctests", without which franz-go stops virtual time: ` +
		`use "go test -tags synctests", or "oncesim test" for exact replay`
	looseReplay = `under plain "go test" a seed fixes the faults but not the order of goroutines, ` +
		`so digests vary and a failure may not repeat; "oncesim test" replays exactly`
)

// Run tests the application with each seed in turn, as a subtest that logs its
// digest. At the first that fails, it shrinks the script, saves it with a report,
// and stops. The test must not be parallel.
//
// With ONCESIM_FOR, ONCESIM_SHARD or ONCESIM_JOBS in the environment it is a [Campaign].
func Run(t *testing.T, app App) {
	t.Helper()
	if wantsCampaign(app) {
		Campaign(t, app, campaign.Options{})
		return
	}
	s := newSuite(t, app)
	s.run(func(t *testing.T, r *scenarios.Result) bool {
		t.Helper()
		switch {
		case r.AsExpected():
		case r.Script.Expect.Verdict != "":
			t.Errorf("%s\n%s", r.Unmet()[0], r.Explain())
		default:
			t.Error(s.investigate(t, r))
		}
		return false
	})
}

// Catch is [Run] for an application with a known mistake: it demands that some
// seed finds a violation, and stops there. If kinds are given, such as "duplicate"
// or "lost", the violation must be of one of them.
func Catch(t *testing.T, app App, kinds ...string) {
	t.Helper()
	caught := false
	newSuite(t, app).run(func(t *testing.T, r *scenarios.Result) bool {
		t.Helper()
		if caught = r.Verdict == checker.Violated; !caught {
			return false
		}
		t.Log(r.Explain())
		if kind := string(r.Violations[0].Kind); len(kinds) > 0 && !slices.Contains(kinds, kind) {
			t.Errorf("found %s, expected %s", kind, strings.Join(kinds, " or "))
		}
		return true
	})
	if !caught && !t.Failed() && !isChild() {
		t.Error("no run found a violation")
	}
}

// suite is one call of Run or Catch.
type suite struct {
	t        *testing.T
	number   int
	app      App
	guest    *guest.Application
	runner   scenarios.Suite
	settings []faults.Setting
	// hung is set once goroutines of a run have been left behind, still running.
	hung bool
}

func newSuite(t *testing.T, app App) *suite {
	t.Helper()
	application, err := app.application()
	if err != nil {
		t.Fatal(err)
	}
	s := &suite{t: t, number: nextSuite(t), app: app, guest: application}
	s.runner.Promises = application.Promises()
	s.runner.Scenarios = []workload.Scenario{application.Scenario()}
	if s.settings, err = scenarios.ParseSettings(app.Settings...); err != nil {
		t.Fatal(err)
	}
	if !hasSynctestsTag {
		t.Fatal(missingTag)
	}
	if !seeded.Runtime {
		t.Log(looseReplay)
	}
	return s
}

// judge looks at a run in its subtest, and says whether it should be the last.
type judge func(*testing.T, *scenarios.Result) (stop bool)

// run stops at a subtest that fails, or for which judge says so.
func (s *suite) run(judge judge) {
	s.t.Helper()
	if s.passedOver() {
		return
	}
	script, err := s.writtenScript()
	if err != nil {
		s.t.Fatal(err)
	}
	if script != nil {
		s.t.Run("script", func(t *testing.T) {
			t.Helper()
			r, _ := s.try(t, script, true, judge)
			demandFired(t, r)
		})
		return
	}
	seeds, err := gotest.Seeds("Seeds", cmp.Or(s.app.Seeds, "1..50"))
	if err != nil {
		s.t.Fatal(err)
	}
	for seed, stop := seeds.First, false; ; seed++ {
		passed := s.t.Run(fmt.Sprintf("seed=%d", seed), func(t *testing.T) {
			t.Helper()
			script, err := s.runner.Generate(guest.Name, seed, s.settings...)
			if err != nil {
				t.Fatal(err)
			}
			var r *scenarios.Result
			r, stop = s.try(t, script, seed == seeds.Last, judge)
			demandFired(t, r)
		})
		if stop || !passed || seed == seeds.Last {
			return
		}
	}
}

func (s *suite) try(t *testing.T, script *faults.Script, last bool, judge judge) (r *scenarios.Result, stop bool) {
	t.Helper()
	r = s.first(t, script)
	if isChild() {
		fmt.Printf("%s%s\n", childMarker, r)
		t.SkipNow()
	}
	// The last run is the one that most state can have leaked into.
	s.selfCheck(t, r, last || r.Verdict != checker.OK)
	return r, judge(t, r)
}

// demandFired is for the faults that a person asked for.
func demandFired(t *testing.T, r *scenarios.Result) {
	t.Helper()
	for _, o := range r.Outcomes {
		if !o.Fired && !o.Fault.Optional {
			t.Error(r.Script.Errorf(o.Fault.Line, "never fired: %q: %s", o.Fault, o.Reason))
		}
	}
}

func (s *suite) first(t *testing.T, script *faults.Script) *scenarios.Result {
	t.Helper()
	var options scenarios.Options
	if os.Getenv("ONCESIM_TRACE") != "" {
		options.Trace = t.Output()
	}
	simulate := s.simulate
	if showsLog() {
		simulate = s.simulateAloud
	}
	r, err := simulate(t, options, script)
	if err != nil {
		t.Fatal(err)
	}
	t.Log(r)
	if r.Stale != "" && seeded.Runtime {
		t.Log(r.Stale)
	}
	return r
}

// simulate has one run, and keeps what the application prints in its result.
func (s *suite) simulate(t *testing.T, options scenarios.Options, script *faults.Script) (*scenarios.Result, error) {
	var r *scenarios.Result
	var runErr error
	printed, err := capture(func() { r, runErr = s.simulateAloud(t, options, script) })
	if err := cmp.Or(runErr, err); err != nil {
		return nil, err
	}
	r.Log = printed
	return r, nil
}

func (s *suite) simulateAloud(
	t *testing.T, options scenarios.Options, script *faults.Script,
) (*scenarios.Result, error) {
	if s.hung {
		return nil, errHung
	}
	scenarios.Build() // reads a file the first time, which has no place in the bubble
	var events atomic.Uint64
	watch := options.Watch
	options.Watch = func(world *sim.World) {
		events.Store(world.Events())
		if watch != nil {
			watch(world)
		}
	}
	var r *scenarios.Result
	err := inBubble(t, script.Seed, events.Load, func() (err error) {
		if s.app.Reset != nil {
			s.app.Reset()
		}
		r, err = s.runner.Run(script, options)
		return err
	})
	if err != nil {
		s.hung = errors.Is(err, errHung)
		return nil, err
	}
	if len(r.Violations) > 0 {
		s.guest.Hint(&r.Violations[0], r.History)
	}
	return r, nil
}

func (s *suite) writtenScript() (script *faults.Script, err error) {
	switch path := os.Getenv("ONCESIM_SCRIPT"); {
	case path != "":
		script, err = s.runner.ParseFile(path)
	case s.app.Script != "":
		script, err = s.runner.Parse("Script", strings.NewReader(s.app.Script))
	default:
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if script.Scenario != guest.Name {
		return nil, script.Errorf(script.ScenarioLine, "expected scenario %s, found %q", guest.Name, script.Scenario)
	}
	for _, setting := range s.settings {
		if _, given := script.Get(setting.Name); !given {
			script.Set(setting.Name, setting.Value)
		}
	}
	return script, nil
}

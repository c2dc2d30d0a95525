// Package bubbled is the front end for Go tests in which other people's goroutines take part.
// It has each run in a testing/synctest bubble, checks that it replays, shrinks and saves a failure,
// and holds campaigns. Packages apptest and brokertest stand on it. It may import anything of ours but those.
package bubbled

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
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/campaign"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/internal/gotest"
	"github.com/oncesim/oncesim/scenarios/internal/seeded"
	"github.com/oncesim/oncesim/sim"
)

const (
	missingTag = `the test needs the build tag "synctests", without which franz-go stops virtual time: ` +
		`use "go test -tags synctests", or "oncesim test" for exact replay`
	looseReplay = `under plain "go test" a seed fixes the faults but not the order of goroutines, ` +
		`so digests vary and a failure may not repeat; "oncesim test" replays exactly`
)

// Subject is what a test runs.
type Subject struct {
	Suite scenarios.Suite
	// Scenarios are those that must run. Without any, all of the suite's do, and
	// those that its cluster cannot serve are skipped.
	Scenarios []string
	// Seeds is a range, by default 1..50, and each of Settings is KEY=VALUE.
	Seeds    string
	Settings []string
	// Script is the text of a script, and File the path of one. Either takes the place of the seeds.
	Script, File string

	// Reset, if set, is called before each run, and Hint after one that broke a promise.
	Reset func()
	Hint  func(*checker.Violation, *model.History)
	// KeepsSize is true if the subject may fail for want of the input that shrinking leaves out.
	KeepsSize bool
	// Steps are the moments of a client's work at which shrinking tries one crash in place of many faults.
	Steps []faults.Trigger
}

// Test is a subject in one Go test, which must not be parallel.
type Test struct {
	Subject
	t        *testing.T
	number   int
	settings []faults.Setting
	// hung is set once goroutines of a run have been left behind, still running.
	hung bool
}

// New fails the test if the subject or the build is amiss.
func New(t *testing.T, subject Subject) *Test {
	t.Helper()
	settings, err := scenarios.ParseSettings(subject.Settings...)
	if err != nil {
		t.Fatal(err)
	}
	if !HasSynctestsTag {
		t.Fatal(missingTag)
	}
	if !seeded.Runtime {
		t.Log(looseReplay)
	}
	return &Test{Subject: subject, t: t, number: nextSuite(t), settings: settings}
}

// Run tries each seed in turn, as a subtest. At a scenario's first that fails, it shrinks
// the script, saves it with a report, and stops. The environment can make it a campaign.
func (s *Test) Run() {
	s.t.Helper()
	if s.wantsCampaign() {
		s.Campaign(campaign.Options{})
		return
	}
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

// Catch demands that some seed finds a violation, of one of the kinds if any are given, and stops there.
func (s *Test) Catch(kinds ...string) {
	s.t.Helper()
	caught := false
	s.run(func(t *testing.T, r *scenarios.Result) bool {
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
	if !caught && !s.t.Failed() && !isChild() {
		s.t.Error("no run found a violation")
	}
}

// judge looks at a run in its subtest, and says whether it should be the last.
type judge func(*testing.T, *scenarios.Result) (stop bool)

// run tries the script, or else the seeds.
func (s *Test) run(judge judge) {
	s.t.Helper()
	if s.passedOver() {
		return
	}
	script, err := s.WrittenScript()
	if err != nil {
		s.t.Fatal(err)
	}
	if script != nil {
		s.t.Run("script", func(t *testing.T) {
			t.Helper()
			if _, err := s.try(t, script, true, judge); err != nil {
				t.Fatal(err)
			}
		})
		return
	}
	seeds, err := gotest.Seeds("Seeds", cmp.Or(s.Seeds, "1..50"))
	if err != nil {
		s.t.Fatal(err)
	}
	if len(s.Scenarios) != 1 {
		s.runScenarios(seeds, judge)
		return
	}
	if _, refusal := s.runSeeds(s.t, s.Scenarios[0], seeds, judge); refusal != nil {
		s.t.Fatal(refusal)
	}
}

// runScenarios has a subtest for each scenario.
func (s *Test) runScenarios(seeds scenarios.Seeds, judge judge) {
	s.t.Helper()
	names := s.Scenarios
	if len(names) == 0 {
		for _, scenario := range s.Suite.List().Scenarios {
			names = append(names, scenario.Name)
		}
	}
	var refusals []error
	ran, stop := false, false
	for _, name := range names {
		s.t.Run(name, func(t *testing.T) {
			t.Helper()
			var refusal error
			stop, refusal = s.runSeeds(t, name, seeds, judge)
			switch {
			case refusal == nil:
				ran = true
			case len(s.Scenarios) > 0:
				t.Fatal(refusal)
			default:
				refusals = append(refusals, refusal)
				t.Skip(refusal)
			}
		})
		if stop {
			return
		}
	}
	if !ran && len(refusals) > 0 {
		s.t.Fatalf("no scenario could run:\n%v", errors.Join(refusals...))
	}
}

// runSeeds stops at a subtest that fails, at one for which judge says so, or with the
// reason why the cluster cannot serve the scenario.
func (s *Test) runSeeds(t *testing.T, scenario string, seeds scenarios.Seeds, judge judge) (stop bool, refusal error) {
	t.Helper()
	// Not a range over seeds.All, whose frames are no helpers, so that messages name the test's own line.
	for seed := seeds.First; ; seed++ {
		script, err := s.Suite.Generate(scenario, seed, s.settings...)
		if err != nil {
			return false, fmt.Errorf("%s: %w", scenario, err)
		}
		passed := t.Run(fmt.Sprintf("seed=%d", seed), func(t *testing.T) {
			t.Helper()
			var err error
			stop, err = s.try(t, script, seed == seeds.Last, judge)
			if errors.Is(err, client.ErrUnsupported) {
				refusal = fmt.Errorf("%s, seed %d: %w", scenario, seed, err)
				t.SkipNow()
			}
			if err != nil {
				t.Fatal(err)
			}
		})
		if stop || !passed || refusal != nil || seed == seeds.Last {
			return stop, refusal
		}
	}
}

func (s *Test) try(t *testing.T, script *faults.Script, last bool, judge judge) (stop bool, err error) {
	t.Helper()
	r, err := s.first(t, script)
	if err != nil {
		return false, err
	}
	if isChild() {
		fmt.Printf("%s%s\n", childMarker, r)
		t.SkipNow()
	}
	// The last run is the one that most state can have leaked into.
	s.selfCheck(t, r, last || r.Verdict != checker.OK)
	stop = judge(t, r)
	demandFired(t, r)
	return stop, nil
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

func (s *Test) first(t *testing.T, script *faults.Script) (*scenarios.Result, error) {
	t.Helper()
	var options scenarios.Options
	if os.Getenv("ONCESIM_TRACE") != "" {
		options.Trace = t.Output()
	}
	simulate := s.Simulate
	if showsLog() {
		simulate = s.simulateAloud
	}
	r, err := simulate(t, options, script)
	if err != nil {
		return nil, err
	}
	t.Log(r)
	if r.Stale != "" && seeded.Runtime {
		t.Log(r.Stale)
	}
	return r, nil
}

// Simulate has one run, and keeps what the process prints in its result.
func (s *Test) Simulate(t *testing.T, options scenarios.Options, script *faults.Script) (*scenarios.Result, error) {
	var r *scenarios.Result
	var runErr error
	printed, err := capture(func() { r, runErr = s.simulateAloud(t, options, script) })
	if err := cmp.Or(runErr, err); err != nil {
		return nil, err
	}
	r.Log = printed
	return r, nil
}

func (s *Test) simulateAloud(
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
		if s.Reset != nil {
			s.Reset()
		}
		r, err = s.Suite.Run(script, options)
		return err
	})
	if err != nil {
		s.hung = errors.Is(err, errHung)
		return nil, err
	}
	if s.Hint != nil && len(r.Violations) > 0 {
		s.Hint(&r.Violations[0], r.History)
	}
	return r, nil
}

func (s *Test) hasScript() bool { return cmp.Or(os.Getenv("ONCESIM_SCRIPT"), s.File, s.Script) != "" }

// WrittenScript is the script that takes the place of the seeds, or nil.
func (s *Test) WrittenScript() (script *faults.Script, err error) {
	switch path := cmp.Or(os.Getenv("ONCESIM_SCRIPT"), s.File); {
	case path != "":
		script, err = s.Suite.ParseFile(path)
	case s.Script != "":
		script, err = s.Suite.Parse("Script", strings.NewReader(s.Script))
	default:
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if len(s.Scenarios) > 0 && !slices.Contains(s.Scenarios, script.Scenario) {
		return nil, script.Errorf(script.ScenarioLine,
			"expected scenario %s, found %q", strings.Join(s.Scenarios, " or "), script.Scenario)
	}
	for _, setting := range s.settings {
		if _, given := script.Get(setting.Name); !given {
			script.Set(setting.Name, setting.Value)
		}
	}
	return script, nil
}

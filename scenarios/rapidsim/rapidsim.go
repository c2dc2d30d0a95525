// Package rapidsim generates fault scripts for pgregory.net/rapid, and so for
// rapid.Check and, through rapid.MakeFuzz, for go test -fuzz.
//
//	func TestPipeline(t *testing.T) {
//		scripts := rapidsim.Scripts("pipeline")
//		rapid.Check(t, func(t *rapid.T) { rapidsim.Hold(t, scripts.Draw(t, "script")) })
//	}
//
// It is a package of its own because importing rapid registers flags. It may
// import scenarios, faults and checker.
package rapidsim

import (
	"slices"
	"strconv"
	"time"

	"pgregory.net/rapid"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
)

const (
	mostTransactions = 40
	mostFaults       = 12
	// perSecond is the pace of the work, in transactions.
	perSecond = 3
)

// Suite draws and runs the scripts of your own suite: rapidsim.Suite(mine).Scripts("bank").
type Suite scenarios.Suite

// Scripts is [Suite.Scripts] in the built-in suite.
func Scripts(scenario string, settings ...faults.Setting) *rapid.Generator[*faults.Script] {
	return Suite{}.Scripts(scenario, settings...)
}

// Hold is [Suite.Hold] in the built-in suite.
func Hold(t *rapid.T, script *faults.Script) *scenarios.Result {
	t.Helper()
	return Suite{}.Hold(t, script)
}

// Scripts generates scripts for a scenario, or for any if that is empty. They
// have up to 40 transactions and 12 faults, and shrink towards one and none.
// Settings that are not given are drawn, and never unsafe. A name or a setting
// that is wrong fails the test.
func (s Suite) Scripts(scenario string, settings ...faults.Setting) *rapid.Generator[*faults.Script] {
	names := []string{scenario}
	if scenario == "" {
		names = nil
		for _, info := range scenarios.Suite(s).List().Scenarios {
			names = append(names, info.Name)
		}
	}
	return rapid.Custom(func(t *rapid.T) *faults.Script {
		name := rapid.SampledFrom(names).Draw(t, "scenario")
		transactions := rapid.IntRange(1, mostTransactions).Draw(t, "transactions")
		script := s.generate(t, name, slices.Concat([]faults.Setting{
			{Name: "transactions", Value: strconv.Itoa(transactions)},
			{Name: "work-seconds", Value: strconv.Itoa(1 + transactions/perSecond)},
		}, settings))
		// The script's own settings, but all kinds of fault unless the caller chose some.
		forFaults := slices.Concat(script.Settings, []faults.Setting{
			{Name: "fault-kinds", Value: "all"}, {Name: "fault-count", Value: "12"},
		}, settings)
		script.Faults = nil
		if len(s.generate(t, name, forFaults).Faults) > 0 {
			script.Faults = rapid.SliceOfN(s.fault(name, forFaults), 0, mostFaults).Draw(t, "faults")
		}
		return script
	})
}

func (s Suite) generate(t *rapid.T, scenario string, settings []faults.Setting) *faults.Script {
	script, err := scenarios.Suite(s).Generate(scenario, rapid.Uint64().Draw(t, "seed"), settings...)
	if err != nil {
		t.Fatal(err)
	}
	return script
}

// fault takes its kind, moment and target from the seeded generator, because
// rapid's own draws lean too hard to small values to spread faults over a run.
// rapid then draws how much to take off it, which is what it can shrink.
func (s Suite) fault(scenario string, settings []faults.Setting) *rapid.Generator[faults.Fault] {
	return rapid.Custom(func(t *rapid.T) faults.Fault {
		list := s.generate(t, scenario, settings).Faults
		if len(list) == 0 {
			t.Skip("the seed has no fault of the kinds allowed")
		}
		f := rapid.SampledFrom(list).Draw(t, "fault")
		if f.Trigger.Count > 1 && rapid.IntRange(0, 3).Draw(t, "stays late") == 0 {
			f.Trigger.Count = rapid.Uint64Range(1, f.Trigger.Count).Draw(t, "occurrence")
		}
		if most := f.For.Milliseconds(); most > 1 && rapid.IntRange(0, 3).Draw(t, "stays long") == 0 {
			f.For = time.Duration(rapid.Int64Range(1, most).Draw(t, "milliseconds")) * time.Millisecond
		}
		return f
	})
}

// Hold runs a script, and fails the test with the violation and the script's
// text unless every promise holds. An undecided run is skipped.
func (s Suite) Hold(t *rapid.T, script *faults.Script) *scenarios.Result {
	t.Helper()
	result, err := scenarios.Suite(s).Run(script, scenarios.Options{})
	switch {
	case err != nil:
		t.Fatal(err)
	case result.Verdict == checker.Violated:
		t.Fatalf("%s\nsave this as a file for %[2]s run or %[2]s shrink:\n%s",
			result.Explain(), scenarios.Suite(s).CommandName(), result.Script)
	case result.Verdict == checker.Undecided:
		t.Skip(result.Explain())
	}
	return result
}

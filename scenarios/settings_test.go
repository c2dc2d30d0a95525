package scenarios

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/workload"
)

func mustPrepare(t *testing.T, suite Suite, script *faults.Script) *prepared {
	t.Helper()
	p, err := suite.prepare(script)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestSeedsGiveValidAndSafeSettings(t *testing.T) {
	for _, scenario := range List().Scenarios {
		for seed := range uint64(100) {
			p := mustPrepare(t, Suite{}, &faults.Script{Scenario: scenario.Name, Seed: seed})
			v := p.values
			if v["fsync"] != "on" || v["txn-version"] == "1" && v.On("late-requests") ||
				v["isolation"] == "read_uncommitted" || v["guarantee"] == "at-least-once" {
				t.Fatalf("%s seed %d is unsafe: %v", scenario.Name, seed, v)
			}
			p.script.Seed++
			if pinned := mustPrepare(t, Suite{}, p.script).values; !maps.Equal(pinned, v) {
				t.Fatalf("%s seed %d: pinned %v, read back %v", scenario.Name, seed, v, pinned)
			}
		}
	}
}

func TestFixingOneSettingLeavesTheOthers(t *testing.T) {
	script := &faults.Script{Scenario: "pipeline", Seed: 7}
	want := mustPrepare(t, Suite{}, script).values
	want["tick-ms"] = "77"
	script.Set("tick-ms", "077")
	if got := mustPrepare(t, Suite{}, script).values; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAScriptsOwnFaultsGetARunWithRoomForThem(t *testing.T) {
	script, err := faults.Parse("late.sim", strings.NewReader("version 1\nat 15s: kill node 3 for 1s\n"))
	if err != nil {
		t.Fatal(err)
	}
	for script.Seed = range uint64(40) {
		if v := mustPrepare(t, Suite{}, script).values; v.Int("nodes") < 3 || v.Int(workload.Span) < 20 {
			t.Errorf("seed %d has %s nodes and %s seconds of work", script.Seed, v["nodes"], v[workload.Span])
		}
	}
}

func suiteWith(settings ...workload.Setting) Suite {
	scenario := workload.Build(workload.Scenario{Name: "mine", Settings: settings}, func(b *workload.Builder) {
		b.AddTopicOf(b.Values.Int("width"), model.Topic{Name: "t"})
	})
	return Suite{Scenarios: []workload.Scenario{scenario}}
}

func TestALaterSettingKeepsAPinnedScriptAsItWas(t *testing.T) {
	suite := suiteWith(workload.Setting{Name: "width", Min: 1, Max: 9, Draw: workload.Among(9), Before: "1"})
	for pinned, want := range map[int]string{0: "9", 4: "1"} {
		if got := mustPrepare(t, suite, &faults.Script{Scenario: "mine", Pinned: pinned}).values["width"]; got != want {
			t.Errorf("pinned %d: width is %s, want %s", pinned, got, want)
		}
	}
	if _, err := suite.Prepare(&faults.Script{Scenario: "mine", Pinned: settingsRevision + 1}); err == nil {
		t.Error("accepted a script from a later revision")
	}
}

func planning(defaults workload.Values, processes ...*workload.Process) Suite {
	scenario := workload.Build(workload.Scenario{Name: "mine", Defaults: defaults}, func(b *workload.Builder) {
		for _, p := range processes {
			b.Add(new(*p))
		}
	})
	return Suite{Scenarios: []workload.Scenario{scenario}}
}

var idler = &workload.Process{Name: "clerk", Main: func(s *workload.Session) {
	for {
		s.Idle(time.Second)
	}
}}

func TestAMalformedScenarioIsRefused(t *testing.T) {
	width := workload.Setting{Name: "width", Min: 1, Max: 9, Default: "1"}
	for want, suite := range map[string]Suite{
		`there is no setting "width"`:                   suiteWith(),
		`width is "10", expected a whole number from 1`: suiteWith(workload.Setting{Name: "width", Min: 1, Max: 9, Draw: workload.Among(10)}),
		`two settings are named nodes`:                  suiteWith(width, workload.Setting{Name: "nodes"}),
		`found "Two Words"`:                             suiteWith(width, workload.Setting{Name: "Two Words"}),
		`to have a Name and a Main`:                     planning(nil, &workload.Process{Name: "clerk"}),
		`two processes are named "clerk"`:               planning(nil, idler, idler),
		`its Defaults have "node"`:                      {Scenarios: []workload.Scenario{{Name: "mine", Defaults: workload.Values{"node": "3"}}}},
		`expected New`:                                  {Scenarios: []workload.Scenario{{Name: "mine"}}},
	} {
		if _, err := suite.Generate("mine", 1); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestEveryNewSettingSaysWhatReleasedScriptsGet(t *testing.T) {
	text, err := os.ReadFile("testdata/released-settings.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		words := strings.Fields(line)
		scenario, released := words[0], words[1:]
		p := mustPrepare(t, Suite{}, &faults.Script{Scenario: scenario})
		for _, s := range p.settings {
			if _, err := s.Canonical(s.Before); err != nil && !slices.Contains(released, s.Name) {
				t.Errorf("%s has the new setting %s, which needs a Before: %v", scenario, s.Name, err)
			}
		}
		for _, name := range released {
			if !p.values.Has(name) {
				t.Errorf("%s has lost the setting %s, which saved scripts pin", scenario, name)
			}
		}
	}
}

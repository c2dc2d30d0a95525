package settings

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/internal/workload"
)

func mustResolve(t *testing.T, script *faults.Script, scenario workload.Scenario) Values {
	t.Helper()
	values, err := Resolve(script, scenario)
	if err != nil {
		t.Fatal(err)
	}
	return values
}

func TestSeedsGiveValidAndSafeSettings(t *testing.T) {
	for _, scenario := range workload.Catalog() {
		for seed := range uint64(100) {
			script := &faults.Script{Scenario: scenario.Name, Seed: seed}
			v := mustResolve(t, script, scenario)
			if v["fsync"] != "on" || v["txn-version"] == "1" && v.On("late-requests") ||
				v["isolation"] == "read_uncommitted" || v["guarantee"] == "at-least-once" {
				t.Fatalf("%s seed %d is unsafe: %v", scenario.Name, seed, v)
			}
			Pin(script, scenario, v)
			script.Seed++
			if pinned := mustResolve(t, script, scenario); !maps.Equal(pinned, v) {
				t.Fatalf("%s seed %d: pinned %v, read back %v", scenario.Name, seed, v, pinned)
			}
		}
	}
}

func TestFixingOneSettingLeavesTheOthers(t *testing.T) {
	scenario := workload.Catalog()[0]
	want := mustResolve(t, &faults.Script{Seed: 7}, scenario)
	want["tick-ms"] = "77"
	got := mustResolve(t, &faults.Script{Seed: 7, Settings: []faults.Setting{{Name: "tick-ms", Value: "077"}}}, scenario)
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestALaterSettingKeepsAPinnedScriptAsItWas(t *testing.T) {
	list := []Setting{choice("old", []string{"drawn"}, among("drawn"), ""), choice("new", []string{"off", "drawn"}, among("drawn"), "")}
	for pinned, want := range []string{"drawn", "off", "drawn"} {
		v, err := resolve(&faults.Script{Pinned: pinned}, list, 2, []addition{{"new", 2, "off"}})
		if err != nil || v["new"] != want || v["old"] != "drawn" {
			t.Errorf("pinned %d: got %v, %v; want new=%s", pinned, v, err, want)
		}
	}
	if _, err := resolve(&faults.Script{Pinned: 3}, list, 2, nil); err == nil {
		t.Error("accepted a script from a later revision")
	}
}

// A scenario that revision 1 lacked has no older scripts to keep.
func TestEveryNewSettingSaysWhatOldScriptsGet(t *testing.T) {
	text, err := os.ReadFile("testdata/revision-1.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		original := strings.Fields(line)
		scenario, ok := workload.Find(original[0])
		if !ok {
			t.Fatalf("scenario %s is gone, but saved scripts name it", original[0])
		}
		current := Of(scenario)
		for _, s := range current {
			i := slices.IndexFunc(additions, func(a addition) bool { return a.name == s.Name })
			if i < 0 && !slices.Contains(original[1:], s.Name) {
				t.Errorf("%s has the new setting %s: raise Revision, and enter it in additions", scenario.Name, s.Name)
			} else if i >= 0 && (additions[i].revision > Revision || !takes(s, additions[i].before)) {
				t.Errorf("the addition %v is not valid", additions[i])
			}
		}
		for _, name := range original[1:] {
			if !slices.ContainsFunc(current, func(s Setting) bool { return s.Name == name }) {
				t.Errorf("%s has lost the setting %s, which saved scripts pin", scenario.Name, name)
			}
		}
	}
}

func takes(s Setting, value string) bool {
	_, err := s.canonical(value)
	return err == nil
}

// Package settings owns the knobs of a simulated run: the cluster's, the
// world's and the generator's, joined with those of a workload. It says what a
// seed gives each one, and what a script that predates one gets. It may import
// faults, sim and the workloads.
package settings

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/internal/workload"
	"github.com/oncesim/oncesim/sim"
)

// Revision is the revision of the settings list, which written scripts pin.
// Raise it when you add a setting, and enter that setting in [additions].
const Revision = 4

// addition is a setting that joined the list after revision 1.
type addition struct {
	name     string
	revision int
	// before is the value that behaves as earlier revisions did.
	before string
}

var additions = []addition{{"hasty-aborts", 2, "off"}, {"skew", 2, "off"}, {"compaction-keys", 3, "262144"}, {"garble-percent", 3, "0"}, {"exam", 4, "off"}}

// Setting is one knob.
type Setting struct {
	workload.Setting

	// draw sees the settings that come before this one.
	draw func(*rand.Rand, Values) string
	// check replaces the embedded setting's, and allowed then describes it.
	check   func(string) error
	allowed string
}

// Allowed describes the values that the setting takes.
func (s Setting) Allowed() string {
	switch {
	case s.allowed != "":
		return s.allowed
	case len(s.Choices) > 0:
		return strings.Join(s.Choices, "|")
	}
	return fmt.Sprintf("%d..%d", s.Min, s.Max)
}

var aroundComma = regexp.MustCompile(`\s*,\s*`)

// canonical checks a value and spells it in the one way that is pinned.
func (s Setting) canonical(value string) (string, error) {
	value = strings.ToLower(strings.TrimSpace(value))
	if s.check != nil {
		value = aroundComma.ReplaceAllString(value, ",")
		return value, s.check(value)
	}
	if i := slices.IndexFunc(s.Choices, func(choice string) bool { return strings.EqualFold(choice, value) }); i >= 0 {
		value = s.Choices[i]
	}
	if n, err := strconv.Atoi(value); err == nil {
		value = strconv.Itoa(n)
	}
	return value, s.Check(value)
}

// Of lists a scenario's settings: its own, then those that all share.
func Of(scenario workload.Scenario) []Setting {
	var list []Setting
	for _, own := range scenario.Settings {
		list = append(list, Setting{Setting: own, draw: func(r *rand.Rand, _ Values) string { return own.Draw(r) }})
	}
	return slices.Concat(list, cluster(), world(), generator())
}

// Values maps each setting's name to its checked value.
type Values map[string]string

// Int returns a numeric setting.
func (v Values) Int(name string) int {
	n, err := strconv.Atoi(v[name])
	if err != nil {
		panic("settings: no numeric setting " + name)
	}
	return n
}

// Millis returns a setting that is given in milliseconds.
func (v Values) Millis(name string) time.Duration {
	return time.Duration(v.Int(name)) * time.Millisecond
}

// Micros returns a setting that is given in microseconds.
func (v Values) Micros(name string) time.Duration {
	return time.Duration(v.Int(name)) * time.Microsecond
}

// On returns a switch.
func (v Values) On(name string) bool { return v[name] == "on" }

// Resolve gives every setting its value: the script's, or for one that the
// script's pin predates the old behaviour, or else the seed's.
func Resolve(script *faults.Script, scenario workload.Scenario) (Values, error) {
	return resolve(script, Of(scenario), Revision, additions)
}

func resolve(script *faults.Script, list []Setting, revision int, added []addition) (Values, error) {
	if script.Pinned > revision {
		return nil, script.Errorf(script.PinnedLine, "the script pins revision %d of the settings; expected at most %d, the newest this build knows",
			script.Pinned, revision)
	}
	values := make(Values, len(list))
	for _, a := range added {
		if script.Pinned > 0 && a.revision > script.Pinned {
			values[a.name] = a.before
		}
	}
	for _, given := range script.Settings {
		i := slices.IndexFunc(list, func(s Setting) bool { return s.Name == given.Name })
		if i < 0 {
			return nil, script.Errorf(given.Line, "scenario %s has no setting %q; expected one of %s", script.Scenario, given.Name, names(list))
		}
		value, err := list[i].canonical(given.Value)
		if err != nil {
			return nil, script.Errorf(given.Line, "%w", err)
		}
		values[given.Name] = value
	}
	streams := sim.New(script.Seed, sim.Config{})
	defer streams.Close()
	for _, s := range list {
		if _, ok := values[s.Name]; !ok {
			values[s.Name] = s.draw(streams.Rand(script.Scenario+" setting "+s.Name), values)
		}
	}
	return values, nil
}

// Pin writes every setting into the script.
func Pin(script *faults.Script, scenario workload.Scenario, values Values) {
	script.Pinned, script.Settings = Revision, nil
	for _, s := range Of(scenario) {
		script.Settings = append(script.Settings, faults.Setting{Name: s.Name, Value: values[s.Name]})
	}
}

func names(list []Setting) string {
	all := make([]string, len(list))
	for i, s := range list {
		all[i] = s.Name
	}
	slices.Sort(all)
	return strings.Join(all, ", ")
}

// Parse reads settings that are each written KEY=VALUE.
func Parse(texts []string) ([]faults.Setting, error) {
	var list []faults.Setting
	for _, text := range texts {
		name, value, ok := strings.Cut(text, "=")
		if !ok {
			return nil, fmt.Errorf("expected a setting as KEY=VALUE, found %q", text)
		}
		list = append(list, faults.Setting{Name: strings.ToLower(strings.TrimSpace(name)), Value: value})
	}
	return list, nil
}

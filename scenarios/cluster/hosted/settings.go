package hosted

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/cluster"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/scenarios/workload/builtin"
)

// settings are the cluster's: those of our own that are about the world, and the broker's.
func (b Broker) settings() []workload.Setting {
	ofTheWorld := []string{
		"late-requests", "net-latency-us", "net-spikes-per-mille", "net-splits-per-mille",
		"restart-delay-ms", "heal-seconds", "event-budget",
	}
	borrowed := slices.DeleteFunc(cluster.NewSimulated().Abilities().Settings,
		func(s workload.Setting) bool { return !slices.Contains(ofTheWorld, s.Name) })
	count := strconv.Itoa(b.Nodes)
	nodes := workload.Setting{Name: "nodes", Help: "broker nodes", Choices: []string{count}, Default: count}
	return slices.Concat([]workload.Setting{nodes}, borrowed, b.Settings)
}

// supportedValues adds to Only what holds of any broker but ours.
func (b Broker) supportedValues() map[string][]string {
	only := map[string][]string{"first-sequence": {"0"}}
	if !b.ACLs {
		only["secured"] = []string{"off"}
	}
	maps.Copy(only, b.Only)
	return only
}

// checkOnly knows the built-in settings too, so that one Broker suits every suite.
func (b Broker) checkOnly(scenarios []workload.Scenario) error {
	known := b.settings()
	for _, scenario := range slices.Concat(scenarios, builtin.Scenarios()) {
		known = append(known, scenario.Settings...)
	}
	for _, name := range slices.Sorted(maps.Keys(b.Only)) {
		i := slices.IndexFunc(known, func(s workload.Setting) bool { return s.Name == name })
		if i < 0 {
			return fmt.Errorf("the Broker's Only has %q, but no scenario has such a setting", name)
		}
		if len(b.Only[name]) == 0 {
			return fmt.Errorf("the Broker's Only has no value for %s, expected some of %s", name, known[i].Allowed())
		}
		for _, value := range b.Only[name] {
			if spelled, _ := known[i].Canonical(value); spelled != value || value == "" {
				return fmt.Errorf("the Broker's Only has %q for %s, expected %s", value, name, known[i].Allowed())
			}
		}
	}
	return nil
}

// narrowed returns settings that take only supported values, unless a script insists.
func (b Broker) narrowed(settings []workload.Setting) []workload.Setting {
	settings = slices.Clone(settings)
	for i := range settings {
		s := &settings[i]
		supported, limited := b.Only[s.Name]
		if !limited {
			continue
		}
		s.Draw, s.Scripted = within(supported, s.Draw), within(supported, s.Scripted)
		s.Shrinks = false
		if !slices.Contains(supported, s.Default) {
			s.Default = supported[0]
		}
		if !slices.Contains(supported, s.Simplest) {
			s.Simplest = ""
		}
	}
	return settings
}

// within keeps a draw's own odds among the supported values.
func within(supported []string, draw workload.Draw) workload.Draw {
	if draw == nil {
		return nil
	}
	return func(r *rand.Rand, v workload.Values) string {
		const tries = 8
		for range tries {
			if value := draw(r, v); slices.Contains(supported, value) {
				return value
			}
		}
		return workload.Pick(r, supported)
	}
}

// checkServes says why the broker cannot serve a run.
func (b Broker) checkServes(v workload.Values, needs workload.Needs) error {
	if needs.GroupBytes != 0 {
		return fmt.Errorf("%w: the scenario is about choices and limits of oncesim's own broker", client.ErrUnsupported)
	}
	if !b.ACLs && (needs.EnforceACLs || len(needs.Users) > 0) {
		return fmt.Errorf("%w: the run needs users and ACLs, and Broker.ACLs is not set", client.ErrUnsupported)
	}
	for _, name := range slices.Sorted(maps.Keys(b.Only)) {
		if v.Has(name) && !slices.Contains(b.Only[name], v[name]) {
			return fmt.Errorf("%w: %s is %s, and the broker supports only %s",
				client.ErrUnsupported, name, v[name], strings.Join(b.Only[name], ", "))
		}
	}
	return nil
}

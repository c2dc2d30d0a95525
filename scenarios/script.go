package scenarios

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/internal/settings"
	"github.com/oncesim/oncesim/scenarios/internal/workload"
	"github.com/oncesim/oncesim/sim/host"
)

// Generate expands a seed into a script that pins every setting. The seed
// chooses the faults, and the settings that are not given.
func Generate(scenario string, seed uint64, given ...faults.Setting) (*faults.Script, error) {
	script := &faults.Script{Scenario: scenario, Seed: seed}
	for _, s := range given {
		script.Set(s.Name, s.Value)
	}
	p, err := prepare(script)
	if err != nil {
		return nil, err
	}
	// Scenarios get different faults from one seed, so that a sweep of all tries more.
	p.script.Faults = faults.Generate(seed^xxhash.Sum64String(scenario), profile(p.values))
	return p.script, nil
}

// plan is a script that has been checked and pinned.
type plan struct {
	script   *faults.Script
	scenario workload.Scenario
	values   settings.Values
	// newWork and references differ from the usual for a user's application.
	newWork    func(*simulation) work
	references map[string]model.Reference
}

func prepare(script *faults.Script) (plan, error) {
	scenario, ok := workload.Find(script.Scenario)
	if script.Scenario == "application" {
		return plan{}, script.Errorf(script.ScenarioLine, "the script is of a Go test's own application; set ONCESIM_SCRIPT to its path and use \"oncesim test\"")
	}
	if !ok {
		var names []string
		for _, s := range workload.Catalog() {
			names = append(names, s.Name)
		}
		return plan{}, script.Errorf(script.ScenarioLine, "unknown scenario %q; expected one of %s", script.Scenario, strings.Join(names, ", "))
	}
	return prepareAs(script, scenario)
}

func prepareAs(script *faults.Script, scenario workload.Scenario) (plan, error) {
	values, err := settings.Resolve(script, scenario)
	if err != nil {
		return plan{}, err
	}
	for _, kind := range script.Expect.Kinds {
		if !slices.Contains(violationKinds, checker.Kind(kind)) {
			return plan{}, script.Errorf(script.ExpectLine, "unknown kind of violation %q; expected one of %v", kind, violationKinds)
		}
	}
	probes := allProbes()
	for _, f := range script.Faults {
		if err := checkFault(f, probes, values.Int("nodes")); err != nil {
			return plan{}, script.Errorf(f.Line, "%w", err)
		}
	}
	p := plan{script: script.Clone(), scenario: scenario, values: values, newWork: (*simulation).newWorkload}
	settings.Pin(p.script, scenario, values)
	return p, nil
}

func checkFault(f faults.Fault, probes []host.ProbeInfo, nodes int) error {
	if err := f.Validate(); err != nil {
		return err
	}
	for _, t := range []faults.Target{f.Target, f.To} {
		if t.Role == faults.Node && (t.Index < 1 || t.Index > nodes) {
			return fmt.Errorf("there is no node %d; expected 1 to %d, or a higher \"set nodes\"", t.Index, nodes)
		}
	}
	if f.Trigger.Kind != faults.OnProbe {
		return nil
	}
	i := slices.IndexFunc(probes, func(p host.ProbeInfo) bool { return p.Name == f.Trigger.Name })
	switch {
	case i < 0:
		return fmt.Errorf("unknown probe %q; expected %s", f.Trigger.Name, probesLike(f.Trigger.Name, probes))
	case f.Kind == faults.Stall && !probes[i].Stalls:
		return fmt.Errorf(`a task cannot wait at %s; expected a probe that "oncesim list probes" says can stall`, f.Trigger.Name)
	}
	return nil
}

func probesLike(name string, probes []host.ProbeInfo) string {
	area, _, _ := strings.Cut(name, ".")
	var names []string
	for _, p := range probes {
		if strings.HasPrefix(p.Name, area+".") {
			names = append(names, p.Name)
		}
	}
	if len(names) == 0 {
		return `"request API", "reply API", or a probe from "oncesim list probes"`
	}
	return "one of " + strings.Join(names, ", ")
}

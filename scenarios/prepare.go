package scenarios

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/cluster"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim/host"
)

// prepared is a script that has been checked and pinned, with the workload and
// the cluster of one run of it. Neither has started.
type prepared struct {
	suite    Suite
	language *faults.Language
	script   *faults.Script
	// unmarked is true if the script was too old to say which faults are optional.
	unmarked bool
	scenario workload.Scenario
	settings []workload.Setting
	values   workload.Values
	probes   []host.ProbeInfo

	config   workload.Config
	workload workload.Workload
	workPlan workload.Plan

	cluster     cluster.Cluster
	abilities   cluster.Abilities
	clusterPlan cluster.Plan
	// real is the cluster again, if it is a real one.
	real cluster.Real
}

// Prepare checks a script without running it, and returns a copy that pins
// every setting, so that its seed is free to change.
func (s Suite) Prepare(script *faults.Script) (*faults.Script, error) {
	p, err := s.prepare(script)
	if err != nil {
		return nil, err
	}
	return p.script, nil
}

func (s Suite) prepare(script *faults.Script) (p *prepared, err error) {
	p = &prepared{suite: s, script: script.Clone(), cluster: s.newCluster()}
	p.abilities = p.cluster.Abilities()
	p.real, _ = p.cluster.(cluster.Real)
	if p.language, err = s.Language(); err != nil {
		return nil, err
	}
	if p.scenario, err = s.find(script); err != nil {
		return nil, err
	}
	if p.scenario.NeedsNodes && !p.abilities.LendsNodes {
		return nil, script.Errorf(script.ScenarioLine,
			"the scenario %s runs only on oncesim's own simulated broker", p.scenario.Name)
	}
	p.settings = settingsOf(p.scenario, p.abilities, p.language)
	p.probes = slices.Concat(p.abilities.Probes, p.scenario.Probes)
	if err := p.checkScenario(); err != nil {
		return nil, fmt.Errorf("scenario %q: %w", p.scenario.Name, err)
	}
	if p.values, err = p.resolve(script); err != nil {
		return nil, err
	}
	if err := p.plan(); err != nil {
		return nil, err
	}
	if err := p.checkExpectation(); err != nil {
		return nil, script.Errorf(script.ExpectLine, "%w", err)
	}
	if err := p.checkFaults(); err != nil {
		return nil, err
	}
	if predatesOptional(script) {
		p.unmarked = true
		markOptional(p.script.Faults)
	}
	p.pin()
	return p, nil
}

func (s Suite) find(script *faults.Script) (workload.Scenario, error) {
	var names []string
	for _, scenario := range s.scenarios() {
		if scenario.Name == script.Scenario {
			return scenario, nil
		}
		names = append(names, scenario.Name)
	}
	if script.Scenario == "app" {
		return workload.Scenario{}, script.Errorf(script.ScenarioLine,
			`the script is of a program of your own; give it to "oncesim app", with that program`)
	}
	if script.Scenario == "application" {
		return workload.Scenario{}, script.Errorf(script.ScenarioLine,
			`the script is of a Go test's own application; set ONCESIM_SCRIPT to its path and use "oncesim test"`)
	}
	return workload.Scenario{}, script.Errorf(script.ScenarioLine,
		"unknown scenario %q; expected one of %s", script.Scenario, strings.Join(names, ", "))
}

var plainName = regexp.MustCompile(`^[a-z][a-z0-9.-]*$`)

// checkScenario refuses a scenario whose scripts could not be written and read back.
func (p *prepared) checkScenario() error {
	names, seen := []string{p.scenario.Name}, map[string]bool{}
	for _, s := range p.settings {
		if seen[s.Name] {
			return fmt.Errorf("two settings are named %s; the cluster's go in Defaults", s.Name)
		}
		seen[s.Name] = true
	}
	for _, s := range p.scenario.Settings {
		names = append(names, s.Name)
	}
	for _, probe := range p.scenario.Probes {
		names = append(names, probe.Name)
	}
	for _, name := range names {
		if !plainName.MatchString(name) {
			return fmt.Errorf("expected a name of lower-case letters, digits, dots and dashes, found %q", name)
		}
	}
	// Defaults may name settings of the simulated cluster, even where the scenario runs on another.
	for _, s := range cluster.NewSimulated().Abilities().Settings {
		seen[s.Name] = true
	}
	for _, name := range slices.Sorted(maps.Keys(p.scenario.Defaults)) {
		if !seen[name] {
			return fmt.Errorf("its Defaults have %q, but there is no such setting", name)
		}
	}
	if p.scenario.New == nil || !seen[workload.Size] || !seen[workload.Span] {
		return fmt.Errorf("expected New and the settings %s and %s, as workload.Build gives", workload.Size, workload.Span)
	}
	return nil
}

// plan makes the workload, and asks it and the cluster what they will do.
func (p *prepared) plan() (err error) {
	defer func() {
		if value := recover(); value != nil {
			calls := panicFrames(string(debug.Stack()))
			err = fmt.Errorf("planning scenario %s: %v\n    in %s", p.scenario.Name, value, strings.Join(calls[:2], "\n    in "))
		}
	}()
	p.config = workload.Config{Scenario: p.scenario.Name, Values: p.values, Prefix: p.abilities.Prefix}
	p.workload = p.scenario.New(p.config)
	p.workPlan = p.workload.Plan()
	p.clusterPlan, err = p.cluster.Plan(p.values, p.workPlan)
	return err
}

func (p *prepared) checkExpectation() error {
	known, err := p.suite.kinds(p.abilities)
	if err != nil {
		return err
	}
	for _, kind := range p.script.Expect.Kinds {
		if !slices.Contains(known, checker.Kind(kind)) {
			return fmt.Errorf("unknown kind of violation %q; expected one of %v", kind, known)
		}
	}
	return nil
}

func (p *prepared) checkFaults() error {
	for _, f := range p.script.Faults {
		if err := p.checkFault(f); err != nil {
			return p.script.Errorf(f.Line, "%w", err)
		}
	}
	return nil
}

func (p *prepared) checkFault(f faults.Fault) error {
	if err := p.language.Validate(f); err != nil {
		return err
	}
	if err := cmp.Or(refusal(p.abilities, f.Kind), p.refuses(f)); err != nil {
		return fmt.Errorf("%q: %w", f, err)
	}
	if err := cmp.Or(p.checkTarget(f.Target), p.checkTarget(f.To)); err != nil {
		return err
	}
	if topic, index, ok := f.Trigger.Partition(); ok {
		return p.checkPartition(topic, index)
	}
	if t := f.Trigger; t.OnCall() && !slices.Contains(p.workPlan.Calls, t.Name) {
		return fmt.Errorf("there is no service %q; expected one of the application's Calls %q", t.Name, p.workPlan.Calls)
	}
	if f.Trigger.Kind != faults.OnProbe {
		return nil
	}
	i := slices.IndexFunc(p.probes, func(probe host.ProbeInfo) bool { return probe.Name == f.Trigger.Name })
	switch {
	case i < 0:
		return fmt.Errorf("unknown probe %q; expected %s", f.Trigger.Name, p.probesLike(f.Trigger.Name))
	case f.Kind == faults.Stall && !p.probes[i].Stalls:
		return fmt.Errorf(`a task cannot wait at %s; expected a probe that "%s list probes" says can stall`,
			f.Trigger.Name, p.suite.CommandName())
	}
	return nil
}

// refuses says why the cluster cannot take a fault of a kind that it has.
func (p *prepared) refuses(f faults.Fault) error {
	if selective, ok := p.cluster.(cluster.Selective); ok {
		return selective.CheckFault(f)
	}
	return nil
}

func (p *prepared) probesLike(name string) string {
	area, _, _ := strings.Cut(name, ".")
	var names []string
	for _, probe := range p.probes {
		if strings.HasPrefix(probe.Name, area+".") {
			names = append(names, probe.Name)
		}
	}
	if len(names) == 0 {
		return fmt.Sprintf(`"request API", "reply API", "raft MESSAGE", or a probe from "%s list probes"`,
			p.suite.CommandName())
	}
	slices.Sort(names)
	return "one of " + strings.Join(names, ", ")
}

// Shrinker knows which settings of a script can be made simpler. The caller
// adds Try and Budget, and hands it to the Shrink of [Suite.Language].
func (s Suite) Shrinker(script *faults.Script) (faults.Shrinker, error) {
	shrinker := faults.Shrinker{Size: workload.Size, Span: workload.Span}
	p, err := s.prepare(script)
	if err != nil {
		return shrinker, err
	}
	for _, setting := range p.settings {
		switch {
		case setting.Simplest != "":
			shrinker.Knobs = append(shrinker.Knobs, faults.Knob{Name: setting.Name, Simplest: setting.Simplest})
		case setting.Shrinks && setting.Name != workload.Size:
			shrinker.Knobs = append(shrinker.Knobs, faults.Knob{Name: setting.Name, Simplest: strconv.Itoa(setting.Min), Gradual: true})
		}
	}
	return shrinker, nil
}

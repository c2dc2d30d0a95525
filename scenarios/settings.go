package scenarios

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/cluster"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim"
)

// settingsRevision is what written scripts pin. Raise it once in a release that
// adds settings, so that an older build says why it cannot run them.
const settingsRevision = 5

// settingsOf lists a run's settings: the scenario's, the cluster's and the generator's.
func settingsOf(scenario workload.Scenario, abilities cluster.Abilities, language *faults.Language) []workload.Setting {
	return slices.Concat(scenario.Settings, abilities.Settings, generatorSettings(abilities, language))
}

// resolve gives every setting its value. The first of these decides: the
// script, the setting's Before in a pinned script, the scenario's Defaults, and
// the seed.
func (p *prepared) resolve(script *faults.Script) (workload.Values, error) {
	if script.Pinned > settingsRevision {
		return nil, script.Errorf(script.PinnedLine,
			"the script pins revision %d of the settings; expected at most %d, the newest this build knows",
			script.Pinned, settingsRevision)
	}
	values := make(workload.Values, len(p.settings))
	for _, given := range script.Settings {
		i := slices.IndexFunc(p.settings, func(s workload.Setting) bool { return s.Name == given.Name })
		if i < 0 {
			return nil, p.unknownSetting(script, given)
		}
		value, err := p.settings[i].Canonical(given.Value)
		if err != nil {
			return nil, script.Errorf(given.Line, "%w", err)
		}
		values[given.Name] = value
	}
	streams := sim.NewStreams(script.Seed)
	for _, s := range p.settings {
		if s.Scripted != nil && len(script.Faults) > 0 {
			s.Draw = s.Scripted
		}
		value := s.Default
		switch {
		case values.Has(s.Name):
			continue
		case script.Pinned > 0 && s.Before != "":
			value = s.Before
		case p.scenario.Defaults.Has(s.Name):
			value = p.scenario.Defaults[s.Name]
		case s.Draw != nil && (!p.abilities.RealTime || s.Default == ""):
			// Each has a stream of its own, so fixing one leaves the rest as they were.
			value = s.Draw(streams.Rand(script.Scenario+" setting "+s.Name), values)
		}
		value, err := s.Canonical(value)
		if err != nil {
			return nil, fmt.Errorf("scenario %s has a bad Default or Draw: %w", script.Scenario, err)
		}
		values[s.Name] = value
	}
	return values, nil
}

func (p *prepared) unknownSetting(script *faults.Script, given faults.Setting) error {
	var names []string
	for _, s := range p.settings {
		names = append(names, s.Name)
	}
	slices.Sort(names)
	where := ""
	if p.abilities.RealTime {
		where = " on a real cluster"
	}
	return script.Errorf(given.Line, "scenario %s has no setting %q%s; expected one of %s",
		script.Scenario, given.Name, where, strings.Join(names, ", "))
}

// pin writes every setting into the script.
func (p *prepared) pin() {
	p.script.Pinned, p.script.Settings = settingsRevision, nil
	for _, s := range p.settings {
		p.script.Settings = append(p.script.Settings, faults.Setting{Name: s.Name, Value: p.values[s.Name]})
	}
}

// generatorSettings shape the faults that a seed stands for. A script's own
// faults are not affected.
func generatorSettings(abilities cluster.Abilities, language *faults.Language) []workload.Setting {
	known := kindsFor(abilities, language)
	return []workload.Setting{
		{Name: "fault-focus", Help: "what most of the faults that a seed generates aim at",
			Choices: []string{noFocus, string(faults.Elections), string(faults.LongJobs)},
			Default: noFocus, Before: noFocus, Draw: drawFocus},
		{Name: "fault-count", Help: "how many faults a seed generates", Min: 0, Max: 1000, Draw: drawCount},
		{Name: "fault-kinds", Help: "the kinds of fault that a seed generates",
			Usage: "all|none|KIND,KIND,...",
			Parse: func(value string) (string, error) { return spellKinds(value, known) },
			Draw:  func(r *rand.Rand, v workload.Values) string { return drawKinds(r, suited(known, v), focusOf(v)) }},
		{Name: "lagging-brokers", Help: "whether stale metadata and drawn errors may call a topic or an epoch unknown",
			Choices: workload.OnOff(), Default: "on", Before: "off"},
	}
}

const noFocus = "none"

func drawFocus(r *rand.Rand, v workload.Values) string {
	if r.IntN(4) > 0 {
		return noFocus
	}
	if v["nodes"] == "1" {
		return string(faults.LongJobs)
	}
	return string(workload.Pick(r, []faults.Focus{faults.Elections, faults.LongJobs}))
}

func focusOf(v workload.Values) faults.Focus {
	if word := v.Word("fault-focus"); word != noFocus {
		return faults.Focus(word)
	}
	return ""
}

// drawCount packs a short run with faults, since each costs less than the start
// and the end of a run. A longer one has calm spells, in which its logs grow.
func drawCount(r *rand.Rand, v workload.Values) string {
	if v.IsShort() {
		return strconv.Itoa(v.Scaled(workload.Pick(r, []int{24, 48, 64, 80, 96, 128})))
	}
	const few = 2
	counts := []int{4, 8, 12, 16, 16, 24, 32, 48}
	if focusOf(v) != "" {
		counts = []int{24, 32, 48, 64}
	}
	return strconv.Itoa(few + v.Scaled(workload.Pick(r, counts)-few))
}

// suited leaves out, for a single node, the faults that need another to talk
// to, hand over to or be repaired by.
func suited(kinds []string, v workload.Values) []string {
	if v["nodes"] != "1" {
		return kinds
	}
	needPeers := []faults.Kind{
		faults.Partition, faults.Bridge, faults.MoveLeader, faults.Wipe, faults.Rot, faults.LoseFile,
		faults.Delay, faults.Lose, faults.Repeat,
	}
	return slices.DeleteFunc(slices.Clone(kinds), func(name string) bool {
		return slices.Contains(needPeers, faults.Kind(name))
	})
}

// kindsFor lists the kinds of fault that a cluster can take.
func kindsFor(abilities cluster.Abilities, language *faults.Language) []string {
	var kinds []string
	for _, info := range language.Kinds() {
		if refusal(abilities, faults.Kind(info.Name)) == nil {
			kinds = append(kinds, info.Name)
		}
	}
	return kinds
}

func refusal(abilities cluster.Abilities, kind faults.Kind) error {
	if abilities.Refuses == nil || !isBuiltin(kind) {
		return nil
	}
	return abilities.Refuses(kind)
}

func isBuiltin(kind faults.Kind) bool {
	return slices.ContainsFunc(builtinKinds(), func(info faults.Info) bool { return info.Name == string(kind) })
}

var builtinKinds = sync.OnceValue(faults.Kinds)

// drawKinds leaves most kinds off in most runs: runs with few kinds find bugs
// that runs with all of them hide.
func drawKinds(r *rand.Rand, known []string, focus faults.Focus) string {
	usual := workload.Pick(r, []int{8, 20, 20, 50})
	var kinds []string
	for _, name := range known {
		percent := usual
		switch kind := faults.Kind(name); kind {
		case faults.Kill, faults.PowerOff, faults.Hold, faults.Stall, faults.MoveLeader, faults.SlowDisk:
			percent = 80 // the episodes need these, and leave each other out in their own way
		case faults.Fail, faults.LoseWrite:
			percent = 55
		case faults.Drop, faults.Isolate, faults.Partition, faults.Pause, faults.Delay, faults.Lose:
			percent += 15
		case faults.Reseed:
			percent = 2
		default:
			if !isBuiltin(kind) {
				percent = 80 // whoever wrote it wants it tried
			}
		}
		if slices.Contains(focus.Kinds(), faults.Kind(name)) {
			percent = 80
		}
		if r.IntN(100) < percent {
			kinds = append(kinds, name)
		}
	}
	if len(kinds) == 0 {
		return known[0]
	}
	return strings.Join(kinds, ",")
}

func spellKinds(value string, known []string) (string, error) {
	if value == "all" || value == "none" {
		return value, nil
	}
	names := strings.Split(value, ",")
	for i, name := range names {
		names[i] = strings.TrimSpace(name)
		if !slices.Contains(known, names[i]) {
			return "", fmt.Errorf("fault-kinds has %q, expected all, none, or some of %s", names[i], strings.Join(known, ","))
		}
	}
	return strings.Join(names, ","), nil
}

// faultKinds lists the kinds that the generator may use.
func (p *prepared) faultKinds() (kinds []faults.Kind) {
	names := strings.Split(p.values.Word("fault-kinds"), ",")
	switch names[0] {
	case "none":
		return nil
	case "all":
		names = kindsFor(p.abilities, p.language)
	}
	for _, name := range names {
		// Only a foreign client writes at acks=1 or acks=0, and it needs goroutines.
		if kind := faults.Kind(name); kind != faults.LoseWrite || p.workPlan.Goroutines {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

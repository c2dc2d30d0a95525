package search

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
)

// mostFaults stops the faults of many generations from piling up.
const mostFaults = 80

// Branch returns a script that repeats the entry's run up to its moment, and
// then has new faults and new randomness. The given settings are the campaign's.
func (e *Entry) Branch(suite scenarios.Suite, seed uint64, given []faults.Setting, r *rand.Rand) (*faults.Script, error) {
	script, err := suite.Parse("corpus", strings.NewReader(e.Script))
	if err != nil {
		return nil, err
	}
	language, err := suite.Language()
	if err != nil {
		return nil, err
	}
	// The generator knows what suits these settings. The kinds of fault are drawn anew.
	settings := slices.DeleteFunc(slices.Clone(script.Settings), func(s faults.Setting) bool { return s.Name == "fault-kinds" })
	fresh, err := suite.Generate(script.Scenario, seed, append(settings, given...)...)
	if err != nil {
		return nil, err
	}
	old := script.Faults
	script.Faults = nil
	for i, f := range old {
		// One that has fallen due may have taken events while it looked for a victim.
		if i < len(e.FiredAt) && e.FiredAt[i] != 0 && e.FiredAt[i] <= e.Event || e.due(f.Trigger) {
			script.Faults = append(script.Faults, f)
		}
	}
	script.Comment = []string{fmt.Sprintf("Branches at event %d: %s.", e.Event, e.Feature)}
	script.Faults = append(script.Faults, faults.Fault{
		Trigger: faults.Trigger{Kind: faults.AtEvent, Count: e.Event + 1}, Kind: faults.Reseed, Seed: seed,
	})
	seconds, _ := script.Get("work-seconds")
	span, _ := time.ParseDuration(seconds + "s")
	for _, f := range e.moveAfter(fresh.Faults, span, r) {
		if language.Validate(f) == nil && f.Kind != faults.Reseed && len(script.Faults) < mostFaults {
			script.Faults = append(script.Faults, f)
		}
	}
	return script, nil
}

func (m *Moment) due(t faults.Trigger) bool {
	switch t.Kind {
	case faults.AtTime:
		return t.Time <= m.Time
	case faults.AtEvent:
		return t.Count <= m.Event
	default:
		return t.Count <= uint64(m.Counts[t.Name])
	}
}

// moveAfter fits the faults of a whole run into what is left of one, so that a
// branch tries as much as a seed does, and aims a few at the moment itself.
// Faults that share a trigger work together, and move together.
func (m *Moment) moveAfter(list []faults.Fault, span time.Duration, r *rand.Rand) []faults.Fault {
	const aimed, leastPercent = 3, 25
	percentLeft := max(100-100*m.Time/max(span, 1), leastPercent)
	moved := map[faults.Trigger]faults.Trigger{}
	for i, f := range list {
		t, ok := moved[f.Trigger]
		switch {
		case ok:
		case r.IntN(len(list)) < aimed:
			t = m.aim(f, r)
			if f.Target.Role != "" && f.Target.Role != faults.All && r.IntN(2) == 0 {
				list[i].Target = faults.Target{Role: faults.This}
			}
		case f.Trigger.Kind == faults.AtTime:
			t.Time = (m.Time + f.Trigger.Time*percentLeft/100).Truncate(time.Millisecond) + time.Millisecond
		default:
			t = f.Trigger
			t.Count = uint64(m.Counts[t.Name]) + 1 + t.Count*uint64(percentLeft)/100
		}
		moved[f.Trigger], list[i].Trigger = t, t
	}
	return list
}

// aim returns a trigger for a fault at the moment, or soon after it.
func (m *Moment) aim(f faults.Fault, r *rand.Rand) faults.Trigger {
	t := f.Trigger
	needsItsTrigger := f.Kind == faults.Hold || f.Kind == faults.Drop || f.Kind == faults.Stall
	if needsItsTrigger || t.Kind != faults.AtTime && r.IntN(3) == 0 {
		t.Count = uint64(m.Counts[t.Name] + 1 + r.IntN(1<<r.IntN(4)))
		return t
	}
	t = faults.Trigger{Kind: faults.OnProbe, Name: m.Probe, Count: uint64(m.Counts[m.Probe])}
	if r.IntN(3) > 0 {
		t.Time = time.Duration(1+r.IntN(1<<r.IntN(12))) * time.Millisecond
	}
	return t
}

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
const mostFaults = 40

// Branch returns a script that repeats the entry's run up to its moment, and
// then has new faults and new randomness. The given settings are the campaign's.
func (e *Entry) Branch(seed uint64, given []faults.Setting, r *rand.Rand) (*faults.Script, error) {
	script, err := faults.Parse("corpus", strings.NewReader(e.Script))
	if err != nil {
		return nil, err
	}
	// The generator knows what suits these settings. The kinds of fault are drawn anew.
	settings := slices.DeleteFunc(slices.Clone(script.Settings), func(s faults.Setting) bool { return s.Name == "fault-kinds" })
	fresh, err := scenarios.Generate(script.Scenario, seed, append(settings, given...)...)
	if err != nil {
		return nil, err
	}
	old := script.Faults
	script.Faults = nil
	for i, f := range old {
		fired := i < len(e.FiredAt) && e.FiredAt[i] != 0
		// One that has fallen due may have taken events while it looked for a victim.
		if fired && e.FiredAt[i] <= e.Event || e.due(f.Trigger) || fired && f.Kind != faults.Reseed && r.IntN(2) == 0 {
			script.Faults = append(script.Faults, f)
		}
	}
	script.Comment = []string{fmt.Sprintf("Branches at event %d: %s.", e.Event, e.Feature)}
	script.Faults = append(script.Faults, faults.Fault{
		Trigger: faults.Trigger{Kind: faults.AtEvent, Count: e.Event + 1}, Kind: faults.Reseed, Seed: seed,
	})
	r.Shuffle(len(fresh.Faults), func(i, j int) { fresh.Faults[i], fresh.Faults[j] = fresh.Faults[j], fresh.Faults[i] })
	for _, f := range fresh.Faults[:min(1+r.IntN(4), len(fresh.Faults))] {
		if f = e.aim(f, r); f.Validate() == nil && f.Kind != faults.Reseed && len(script.Faults) < mostFaults {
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

// aim moves a fault to the moment, or soon after it.
func (m *Moment) aim(f faults.Fault, r *rand.Rand) faults.Fault {
	needsItsTrigger := f.Kind == faults.Hold || f.Kind == faults.Drop || f.Kind == faults.Stall
	if needsItsTrigger || f.Trigger.Kind != faults.AtTime && r.IntN(3) == 0 {
		f.Trigger.Count = uint64(m.Counts[f.Trigger.Name] + 1 + r.IntN(1<<r.IntN(4)))
		return f
	}
	f.Trigger = faults.Trigger{Kind: faults.OnProbe, Name: m.Probe, Count: uint64(m.Counts[m.Probe])}
	if r.IntN(3) > 0 {
		f.Trigger.Time = time.Duration(1+r.IntN(1<<r.IntN(12))) * time.Millisecond
	}
	if f.Target.Role != "" && f.Target.Role != faults.All && r.IntN(2) == 0 {
		f.Target = faults.Target{Role: faults.This}
	}
	return f
}

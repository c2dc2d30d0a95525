package search

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/workload"
)

const (
	// aftermath is how long a fault that is over may still be the cause of a signal.
	aftermath = 1500 * time.Millisecond
	// A motif has at most so many faults, each of at most that length.
	mostInMotif  = 5
	longestFault = 6 * time.Second
	mostRepeats  = 12
)

// NearMiss is the settings of a run that gave a signal, and its motif. It holds
// no event numbers, so it is of use in any build.
type NearMiss struct {
	Scenario string `json:"scenario"`
	Signal   string `json:"signal"`
	// Script pins the settings, and has the motif as its faults, in the order they struck.
	Script  string   `json:"script"`
	Strikes []Strike `json:"strikes"`
	// Hits is how often the run gave the signal.
	Hits int `json:"hits"`
}

// newNearMiss keeps the faults that were at work when a signal was seen.
func newNearMiss(script *faults.Script, signal string, o *Observation) NearMiss {
	sighting := o.Signals[signal]
	var active []int
	for i, strike := range o.Strikes[:len(script.Faults)] {
		fired := strike.End > 0 && script.Faults[i].Kind != faults.Reseed
		if fired && strike.Start <= sighting.At && sighting.At <= strike.End+aftermath {
			active = append(active, i)
		}
	}
	slices.SortStableFunc(active, func(a, b int) int { return cmp.Compare(o.Strikes[a].Start, o.Strikes[b].Start) })
	active = active[max(len(active)-mostInMotif, 0):]

	miss := NearMiss{Scenario: script.Scenario, Signal: signal, Hits: sighting.Hits}
	motif := script.Clone()
	motif.Comment, motif.Faults = nil, nil
	for _, i := range active {
		motif.Faults = append(motif.Faults, script.Faults[i])
		miss.Strikes = append(miss.Strikes, o.Strikes[i])
	}
	if len(motif.Faults) > 0 {
		motif.Faults[0].Trigger.Then = false // the fault that it followed is left behind
	}
	miss.Script = motif.String()
	return miss
}

// FollowUp returns a script with the near miss's settings and a new seed, in
// which its motif comes again and again. Without a motif the settings alone gave
// the signal, and the seed draws the faults.
func (m *NearMiss) FollowUp(suite scenarios.Suite, seed uint64, r *rand.Rand) (*faults.Script, error) {
	language, err := suite.Language()
	if err != nil {
		return nil, err
	}
	motif, err := suite.Parse("corpus", strings.NewReader(m.Script))
	if err != nil {
		return nil, err
	}
	if len(motif.Faults) != len(m.Strikes) {
		return nil, errors.New("expected a strike for each fault of the motif")
	}
	script, err := suite.Generate(motif.Scenario, seed, motif.Settings...)
	if err != nil {
		return nil, err
	}
	script.Comment = []string{fmt.Sprintf("Follows up a near miss: %s.", m.Signal)}
	if len(motif.Faults) == 0 {
		return script, nil
	}
	span := workload.ValuesOf(script).WorkTime()
	script.Faults = slices.DeleteFunc(m.repeat(motif.Faults, span, r), func(f faults.Fault) bool {
		return language.Validate(f) != nil
	})
	return script, nil
}

// waits reports whether a fault holds up the very thing that triggers it, and so
// cannot be given another trigger.
func waits(f faults.Fault) bool {
	return f.Kind == faults.Stall || f.Target.Role == "" && isOn(f.Trigger) && f.Trigger.Kind != faults.OnProbe
}

func isOn(t faults.Trigger) bool { return t.Kind != faults.AtTime && t.Kind != faults.AtEvent }

// repeat spreads copies of the motif over the work. In each, one fault is the
// anchor, and the others keep their distance from it.
func (m *NearMiss) repeat(motif []faults.Fault, span time.Duration, r *rand.Rand) (list []faults.Fault) {
	anchor := slices.IndexFunc(motif, func(f faults.Fault) bool { return waits(f) && !f.Trigger.Then })
	if anchor < 0 {
		counted := func(f faults.Fault) bool { return isOn(f.Trigger) && !f.Trigger.Then }
		anchor = max(slices.IndexFunc(motif, counted), 0)
	}
	var length time.Duration
	for _, strike := range m.Strikes[anchor:] {
		length = max(length, min(strike.End-m.Strikes[anchor].Start, longestFault))
	}
	// The cluster needs some calm between two copies, or no work gets done.
	repeats := min(max(int(span/(length+length/2+soon)), 2), mostRepeats)
	for n := range repeats {
		when := time.Duration((float64(n) + r.Float64()) / float64(repeats) * float64(span))
		lead := m.triggerAt(motif[anchor].Trigger, anchor, when, n)
		// Jitter in every amount at once would seldom keep the order that gave the signal.
		jitters := r.IntN(len(motif) + 1)
		for i, f := range motif {
			if f.Trigger.Then {
				list = append(list, f) // it follows the copy of the fault above
				continue
			}
			f = m.follow(f, i, motif[anchor], anchor, lead)
			if waits(f) && !sameOccurrence(motif[i].Trigger, motif[anchor].Trigger) {
				f.Trigger = m.triggerAt(motif[i].Trigger, i, when, n)
			}
			if i == jitters {
				f.For = jitter(f.For, r)
				f.Trigger.Time = jitter(f.Trigger.Time, r)
			}
			list = append(list, f)
		}
	}
	return list
}

// triggerAt moves a fault's trigger to about a time, for the nth copy. The rate
// of an occurrence follows from when the original struck.
func (m *NearMiss) triggerAt(t faults.Trigger, index int, when time.Duration, n int) faults.Trigger {
	if !isOn(t) {
		return faults.Trigger{Kind: faults.AtTime, Time: when.Truncate(time.Millisecond)}
	}
	perSecond := float64(t.Count) / max(m.Strikes[index].Start, time.Second).Seconds()
	t.Count = uint64(max(int(perSecond*when.Seconds()), n) + 1)
	return t
}

// follow ties a fault of the motif to lead, which is the trigger of the anchor's copy.
func (m *NearMiss) follow(f faults.Fault, index int, anchor faults.Fault, anchorIndex int, lead faults.Trigger) faults.Fault {
	strike, origin := m.Strikes[index], m.Strikes[anchorIndex]
	if lasted := strike.End - max(strike.Start, origin.Start); f.For == 0 && strike.End > strike.Start || f.For > longestFault {
		f.For = min(max(lasted, soon), longestFault).Truncate(time.Millisecond)
	}
	if sameOccurrence(f.Trigger, anchor.Trigger) {
		f.Trigger.Count = lead.Count
		return f
	}
	f.Trigger = lead
	f.Trigger.Time += max(strike.Start-origin.Start, 0).Truncate(time.Microsecond)
	switch {
	case f.Target.Role == "" || f.Target.Role == faults.All:
	case anchor.Kind == faults.Stall && strike.Machine == origin.Machine:
		f.Target = faults.Target{Role: faults.This}
	case f.Target.Role == faults.This:
		f.Target = faults.Target{Role: faults.Any}
	}
	return f
}

// sameOccurrence is also true of a request and its reply.
func sameOccurrence(a, b faults.Trigger) bool {
	return isOn(a) && a.Name == b.Name && a.Group == b.Group && a.Count == b.Count
}

func jitter(d time.Duration, r *rand.Rand) time.Duration {
	return time.Duration(float64(d) * (0.6 + 0.8*r.Float64())).Truncate(time.Microsecond)
}

package search

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/oncesim/oncesim/faults"
)

const (
	// mostMisses keeps a corpus, and so a campaign's memory, bounded.
	mostMisses = 1000
	// usualEvents is the size of a run that costs 1.
	usualEvents = 20_000
)

// Corpus holds the near misses worth following up. It is stored as JSON.
type Corpus struct {
	Version int `json:"version"`
	// Runs counts those that were added.
	Runs    int               `json:"runs"`
	Signals map[string]*Tally `json:"signals"`
	// Misses has at most one for each signal and scenario.
	Misses []NearMiss `json:"entries"`
	// Inherited has whole runs from the first release's corpus. Each is run once
	// more, and what it signals takes its place.
	Inherited []NearMiss `json:"inherited"`
}

// Tally is what a signal has cost and given.
type Tally struct {
	// Hits counts it in all runs, but at most mostRepeats times in each.
	Hits int `json:"hits"`
	// Cost is that of its follow-ups, and Yield what they gave: each hit of any
	// signal, divided by the hits that this signal has had.
	Cost  float64 `json:"cost"`
	Yield float64 `json:"yield"`
}

// promise is what the next follow-up of a signal can be expected to yield. The
// signal's own rarity stands in for the first, and always scales the rest, so
// that no signal keeps the search to itself.
func (t *Tally) promise() float64 {
	return (1 + t.Yield) / (1 + t.Cost) / float64(t.Hits)
}

// Add counts a run that held all promises, and keeps its rare signals. followed
// is the signal that the run followed up, if any.
func (c *Corpus) Add(script *faults.Script, followed string, events uint64, o *Observation) {
	c.Runs++
	var yield float64
	for _, signal := range slices.Sorted(maps.Keys(o.Signals)) {
		tally, hits := c.tally(signal), min(o.Signals[signal].Hits, mostRepeats)
		tally.Hits += hits
		yield += float64(hits) / float64(tally.Hits)
		// A signal that comes once in every run needs no help.
		if tally.Hits <= max(c.Runs, mostRepeats) {
			c.keep(script, signal, o)
		}
	}
	if followed != "" {
		tally := c.tally(followed)
		tally.Cost += float64(events) / usualEvents
		tally.Yield += yield
	}
	c.trim()
}

func (c *Corpus) tally(signal string) *Tally {
	if c.Signals[signal] == nil {
		c.Signals[signal] = &Tally{}
	}
	return c.Signals[signal]
}

// keep replaces a near miss by one that gave its signal at least as often, so
// that motifs get better with each generation.
func (c *Corpus) keep(script *faults.Script, signal string, o *Observation) {
	i := slices.IndexFunc(c.Misses, func(m NearMiss) bool { return m.Signal == signal && m.Scenario == script.Scenario })
	switch {
	case i < 0:
		c.Misses = append(c.Misses, newNearMiss(script, signal, o))
	case o.Signals[signal].Hits >= c.Misses[i].Hits:
		c.Misses[i] = newNearMiss(script, signal, o)
	}
}

func (c *Corpus) promise(m NearMiss) float64 {
	if tally := c.Signals[m.Signal]; tally != nil && tally.Hits > 0 {
		return tally.promise()
	}
	return 0
}

func (c *Corpus) trim() {
	if len(c.Misses) > mostMisses {
		slices.SortStableFunc(c.Misses, func(a, b NearMiss) int { return cmp.Compare(c.promise(b), c.promise(a)) })
		c.Misses = slices.Delete(c.Misses, mostMisses*9/10, len(c.Misses))
	}
}

// Pick draws a near miss of a scenario, by its promise.
func (c *Corpus) Pick(scenario string, r *rand.Rand) (miss NearMiss, ok bool) {
	var total float64
	for _, m := range c.Misses {
		if m.Scenario != scenario {
			continue
		}
		promise := c.promise(m)
		total += promise
		if r.Float64()*total < promise {
			miss, ok = m, true
		}
	}
	return miss, ok
}

// TakeInherited removes and returns an inherited script, if one is left.
func (c *Corpus) TakeInherited(scenario string) (script string, ok bool) {
	i := slices.IndexFunc(c.Inherited, func(m NearMiss) bool { return m.Scenario == scenario })
	if i < 0 {
		return "", false
	}
	script = c.Inherited[i].Script
	c.Inherited = slices.Delete(c.Inherited, i, i+1)
	return script, true
}

// Pool adds another corpus. Counts are not summed, because shards that started
// from one corpus would count it many times.
func (c *Corpus) Pool(other *Corpus) {
	c.Runs = max(c.Runs, other.Runs)
	for signal, tally := range other.Signals {
		if tally != nil && tally.Hits > c.tally(signal).Hits {
			c.Signals[signal] = tally
		}
	}
	for _, m := range slices.Concat(other.Misses, other.Inherited) {
		list := &c.Misses
		same := func(kept NearMiss) bool { return kept.Signal == m.Signal && kept.Scenario == m.Scenario }
		if m.Signal == "" {
			list = &c.Inherited
			same = func(kept NearMiss) bool { return kept.Script == m.Script }
		}
		if i := slices.IndexFunc(*list, same); i < 0 {
			*list = append(*list, m)
		} else if m.Hits > (*list)[i].Hits {
			(*list)[i] = m
		}
	}
	c.trim()
}

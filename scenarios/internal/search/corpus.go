package search

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// mostEntries keeps a corpus, and so a campaign's memory, bounded.
const mostEntries = 1000

// Corpus holds the moments worth branching from. It is stored as JSON.
type Corpus struct {
	Version int `json:"version"`
	// Build is the one in which the moments are where they say.
	Build string `json:"build"`
	// Seen counts the runs that reached each feature, until it is common.
	Seen    map[string]int `json:"seen"`
	Entries []Entry        `json:"entries"`
	// Inherited has runs of other builds. Any change of timing moves their
	// moments, so they are run again and must earn their place anew.
	Inherited []Run `json:"inherited"`
}

// Run is a run that held all promises.
type Run struct {
	Scenario string `json:"scenario"`
	Script   string `json:"script"`
	// FiredAt has the event at which each fault fired, or 0.
	FiredAt []uint64 `json:"fired_at"`
}

// Entry is a moment of a run.
type Entry struct {
	Run
	Moment
	// Branches counts those taken from here.
	Branches int `json:"branches"`
}

// staleness is low for a moment that is rare, and little explored.
func (c *Corpus) staleness(e *Entry) int { return c.Seen[e.Feature] + e.Branches }

// Add counts a run's features, and keeps those of its moments that are rare.
func (c *Corpus) Add(run Run, o *Observation) {
	// rare is the number of runs up to which a feature's moments are kept.
	const rare = 4
	for _, name := range o.Features {
		c.Seen[name] = min(c.Seen[name]+1, common)
	}
	for _, m := range o.Moments {
		if c.Seen[m.Feature] <= rare {
			c.Entries = append(c.Entries, Entry{Run: run, Moment: m})
		}
	}
	c.trim()
}

func (c *Corpus) trim() {
	if len(c.Entries) > mostEntries {
		slices.SortStableFunc(c.Entries, func(a, b Entry) int { return c.staleness(&a) - c.staleness(&b) })
		c.Entries = slices.Delete(c.Entries, mostEntries*9/10, len(c.Entries))
	}
}

// Pick returns the freshest of a few entries in one scenario, if it has any
// that is not spent.
func (c *Corpus) Pick(scenario string, r *rand.Rand) (Entry, bool) {
	const contestants = 6
	var eligible []*Entry
	for i := range c.Entries {
		if e := &c.Entries[i]; e.Scenario == scenario && c.staleness(e) < common {
			eligible = append(eligible, e)
		}
	}
	if len(eligible) == 0 {
		return Entry{}, false
	}
	best := eligible[r.IntN(len(eligible))]
	for range contestants - 1 {
		if e := eligible[r.IntN(len(eligible))]; c.staleness(e) < c.staleness(best) {
			best = e
		}
	}
	best.Branches++
	return *best, true
}

// TakeInherited removes and returns a script of an earlier build, if one is left.
func (c *Corpus) TakeInherited(scenario string) (script string, ok bool) {
	i := slices.IndexFunc(c.Inherited, func(run Run) bool { return run.Scenario == scenario })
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
	c.Inherited = append(c.Inherited, other.Inherited...)
	if other.Build == c.Build {
		for name, runs := range other.Seen {
			c.Seen[name] = max(c.Seen[name], runs)
		}
		c.Entries = append(c.Entries, other.Entries...)
		same := func(a, b Entry) int { return cmp.Or(cmp.Compare(a.Script, b.Script), cmp.Compare(a.Event, b.Event)) }
		slices.SortFunc(c.Entries, func(a, b Entry) int { return cmp.Or(same(a, b), b.Branches-a.Branches) })
		c.Entries = slices.CompactFunc(c.Entries, func(a, b Entry) bool { return same(a, b) == 0 })
		c.trim()
	} else {
		var runs []Run
		for _, e := range other.Entries {
			runs = append(runs, e.Run)
		}
		c.Inherited = append(runs, c.Inherited...)
	}
	known := map[string]bool{}
	c.Inherited = slices.DeleteFunc(c.Inherited, func(run Run) bool {
		drop := known[run.Script] || len(known) == mostEntries
		if !drop {
			known[run.Script] = true
		}
		return drop
	})
}

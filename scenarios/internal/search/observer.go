// Package search steers a campaign towards what it has rarely seen. An
// [Observer] names the combinations of protocol steps that a run reaches, a
// [Corpus] keeps the moments at which rare ones were, and a branch is a script
// that repeats a run up to such a moment and then goes another way. It knows
// nothing of any bug. It may import scenarios, faults and sim.
package search

import (
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/sim"
)

const (
	// common is the number of runs from which a feature is no longer counted.
	common = 64
	// recentProbes is how many different probes a machine's state consists of.
	recentProbes = 5
	// momentsPerRun is how many of a run's rarest moments are offered to the corpus.
	momentsPerRun = 2
)

// Observation is what one run offers to a corpus.
type Observation struct {
	// Features has those that the run reached, less the common ones.
	Features []string
	Moments  []Moment
}

// Moment is where a run first reached a feature.
type Moment struct {
	Feature string        `json:"feature"`
	Event   uint64        `json:"event"`
	Time    time.Duration `json:"time"`
	// Probe is the one that was hit. Counts says how often each probe and each
	// request had happened by then, that hit included.
	Probe  string         `json:"probe"`
	Counts map[string]int `json:"counts"`
}

// feature is a probe, one that its machine hit shortly before, and whether all
// nodes were running.
type feature struct {
	probe, after uint16
	nodeDown     bool
}

type sightings struct{ runs, lastRun int }

// Observer watches the runs of one worker, one at a time. The zero value is ready.
type Observer struct {
	ids   map[string]uint16
	names []string
	seen  map[feature]sightings
	runs  int
}

// Watching is an Observer's view of one run.
type Watching struct {
	*Observer
	world       *sim.World
	from        uint64
	until       time.Duration
	nodes       []*sim.Machine
	recent      map[*sim.Machine][]uint16
	requests    [kmsg.MaxKey + 2]int // the last counts frames between nodes
	observation Observation
	// rarity has, for each moment, the runs that reached its feature before.
	rarity []int
}

// Watch joins a world before its first event. It looks at what happens from an
// event on, and until a time, after which no fault could follow.
func (o *Observer) Watch(world *sim.World, from uint64, until time.Duration) *Watching {
	if o.runs++; o.runs == 1 {
		o.ids, o.seen = map[string]uint16{}, map[feature]sightings{}
	}
	w := &Watching{Observer: o, world: world, from: from, until: until, recent: map[*sim.Machine][]uint16{}}
	for _, m := range world.Machines() {
		if strings.HasPrefix(m.Name(), "node") {
			w.nodes = append(w.nodes, m)
		}
	}
	return w
}

// Listener is what the run must be given.
func (w *Watching) Listener() tap.Listener {
	return tap.Listener{Probe: w.hit, Header: w.countRequest}
}

// Observation returns what the run has shown.
func (w *Watching) Observation() *Observation { return &w.observation }

func (w *Watching) countRequest(h tap.Header) sim.Action {
	switch {
	case h.Dir == sim.Reply:
	case h.Key < 0:
		w.requests[len(w.requests)-1]++
	case h.Key <= kmsg.MaxKey:
		w.requests[h.Key]++
	}
	return sim.Action{}
}

func (w *Watching) hit(hit sim.ProbeHit) (stall time.Duration) {
	id, known := w.ids[hit.Name]
	if !known {
		id = uint16(len(w.names))
		w.ids[hit.Name], w.names = id, append(w.names, hit.Name)
	}
	machine := hit.Process.Machine()
	recent := slices.DeleteFunc(w.recent[machine], func(other uint16) bool { return other == id })
	if w.world.Events() >= w.from && w.world.Now() < w.until {
		down := slices.ContainsFunc(w.nodes, func(m *sim.Machine) bool { return !m.Up() || m.Paused() })
		for _, after := range recent {
			w.reach(feature{id, after, down})
		}
	}
	w.recent[machine] = append(slices.Delete(recent, 0, max(len(recent)-recentProbes+1, 0)), id)
	return 0
}

func (w *Watching) reach(f feature) {
	before := w.seen[f]
	if before.runs >= common || before.lastRun == w.runs {
		return
	}
	w.seen[f] = sightings{before.runs + 1, w.runs}
	name := w.names[f.probe] + " after " + w.names[f.after]
	if f.nodeDown {
		name += ", with a node down"
	}
	o := &w.observation
	o.Features = append(o.Features, name)

	slot := len(o.Moments)
	if i := slices.IndexFunc(o.Moments, func(m Moment) bool { return m.Event == w.world.Events() }); i >= 0 {
		slot = i
	} else if slot == momentsPerRun {
		slot = slices.Index(w.rarity, slices.Max(w.rarity))
	} else {
		o.Moments, w.rarity = append(o.Moments, Moment{}), append(w.rarity, common)
	}
	if before.runs < w.rarity[slot] {
		w.rarity[slot] = before.runs
		o.Moments[slot] = Moment{Feature: name, Event: w.world.Events(), Time: w.world.Now(), Probe: w.names[f.probe], Counts: w.counts()}
	}
}

func (w *Watching) counts() map[string]int {
	counts := w.world.Probes()
	for key, n := range w.requests {
		if key > kmsg.MaxKey {
			counts[faults.PeerAPI] = n
		} else if n > 0 {
			counts[kmsg.NameForKey(int16(key))] = n
		}
	}
	return counts
}

// Package search follows up near misses. A signal is something rare that a run
// got away with, such as a task that waited across an election. The faults at
// work in that moment are its motif, and a follow-up repeats the motif many
// times under a new seed. A [Corpus] spends runs on signals by what they yield.
// None of this knows of any bug. It may import scenarios, faults and sim.
package search

import (
	"slices"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/sim"
)

// The probes that mark a change of role. Signals are named by how other things
// fall around them.
const (
	elected   = "raft.elected"
	deposed   = "raft.deposed"
	recovered = "recovery.replayed"
)

// soon is how long after a change of role a node still counts as new in it.
const soon = 300 * time.Millisecond

// Observation is what one run offers to a corpus.
type Observation struct {
	Signals map[string]Sighting
	// Strikes has, for each fault of the script, when and whom it struck.
	Strikes []Strike
}

// Sighting is a signal in one run.
type Sighting struct {
	Hits int
	// At is the time of the last hit while faults could still strike.
	At time.Duration
}

// Strike is a fault as it happened. Of one that never fired, End is zero.
type Strike struct {
	Start, End time.Duration
	Machine    string
}

// Observer watches one run. The zero value is ready.
type Observer struct {
	signals map[signal]Sighting
	// changes has the changes of role, in order of time.
	changes []change
	latest  map[*sim.Machine]change
}

// signal is a probe, and the change of role that its machine has just been through, if any.
type signal struct{ probe, after string }

type change struct {
	probe, machine string
	at             time.Duration
}

// Listener is what the run must be given. It ignores all that comes after until.
func (o *Observer) Listener(world *sim.World, until time.Duration) tap.Listener {
	o.signals, o.latest = map[signal]Sighting{}, map[*sim.Machine]change{}
	return tap.Listener{Probe: func(hit sim.ProbeHit) (stall time.Duration) {
		if now := world.Now(); now < until {
			o.hit(hit.Name, hit.Process.Machine(), now)
		}
		return 0
	}}
}

func (o *Observer) hit(probe string, machine *sim.Machine, now time.Duration) {
	see := func(s signal) { o.signals[s] = Sighting{Hits: o.signals[s].Hits + 1, At: now} }
	see(signal{probe: probe})
	// This is how a retry that crossed a failover shows, or work on a state that is half loaded.
	if last, ok := o.latest[machine]; ok && last.probe != probe && now-last.at < soon {
		see(signal{probe, last.probe})
	}
	if probe == elected || probe == deposed || probe == recovered {
		c := change{probe, machine.Name(), now}
		o.changes = append(o.changes, c)
		o.latest[machine] = c
	}
}

// Observation sums the run up, once it is over.
func (o *Observer) Observation(outcomes []faults.Outcome) *Observation {
	result := &Observation{Signals: map[string]Sighting{}, Strikes: make([]Strike, len(outcomes))}
	for s, sighting := range o.signals {
		name := s.probe
		if s.after != "" {
			name += " soon after " + s.after
		}
		result.Signals[name] = sighting
	}
	for i, outcome := range outcomes {
		if !outcome.Fired {
			continue
		}
		strike := Strike{Start: outcome.Start, End: max(outcome.End, outcome.Start, 1)}
		if len(outcome.Machines) > 0 {
			strike.Machine = outcome.Machines[0]
		}
		result.Strikes[i] = strike
		if name := o.outlived(outcome.Fault, strike); name != "" {
			result.Signals[name] = Sighting{Hits: result.Signals[name].Hits + 1, At: strike.End}
		}
	}
	return result
}

// outlived names the signal of a task or a message that waited while roles
// changed, and so acts on what may no longer be true. It is empty if there is none.
func (o *Observer) outlived(f faults.Fault, wait Strike) string {
	if !slices.Contains([]faults.Kind{faults.Stall, faults.Hold, faults.Delay, faults.Repeat}, f.Kind) {
		return ""
	}
	during := func(probe string, here bool) bool {
		return slices.ContainsFunc(o.changes, func(c change) bool {
			return c.probe == probe && c.at >= wait.Start && c.at <= wait.End && (!here || c.machine == wait.Machine)
		})
	}
	name := f.Trigger.Name
	if f.Trigger.Kind == faults.OnReply {
		name += "'s reply"
	}
	if f.Trigger.Kind == faults.OnRaft {
		name = "raft's " + name
	}
	switch {
	case during(deposed, true) && during(elected, true):
		return name + " waits while its node loses and wins a term"
	case during(deposed, true):
		return name + " waits while its node is deposed"
	case during(elected, false):
		return name + " waits across an election"
	}
	return ""
}

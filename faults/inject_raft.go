package faults

import (
	"slices"
	"time"

	"github.com/oncesim/oncesim/sim"
)

// RaftMessage is one message of raft's, as it is sent.
type RaftMessage struct {
	// Type is a name from [RaftMessages].
	Type string
	// Sort is MetadataGroup, PartitionGroup or CoordinatorGroup. Group is the first, or TOPIC/N.
	Sort, Group string
	From, To    *sim.Machine
}

// Fate is what happens to a raft message. The zero value delivers it.
type Fate struct {
	Lost bool
	// Delay is how much later it is sent, and Again, if not zero, when a copy is.
	Delay, Again time.Duration
}

// raftWatch is a fault that waits for a raft message, or that is striking them.
type raftWatch struct {
	*strike
	seen int
	// group is where the fault fired, while it lasts.
	group string
}

// WatchesRaft reports whether [Injector.Raft] still needs to hear of messages.
func (in *Injector) WatchesRaft() bool { return slices.ContainsFunc(in.raft, in.watches) }

// WatchesRaftType is WatchesRaft for the messages of one type.
func (in *Injector) WatchesRaftType(name string) bool {
	return slices.ContainsFunc(in.raft, func(w *raftWatch) bool {
		return w.Fault.Trigger.Name == name && in.watches(w)
	})
}

func (in *Injector) watches(w *raftWatch) bool {
	return w.group != "" || !w.triggered && w.due != never && !in.disarmed
}

// Raft hears of a raft message as it is sent, and returns its fate.
func (in *Injector) Raft(m RaftMessage) (fate Fate) {
	for _, w := range in.raft {
		f := w.Fault
		switch {
		case f.Trigger.Name != m.Type || !in.watches(w):
		case w.triggered:
			if w.group == m.Group {
				// Each has a lateness of its own, so that they overtake one another.
				in.seal(&fate, w.strike, time.Duration(w.rand.Int64N(int64(f.By)+1)))
			}
		case f.Trigger.Group == "" || f.Trigger.Group == m.Sort || f.Trigger.Group == m.Group:
			w.seen++
			if uint64(w.seen) == w.due {
				in.strikeRaft(w, m, &fate)
			}
		}
	}
	return fate
}

func (in *Injector) strikeRaft(w *raftWatch, m RaftMessage, fate *Fate) {
	f := w.Fault
	if !f.Kind.StrikesRaft() {
		in.trigger(w.strike, m.To, m.From)
		return
	}
	w.triggered = true
	in.fired(w.strike, m.From)
	in.seal(fate, w.strike, f.By)
	if f.For > 0 {
		w.group = m.Group
		in.hold(w.strike, f.For, func() { w.group = "" })
	}
}

// seal adds a fault's part to the fate of one message. Healing waits until that has been sent.
func (in *Injector) seal(fate *Fate, s *strike, lateness time.Duration) {
	switch s.Fault.Kind {
	case Delay:
		fate.Delay = max(fate.Delay, lateness)
	case Repeat:
		fate.Again = max(fate.Again, lateness)
	default:
		fate.Lost = true
	}
	s.End = max(s.End, in.world.Now()+lateness)
	in.busyUntil = max(in.busyUntil, s.End)
}

func (in *Injector) raftSeen(s *strike) int {
	return in.raft[slices.IndexFunc(in.raft, func(w *raftWatch) bool { return w.strike == s })].seen
}

package faults

import (
	"slices"
)

// Focus is a part of a cluster's life, on which a run may spend most of its faults.
type Focus string

// The focuses. The zero value is none.
const (
	Elections Focus = "elections"
	// LongJobs are restores, a coordinator's load, snapshots, repairs, compaction and checkpoints.
	LongJobs Focus = "long-jobs"
)

// Kinds lists the kinds of fault that suit the focus.
func (f Focus) Kinds() []Kind {
	switch f {
	case Elections:
		return []Kind{Kill, PowerOff, Partition, Pause, MoveLeader, Delay, Lose, Repeat}
	case LongJobs:
		return []Kind{Kill, Restart, Stall, MoveLeader, FailDisk, Rot}
	}
	return nil
}

// focused draws one of the faults that a run with a focus has for it. A third bring
// elections and long jobs about, and the others strike in the middle of them.
func (g generator) focused() (Fault, bool) {
	if g.percent(35) {
		return g.upset()
	}
	g.Moments = slices.DeleteFunc(slices.Clone(g.Moments), func(m Moment) bool { return m.Focus != g.Focus })
	f := Fault{Kind: g.among(g.Focus.Kinds()...)}
	if g.Focus == LongJobs && slices.Contains(g.Kinds, Stall) && g.percent(50) {
		f.Kind = Stall
	}
	if f.Kind == "" {
		return Fault{}, false
	}
	role, ok := g.moment(&f, func(m Moment) bool { return m.suits(f.Kind) })
	if !ok {
		return Fault{}, false
	}
	g.target(&f, role)
	g.amounts(&f)
	return f, true
}

// among picks one of some kinds that the run may have, or none.
func (g generator) among(kinds ...Kind) Kind {
	kinds = slices.DeleteFunc(kinds, func(k Kind) bool { return !slices.Contains(g.Kinds, k) })
	if len(kinds) == 0 {
		return ""
	}
	return oneOf(g.Rand, kinds...)
}

// suits reports whether a fault of some kind can strike at the moment.
func (m Moment) suits(kind Kind) bool {
	switch {
	case kind == Stall:
		return m.Stalls
	case kind.StrikesRaft():
		return m.Kind == OnRaft && (kind != Repeat || m.Name != raftSnapshot)
	}
	return true
}

// upset takes a leader away for about as long as it takes to replace it.
func (g generator) upset() (Fault, bool) {
	f := Fault{
		Trigger: Trigger{Kind: AtTime, Time: g.anyTime()},
		Kind:    g.among(MoveLeader, MoveLeader, Kill, PowerOff, Restart, Partition, Pause),
		Target:  Target{Role: oneOf(g.Rand, Leader, Coordinator, Controller)},
		For:     g.Between(g.ElectionTimeout, 3*g.ElectionTimeout),
	}
	return f, f.Kind != ""
}

package faults

import (
	"slices"
	"time"
)

// withSequels often follows a fault with one that makes use of it, and that one with another.
func (g generator) withSequels(first Fault) []Fault {
	sequels := []func(Fault) (Fault, bool){g.interruption, g.accomplice, g.afterDiskFault}
	// A sequel mostly shares its fault's trigger, which a line that begins with "then" cannot.
	if first.Trigger.Then {
		sequels = nil
	} else if g.percent(50) {
		sequels = append(sequels, g.slowFailover, g.inRecovery)
	}
	for _, sequel := range sequels {
		if f, ok := sequel(first); ok {
			return append([]Fault{first}, g.withSequels(f)...)
		}
	}
	return []Fault{first}
}

// interruption ends a long job cleanly while a fault has it stalled. A kill
// takes the job's task with it, but a handover or a clean stop must deal with it.
func (g generator) interruption(stall Fault) (Fault, bool) {
	inJob := slices.ContainsFunc(g.Moments, func(m Moment) bool {
		return m.Name == stall.Trigger.Name && m.Focus == LongJobs && m.Role != Client
	})
	if stall.Kind != Stall || !inJob || g.Focus == "" {
		return Fault{}, false
	}
	f := Fault{Trigger: stall.Trigger, Kind: g.among(MoveLeader, Restart), Target: Target{Role: This}}
	f.For = g.Between(5*time.Millisecond, stall.For)
	return f, f.Kind != ""
}

// accomplice strikes inside the window that a fault holds open, and is over
// before that closes. What was checked before the wait is then false, or true
// again by chance, when it is used.
func (g generator) accomplice(window Fault) (Fault, bool) {
	kind := g.among(Kill, PowerOff, Restart, Isolate, Partition, MoveLeader)
	if !slices.Contains([]Kind{Stall, Hold, SlowDisk, Delay, Repeat}, window.Kind) || kind == "" || g.percent(50) {
		return Fault{}, false
	}
	if window.Kind.StrikesRaft() {
		window.For = window.By
	}
	f := Fault{Trigger: window.Trigger, Kind: kind, Target: g.node(), For: g.Between(5*time.Millisecond, window.For)}
	// Only a handover changes a node's role and leaves its waiting tasks alive.
	// It also spares the connection on which a raft message is still to come.
	if slices.Contains(g.Kinds, MoveLeader) && (window.Kind.StrikesRaft() || g.percent(50)) {
		f.Kind = MoveLeader
	}
	spec, _ := g.language.spec(f.Kind)
	onClient := slices.ContainsFunc(g.Moments, func(m Moment) bool {
		return m.Name == f.Trigger.Name && m.Role == Client
	})
	if f.Trigger.onSomething() && (!onClient || !spec.has(NodesOnly)) && g.percent(85) {
		f.Target = Target{Role: This}
	}
	switch {
	case window.Kind == SlowDisk:
		f.Trigger.Time = min(f.Trigger.Time+g.Between(time.Millisecond, window.For), maxTime)
	case f.Trigger.Kind == OnReply && g.percent(60):
		f.Trigger.Kind = OnRequest // the answer that is held is then likely a refusal
	}
	return f, true
}

// unseats reports whether a fault takes a node away for long enough to be replaced.
func (g generator) unseats(f Fault) bool {
	away := slices.Contains([]Kind{Kill, PowerOff, Restart, Isolate, Partition, Pause}, f.Kind)
	return away && f.Target.Role != Client && f.For >= g.ElectionTimeout
}

// slowFailover slows every disk while the cluster gets over a loss, which
// stretches each step of an election into a window that requests can fall in.
func (g generator) slowFailover(loss Fault) (Fault, bool) {
	if !g.unseats(loss) || !slices.Contains(g.Kinds, SlowDisk) || g.percent(50) {
		return Fault{}, false
	}
	f := Fault{Trigger: loss.Trigger, Kind: SlowDisk, Target: Target{Role: All}}
	f.By = min(g.Between(g.ElectionTimeout/3, g.ElectionTimeout), maxSlowness)
	f.For = min(2*g.ElectionTimeout+3*f.By, maxTime)
	return f, true
}

// inRecovery strikes at one of the steps that a loss brings about: an election,
// a coordinator's load, or the recovery and catching up of the node that returns.
func (g generator) inRecovery(loss Fault) (Fault, bool) {
	f := Fault{Kind: g.among(Kill, PowerOff, PowerOff, PowerOff, Restart, MoveLeader, Isolate, Pause,
		Stall, SlowDisk, FillDisk, FailDisk, Delay, Lose)}
	if !g.unseats(loss) || f.Kind == "" {
		return Fault{}, false
	}
	role, ok := g.moment(&f, func(m Moment) bool { return m.Focus != "" && m.suits(f.Kind) })
	if !ok {
		return Fault{}, false
	}
	f.Trigger.Then, f.Trigger.Count = true, oneOf[uint64](g.Rand, 1, 1, 2, 3)
	if f.Kind != Stall && !f.Kind.StrikesRaft() {
		g.sometimesDelay(&f, 40)
	}
	g.target(&f, role)
	g.amounts(&f)
	return f, true
}

// afterDiskFault makes a node recover on its rotten or full disk, since only then
// does it read its log. Or it spreads rot to another node before the first is repaired.
func (g generator) afterDiskFault(harm Fault) (Fault, bool) {
	if harm.Kind != Rot && harm.Kind != FillDisk || g.percent(25) {
		return Fault{}, false
	}
	if harm.Kind == Rot && g.percent(45) {
		other := Target{Role: Node, Index: 1 + g.Rand.IntN(g.Nodes)}
		return Fault{Trigger: harm.Trigger, Kind: Rot, Target: other}, true
	}
	f := Fault{Trigger: harm.Trigger, Kind: g.among(Kill, PowerOff), For: g.length()}
	f.Target = oneOf(g.Rand, harm.Target, Target{Role: All})
	if harm.Kind == FillDisk {
		f.For = g.Between(time.Millisecond, max(harm.For/2, time.Millisecond))
	}
	return f, f.Kind != ""
}

package faults

import (
	"math/rand/v2"
	"slices"
	"time"
)

// An episode is a few faults that are drawn to work together. It is empty if the
// run lacks the kinds of fault or the moments that it needs.
type episode func(generator) []Fault

// drawDeck lists each sort of episode as many times as a run favours it. Most
// bugs need one sort many times, and some show only if another is absent.
func drawDeck(r *rand.Rand) []episode {
	deck := []episode{generator.anyFault}
	for _, sort := range []struct {
		draw   episode
		weight int
	}{
		{generator.anyFault, 12},
		{generator.lateRequest, 16},
		{generator.outlivedTerm, 3},
		{generator.troubledFailover, 7},
		{generator.crashInLongJob, 8},
		{generator.ambush, 4},
	} {
		deck = append(deck, slices.Repeat([]episode{sort.draw}, sort.weight*oneOf(r, 0, 1, 1, 1, 5))...)
	}
	return deck
}

func (g generator) episode(deck []episode) []Fault {
	if len(g.earlier) == 0 {
		if list := g.opening(); len(list) > 0 {
			return list
		}
	}
	// No other episode knows of a kind that was added, and whoever wrote one wants it tried.
	if added := g.addedKinds(); len(added) > 0 && g.percent(25) {
		return g.fault(oneOf(g.Rand, added...))
	}
	if g.Focus != "" && g.percent(75) {
		if f, ok := g.focused(); ok {
			return g.withSequels(f)
		}
	}
	if list := oneOf(g.Rand, deck...)(g); len(list) > 0 {
		return list
	}
	return g.anyFault()
}

// opening aims a run's first fault at the heart of the matter: a leader that
// dies in the middle of a transaction.
func (g generator) opening() []Fault {
	f := Fault{Kind: g.among(Kill, PowerOff), For: g.length()}
	role, ok := g.moment(&f, Moment.midTransaction)
	if !ok || f.Kind == "" {
		return nil
	}
	f.Target.Role = role
	return g.withSequels(f)
}

// anyFault draws the kind, the moment and the target independently.
func (g generator) anyFault() []Fault { return g.fault(g.kind()) }

// addedKinds are those of the run that the built-in language lacks.
func (g generator) addedKinds() (kinds []Kind) {
	for _, spec := range g.language.specs[g.language.builtIn:] {
		if slices.Contains(g.Kinds, spec.Kind) {
			kinds = append(kinds, spec.Kind)
		}
	}
	return kinds
}

func (g generator) fault(kind Kind) []Fault {
	f := Fault{Kind: kind}
	role, ok := g.trigger(&f)
	if !ok {
		return nil
	}
	g.target(&f, role)
	g.amounts(&f)
	return g.withSequels(f)
}

// lateRequest holds a request until its sender has given up, has sent it again,
// and has gone on to its next steps.
func (g generator) lateRequest() []Fault {
	f := Fault{Kind: g.among(Hold)}
	m, ok := g.pickMoment(func(m Moment) bool { return m.Kind == OnRequest && m.Name != PeerAPI })
	if !ok || f.Kind == "" {
		return nil
	}
	f.Trigger = g.occurrence(m)
	// The sender's next steps come at the pace of the work, which the count of its requests shows.
	pace := min(g.Span/time.Duration(max(m.Last, 1)), 500*time.Millisecond)
	f.For = min(g.patience(f.Trigger)+g.Between(pace/3, 3*pace), maxTime)
	return []Fault{f}
}

// outlivedTerm has a node hand over, and lead again, while one of its tasks
// waits. The task then finds its role as it was, though the term is another.
func (g generator) outlivedTerm() []Fault {
	wait := Fault{Kind: g.among(Stall)}
	_, ok := g.moment(&wait, func(m Moment) bool { return m.Stalls && m.Role != Client })
	if !ok || wait.Kind == "" || g.among(MoveLeader) == "" {
		return nil
	}
	away := g.Between(20*time.Millisecond, 300*time.Millisecond)
	wait.For = away + g.Between(40*time.Millisecond, 300*time.Millisecond)
	return []Fault{wait, {Trigger: wait.Trigger, Kind: MoveLeader, Target: Target{Role: This}, For: away}}
}

// troubledFailover takes a node away with work in hand, for long enough to be
// replaced, and strikes again while the cluster gets over that.
func (g generator) troubledFailover() []Fault {
	loss := Fault{Kind: g.among(Kill, PowerOff, Isolate, Partition, Partition, Pause)}
	role, ok := g.moment(&loss, func(m Moment) bool { return m.Kind == OnProbe && m.Role != Client && m.Focus == "" })
	if !ok || loss.Kind == "" {
		return nil
	}
	loss.Target.Role = role
	loss.For = g.Between(g.ElectionTimeout*5/4, 3*g.ElectionTimeout)
	if slow, ok := g.slowFailover(loss); ok {
		return []Fault{loss, slow}
	}
	if second, ok := g.inRecovery(loss); ok {
		return []Fault{loss, second}
	}
	return []Fault{loss}
}

// crashInLongJob stops a node for a moment in or just after a step that changes its files.
func (g generator) crashInLongJob() []Fault {
	f := Fault{Kind: g.among(PowerOff, PowerOff, PowerOff, Kill), Target: Target{Role: This}, For: g.blink()}
	_, ok := g.moment(&f, func(m Moment) bool { return m.Focus == LongJobs && m.Role != Client })
	if !ok || f.Kind == "" {
		return nil
	}
	g.sometimesDelay(&f, 60)
	return []Fault{f}
}

// ambush waits at a few probes that are seldom reached. Code that seldom runs is
// seldom struck by chance, and a fault that never fires costs nothing.
func (g generator) ambush() (list []Fault) {
	const tries = 2
	for range tries {
		f := Fault{Kind: g.among(Kill, PowerOff, MoveLeader, Isolate), Target: Target{Role: This}, For: g.blink()}
		_, ok := g.moment(&f, func(m Moment) bool { return m.Kind == OnProbe && m.Role != Client && m.rare() })
		if ok && f.Kind != "" {
			g.sometimesDelay(&f, 30)
			list = append(list, f)
		}
	}
	return list
}

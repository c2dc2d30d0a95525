package faults

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/oncesim/oncesim/sim"
)

// Profile tells the generator what a run is like, so that it can aim.
type Profile struct {
	// Nodes is 0 if their ids are not known.
	Nodes int
	// Count is how many faults to write. Kinds are all that may appear: those that
	// are wanted, and that the cluster can bear.
	Count int
	Kinds []Kind
	// Span is how long the workload runs.
	Span time.Duration
	// Durations cluster around these, where the races are.
	ElectionTimeout, RequestTimeout time.Duration
	// LaggingBrokers allows the answers of a broker that is behind on topics or leader epochs.
	LaggingBrokers bool
	// Moments are the probes and messages that a fault can wait for.
	Moments []Moment
	// Focus, if set, gets most of the faults.
	Focus Focus
}

// Moment is something that happens in a run, and how often.
type Moment struct {
	// Kind is OnProbe, OnRaft, or OnRequest for both a request and its reply.
	Kind TriggerKind
	Name string
	// Group is that of an OnRaft trigger.
	Group string
	// Focus is the one that the moment is part of, if any.
	Focus Focus
	// The occurrence that a fault waits for is drawn from 1 to Last.
	Last int
	// Weight is how likely the moment is to be picked, relative to the others.
	Weight int
	// Stalls is true of a probe at which the task can wait.
	Stalls bool
	// Role is what the machine is when this happens. Empty means [This].
	Role Role
}

// midTransaction reports whether a crash at this moment takes down a leader
// with work in hand.
func (m Moment) midTransaction() bool { return m.Role == Leader || m.Role == Coordinator }

// Generate is [Language.Generate] in the built-in language.
func Generate(seed uint64, p Profile) []Fault { return Builtin().Generate(seed, p) }

// Generate expands a seed into faults of the profile's kinds, each of which the
// language must have. Each fault has its own random stream.
func (l *Language) Generate(seed uint64, p Profile) []Fault {
	if len(p.Kinds) == 0 {
		return nil
	}
	streams := sim.NewStreams(seed)
	var list []Fault
	for i := range p.Count {
		dice := Dice{Profile: p, Rand: streams.Rand("generate " + strconv.Itoa(i))}
		g := generator{Dice: dice, language: l, earlier: list}
		if f, ok := g.fault(); ok {
			list = append(list, f)
		}
	}
	return list
}

type generator struct {
	Dice
	language *Language
	earlier  []Fault
}

func oneOf[T any](r *rand.Rand, values ...T) T { return values[r.IntN(len(values))] }

func (g generator) fault() (Fault, bool) {
	if f, ok := g.opening(); ok {
		return f, true
	}
	if f, ok := g.focused(); ok {
		return f, true
	}
	if f, ok := g.accomplice(); ok {
		return f, true
	}
	if f, ok := g.slowFailover(); ok {
		return f, true
	}
	if f, ok := g.afterDiskFault(); ok {
		return f, true
	}
	f := Fault{Kind: g.kind()}
	role, ok := g.trigger(&f)
	if !ok {
		return Fault{}, false
	}
	g.target(&f, role)
	g.amounts(&f)
	return f, true
}

// opening aims a run's first fault at the heart of the matter: a leader that
// dies in the middle of a transaction.
func (g generator) opening() (Fault, bool) {
	crashes := slices.DeleteFunc(slices.Clone(g.Kinds), func(k Kind) bool { return k != Kill && k != PowerOff })
	if len(g.earlier) > 0 || len(crashes) == 0 {
		return Fault{}, false
	}
	f := Fault{Kind: oneOf(g.Rand, crashes...), For: g.length()}
	role, ok := g.moment(&f, Moment.midTransaction)
	f.Target.Role = role
	return f, ok
}

// accomplice strikes inside the window that the last fault holds open, and is
// over before that closes. What was checked before the wait is then false, or
// true again by chance, when it is used.
func (g generator) accomplice() (Fault, bool) {
	if len(g.earlier) == 0 {
		return Fault{}, false
	}
	window := g.earlier[len(g.earlier)-1]
	kinds := slices.DeleteFunc(slices.Clone(g.Kinds), func(k Kind) bool {
		return !slices.Contains([]Kind{Kill, PowerOff, Restart, Isolate, Partition, MoveLeader}, k)
	})
	if !slices.Contains([]Kind{Stall, Hold, SlowDisk, Delay, Repeat}, window.Kind) || len(kinds) == 0 || g.percent(50) {
		return Fault{}, false
	}
	if window.Kind.StrikesRaft() {
		window.For = window.By
	}
	f := Fault{Trigger: window.Trigger, Kind: oneOf(g.Rand, kinds...), Target: g.node(), For: g.Between(5*time.Millisecond, window.For)}
	// Only a handover changes a node's role and leaves its waiting tasks alive.
	// It also spares the connection on which a raft message is still to come.
	if slices.Contains(kinds, MoveLeader) && (window.Kind.StrikesRaft() || g.percent(50)) {
		f.Kind = MoveLeader
	}
	spec, _ := g.language.spec(f.Kind)
	onClient := slices.ContainsFunc(g.Moments, func(m Moment) bool { return m.Name == f.Trigger.Name && m.Role == Client })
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

// slowFailover slows every disk while the cluster gets over the last fault, which
// stretches each step of an election into a window that requests can fall in.
func (g generator) slowFailover() (Fault, bool) {
	if len(g.earlier) == 0 || !slices.Contains(g.Kinds, SlowDisk) {
		return Fault{}, false
	}
	loss := g.earlier[len(g.earlier)-1]
	if !slices.Contains([]Kind{Kill, PowerOff, Isolate, Partition, Pause}, loss.Kind) || loss.For < g.ElectionTimeout || g.percent(55) {
		return Fault{}, false
	}
	by := min(g.Between(g.ElectionTimeout/4, g.ElectionTimeout), maxSlowness)
	return Fault{Trigger: loss.Trigger, Kind: SlowDisk, Target: Target{Role: All}, By: by, For: min(2*g.ElectionTimeout+3*by, maxTime)}, true
}

// afterDiskFault makes a node recover on its rotten or full disk, since only then
// does it read its log. Or it spreads rot to another node before the first is repaired.
func (g generator) afterDiskFault() (Fault, bool) {
	if len(g.earlier) == 0 {
		return Fault{}, false
	}
	last := g.earlier[len(g.earlier)-1]
	if last.Kind != Rot && last.Kind != FillDisk || g.percent(25) {
		return Fault{}, false
	}
	if last.Kind == Rot && g.percent(45) {
		return Fault{Trigger: last.Trigger, Kind: Rot, Target: Target{Role: Node, Index: 1 + g.Rand.IntN(g.Nodes)}}, true
	}
	crashes := slices.DeleteFunc(slices.Clone(g.Kinds), func(k Kind) bool { return k != Kill && k != PowerOff })
	if len(crashes) == 0 {
		return Fault{}, false
	}
	f := Fault{Trigger: last.Trigger, Kind: oneOf(g.Rand, crashes...), For: g.length()}
	f.Target = oneOf(g.Rand, last.Target, Target{Role: All})
	if last.Kind == FillDisk {
		f.For = g.Between(time.Millisecond, max(last.For/2, time.Millisecond))
	}
	return f, true
}

func (g generator) kind() Kind {
	// Faults that strike one message or task are cheap and need many tries.
	kinds := slices.Clone(g.Kinds)
	for _, kind := range g.Kinds {
		switch kind {
		case Hold, Fail:
			kinds = append(kinds, kind, kind, kind)
		case Kill, PowerOff, Stall, Drop, Delay, Lose:
			kinds = append(kinds, kind, kind)
		default:
		}
	}
	return oneOf(g.Rand, kinds...)
}

// trigger sets the fault's trigger, and returns the role of the machine on
// which it will happen, if there is one.
func (g generator) trigger(f *Fault) (Role, bool) {
	switch {
	case f.Kind == Stall || f.Kind.StrikesRaft():
		return g.moment(f, func(m Moment) bool { return m.suits(f.Kind) })
	case f.Kind == Hold || f.Kind == Drop:
		return g.moment(f, func(m Moment) bool { return m.Kind == OnRequest })
	case len(g.earlier) > 0 && g.percent(20):
		g.followUp(f)
		return "", true
	case f.Kind != Roll && f.Kind != Reseed && g.percent(70):
		if role, ok := g.moment(f, func(Moment) bool { return true }); ok {
			if g.percent(25) {
				f.Trigger.Time = g.Between(100*time.Microsecond, 30*time.Millisecond)
			}
			return role, true
		}
	}
	f.Trigger = Trigger{Kind: AtTime, Time: g.anyTime()}
	return "", true
}

func (g generator) anyTime() time.Duration {
	return time.Duration(g.Rand.Int64N(g.Span.Milliseconds()+1)) * time.Millisecond
}

// followUp strikes while the cluster deals with an earlier fault, or just as it
// recovers from one.
func (g generator) followUp(f *Fault) {
	first := oneOf(g.Rand, g.earlier...)
	f.Trigger = first.Trigger
	f.Trigger.Time += oneOf(g.Rand, 0, g.ElectionTimeout, first.For) + g.Between(time.Millisecond, g.ElectionTimeout)
	f.Trigger.Time = min(f.Trigger.Time, maxTime)
}

func (g generator) moment(f *Fault, suits func(Moment) bool) (Role, bool) {
	var chosen Moment
	total := 0
	for _, m := range g.Moments {
		if m.Weight > 0 && suits(m) {
			if total += m.Weight; g.Rand.IntN(total) < m.Weight {
				chosen = m
			}
		}
	}
	if total == 0 {
		return "", false
	}
	f.Trigger = Trigger{Kind: chosen.Kind, Name: chosen.Name, Group: chosen.Group}
	f.Trigger.Count = uint64(1 + g.Rand.IntN(max(chosen.Last, 1)))
	if chosen.Kind == OnRequest && g.percent(40) {
		f.Trigger.Kind = OnReply
	}
	if chosen.Role == "" {
		return This, true
	}
	return chosen.Role, true
}

func (g generator) target(f *Fault, scene Role) {
	spec, _ := g.language.spec(f.Kind)
	if !spec.has(HasTarget) {
		return
	}
	clientsToo := !spec.has(NodesOnly) && f.Kind != Wipe
	switch {
	case !spec.has(OneNode) && g.percent(chanceOfAll(f.Kind)):
		f.Target.Role = All
	case scene != "" && (scene != Client || clientsToo) && g.percent(65):
		f.Target.Role = scene
	case clientsToo && g.percent(20):
		f.Target.Role = Client
	default:
		f.Target = g.node()
	}
	if f.Target.Role == Node && f.Kind == Wipe {
		// A role can fall back on the minority that is already damaged.
		f.Target = Target{Role: Any}
	}
	if spec.has(hasTo) {
		f.To = oneOf(g.Rand, Target{Role: All}, Target{Role: All}, Target{Role: Client}, g.node())
		if f.To == f.Target {
			f.To = Target{Role: All}
		}
		if g.percent(50) {
			f.Target, f.To = f.To, f.Target
		}
	}
}

// chanceOfAll is low for the faults that stop all work while they last.
func chanceOfAll(kind Kind) int {
	switch kind {
	case Clog, Reset, SlowDisk:
		return 40
	case PowerOff:
		return 25
	case Kill, Jump:
		return 8
	case Block:
		return 0
	default:
		return 3
	}
}

func (g generator) node() Target {
	role := oneOf(g.Rand, Leader, Leader, Coordinator, Coordinator, Controller, Follower, Node, Node)
	if role == Node && g.Nodes == 0 {
		return Target{Role: Any}
	}
	if role == Node {
		return Target{Role: Node, Index: 1 + g.Rand.IntN(g.Nodes)}
	}
	return Target{Role: role}
}

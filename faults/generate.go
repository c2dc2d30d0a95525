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

// rare reports whether a run has the moment once or twice, if at all.
func (m Moment) rare() bool { return m.Last <= 2 }

// Generate is [Language.Generate] in the built-in language.
func Generate(seed uint64, p Profile) []Fault { return Builtin().Generate(seed, p) }

// Generate expands a seed into faults of the profile's kinds, each of which the
// language must have. Each episode of faults has its own random stream.
func (l *Language) Generate(seed uint64, p Profile) []Fault {
	if len(p.Kinds) == 0 {
		return nil
	}
	streams := sim.NewStreams(seed)
	deck := drawDeck(streams.Rand("generate deck"))
	var list []Fault
	// An episode may be empty, so there are only so many attempts.
	for i := 0; i < p.Count && len(list) < p.Count; i++ {
		dice := Dice{Profile: p, Rand: streams.Rand("generate " + strconv.Itoa(i))}
		g := generator{Dice: dice, language: l, earlier: list}
		list = append(list, g.episode(deck)...)
	}
	return list[:min(len(list), p.Count)]
}

type generator struct {
	Dice
	language *Language
	earlier  []Fault
}

func oneOf[T any](r *rand.Rand, values ...T) T { return values[r.IntN(len(values))] }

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
			g.sometimesDelay(f, 25)
			return role, true
		}
	}
	f.Trigger = Trigger{Kind: AtTime, Time: g.anyTime()}
	return "", true
}

// sometimesDelay moves a fault off its moment, into the steps that follow it and have no probe.
func (g generator) sometimesDelay(f *Fault, chance int) {
	if g.percent(chance) {
		f.Trigger.Time = g.Between(100*time.Microsecond, 30*time.Millisecond)
	}
}

func (g generator) anyTime() time.Duration {
	return time.Duration(g.Rand.Int64N(g.Span.Milliseconds()+1)) * time.Millisecond
}

// followUp strikes while the cluster deals with an earlier fault, or just as it
// recovers from one.
func (g generator) followUp(f *Fault) {
	i := g.Rand.IntN(len(g.earlier))
	for g.earlier[i].Trigger.Then {
		i--
	}
	first := g.earlier[i]
	f.Trigger = first.Trigger
	f.Trigger.Time += oneOf(g.Rand, 0, g.ElectionTimeout, first.For) + g.Between(time.Millisecond, g.ElectionTimeout)
	f.Trigger.Time = min(f.Trigger.Time, maxTime)
}

// pickMoment draws by weight among the moments that suit.
func (g generator) pickMoment(suits func(Moment) bool) (chosen Moment, ok bool) {
	total := 0
	for _, m := range g.Moments {
		if m.Weight == 0 || !suits(m) {
			continue
		}
		total += m.Weight
		if g.Rand.IntN(total) < m.Weight {
			chosen = m
		}
	}
	return chosen, total > 0
}

func (g generator) occurrence(m Moment) Trigger {
	return Trigger{Kind: m.Kind, Name: m.Name, Group: m.Group, Count: uint64(1 + g.Rand.IntN(max(m.Last, 1)))}
}

// moment sets the fault's trigger to a moment that suits, and returns the role of the machine there.
func (g generator) moment(f *Fault, suits func(Moment) bool) (Role, bool) {
	chosen, ok := g.pickMoment(suits)
	if !ok {
		return "", false
	}
	f.Trigger = g.occurrence(chosen)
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

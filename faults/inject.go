package faults

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// retryInterval is how often a fault whose target is missing looks again.
const retryInterval = 50 * time.Millisecond

// Cluster is the system under test, as an [Injector] needs it. Every field
// but Pieces, Losable and State must be set, and none of the functions waits.
type Cluster struct {
	// Nodes lists the nodes by id, and Clients the clients that faults may strike.
	Nodes   func() []*sim.Machine
	Clients func() []*sim.Machine
	// Node may be nil. It finds a node, where ids are not 1, 2, 3 and so on.
	Node func(id int) *sim.Machine
	// Standing says for each node how well it fits Leader, Coordinator,
	// Controller or Follower. Higher is better, and zero is not at all.
	Standing func(Target) []int
	// KeepDown keeps a machine's process from being restarted until release.
	KeepDown func(*sim.Machine) (release func())
	// Crashing announces that these machines are about to lose their processes.
	Crashing func([]*sim.Machine)
	// Stop ends the process cleanly, and calls done once it has gone.
	Stop func(m *sim.Machine, done func())
	// Freeze pauses the live process until thaw.
	Freeze func(*sim.Machine) (thaw func())
	// MoveLeadership hands over all that a node leads. It returns the way back,
	// or nil if there was nothing to hand over.
	MoveLeadership func(from, to *sim.Machine) (back func())
	// RotOptions says what bit rot may touch on a node.
	RotOptions func(*sim.Machine) sim.RotOptions
	// Pieces names the replicated pieces of data, such as partitions, that a node
	// loses with one byte of a file. If they are not known, all count as lost.
	Pieces func(m *sim.Machine, file string, offset int64) (pieces []uint64, known bool)
	// Losable picks the files whose loss a node can notice.
	Losable func(file string) bool
	// State is what faults get as [Strike.Cluster].
	State any
}

// Injector carries out a script's faults. Its owner calls [Injector.Probe],
// [Injector.Message], [Injector.Raft] and [Injector.BeforeStep].
type Injector struct {
	language *Language
	world    *sim.World
	cluster  Cluster
	workload any
	strikes  []*strike

	byEvent   []*strike // still to come, in order
	byProbe   map[string][]*strike
	byMessage map[message]*messageWatch
	raft      []*raftWatch
	probeHits map[string]int
	calls     map[callWay]int

	effects []*effect
	cuts    []*cut
	drift   map[*sim.Machine]int
	disks   diskHarm
	skew    time.Duration

	busyUntil        time.Duration
	disarmed, healed bool
}

// strike is one fault in the course of a run.
type strike struct {
	Outcome
	triggered bool
	// due is the occurrence of an "on" trigger at which it strikes.
	due uint64
	// next is the fault below, if that begins with "then".
	next *strike
	// scene holds the machines on which the trigger happened, "this" first.
	scene []*sim.Machine
	rand  *rand.Rand
	// timer is that of a fault that is set for a time.
	timer host.Timer
}

// effect is something that a fault did and that must be undone.
type effect struct {
	strike *strike
	undo   func()
	// keepsDown is the machine that stays down until then, if any.
	keepsDown *sim.Machine
	// keepsStale is the node whose metadata stays as it was until then, if any.
	keepsStale *sim.Machine
}

// NewInjector is [Language.NewInjector] in the built-in language.
func NewInjector(world *sim.World, cluster Cluster, list []Fault) *Injector {
	return Builtin().NewInjector(world, cluster, list, nil)
}

// NewInjector arms the faults, each of which must pass [Language.Validate].
// The workload is only passed on, as [Strike.Workload].
func (l *Language) NewInjector(world *sim.World, cluster Cluster, list []Fault, workload any) *Injector {
	in := &Injector{
		language: l, world: world, cluster: cluster, workload: workload,
		byProbe: map[string][]*strike{}, byMessage: map[message]*messageWatch{},
		probeHits: map[string]int{}, calls: map[callWay]int{}, drift: map[*sim.Machine]int{},
	}
	for _, f := range list {
		in.arm(f)
	}
	return in
}

func (in *Injector) arm(f Fault) {
	// The stream ignores amounts, so that shortening a fault keeps its victim.
	s := &strike{Outcome: Outcome{Fault: f}, rand: in.world.Rand("fault " + f.Trigger.String() + string(f.Kind))}
	s.due = f.Trigger.Count
	if f.Trigger.Then && len(in.strikes) > 0 {
		s.due = never
		in.strikes[len(in.strikes)-1].next = s
	}
	in.strikes = append(in.strikes, s)
	switch t := f.Trigger; t.Kind {
	case AtTime:
		in.setTimer(s, t.Time)
	case AtEvent:
		in.byEvent = append(in.byEvent, s)
		slices.SortStableFunc(in.byEvent, func(a, b *strike) int { return cmp.Compare(a.Fault.Trigger.Count, b.Fault.Trigger.Count) })
	case OnProbe:
		in.byProbe[t.Name] = append(in.byProbe[t.Name], s)
	case OnRequest, OnReply:
		in.watchMessage(s)
	case OnCall, OnReturn: // Call looks through all
	case OnRaft:
		in.raft = append(in.raft, &raftWatch{strike: s})
	}
}

// BeforeStep fires the faults that are due at the world's next event.
func (in *Injector) BeforeStep() {
	for len(in.byEvent) > 0 && in.byEvent[0].Fault.Trigger.Count <= in.world.Events()+1 {
		s := in.byEvent[0]
		in.byEvent = in.byEvent[1:]
		s.triggered = true
		in.attempt(s)
	}
}

// Probe is the world's probe hook.
func (in *Injector) Probe(hit sim.ProbeHit) (stall time.Duration) {
	waiting := in.byProbe[hit.Name]
	if len(waiting) == 0 || in.disarmed {
		return 0
	}
	in.probeHits[hit.Name] = hit.Count
	for _, s := range waiting {
		switch {
		case s.triggered || s.due > uint64(hit.Count):
		case s.Fault.Kind != Stall:
			in.trigger(s, hit.Process.Machine())
		case hit.CanStall:
			s.triggered = true
			in.fired(s, hit.Process.Machine())
			stall = max(stall, s.Fault.For)
		}
	}
	return stall
}

func (in *Injector) trigger(s *strike, scene ...*sim.Machine) {
	s.triggered, s.scene = true, scene
	if delay := s.Fault.Trigger.Time; delay > 0 {
		in.busyUntil = max(in.busyUntil, in.world.Now()+delay)
		in.world.After(delay, func() { in.attempt(s) })
		return
	}
	in.attempt(s)
}

// attempt strikes now, or as soon as there is something to strike.
func (in *Injector) attempt(s *strike) {
	if in.healed && s.Fault.Kind != Reseed {
		s.Reason = cmp.Or(s.Reason, "its moment came after healing")
		return
	}
	err := in.act(s)
	if err == nil {
		return
	}
	s.Reason = err.Error()
	if !errors.As(err, new(neverError)) {
		in.world.After(retryInterval, func() { in.attempt(s) })
	}
}

// fired records that s is about to take effect on some machines.
func (in *Injector) fired(s *strike, machines ...*sim.Machine) {
	if s.next != nil && !s.Fired {
		in.startCount(s.next)
	}
	now := in.world.Now()
	s.Fired, s.Event, s.Start, s.End, s.Reason = true, in.world.Events(), now, now+s.Fault.For, ""
	if s.Fault.Trigger.Kind == AtEvent {
		s.Event = max(s.Event, s.Fault.Trigger.Count)
	}
	for _, m := range machines {
		s.Machines = append(s.Machines, m.Name())
	}
	in.busyUntil = max(in.busyUntil, s.End)
	if in.world.Tracing() {
		in.world.Trace("", "fault", "line", s.Fault.String(), "strikes", strings.Join(s.Machines, ","))
	}
}

// hold keeps an effect in force for d, or until healing if d is zero.
func (in *Injector) hold(s *strike, d time.Duration, undo func()) *effect {
	e := &effect{strike: s, undo: undo}
	in.effects = append(in.effects, e)
	if d > 0 {
		in.busyUntil = max(in.busyUntil, in.world.Now()+d)
		in.world.After(d, func() { in.end(e) })
	}
	return e
}

func (in *Injector) end(e *effect) {
	i := slices.Index(in.effects, e)
	if i < 0 {
		return
	}
	in.effects = slices.Delete(in.effects, i, i+1)
	e.strike.End = in.world.Now()
	if in.world.Tracing() && !slices.ContainsFunc(in.effects, func(o *effect) bool { return o.strike == e.strike }) {
		in.world.Trace("", "fault-over", "line", e.strike.Fault.String())
	}
	e.undo()
}

// later runs the next step of a fault after d, unless healing comes first.
func (in *Injector) later(d time.Duration, step func()) {
	in.busyUntil = max(in.busyUntil, in.world.Now()+d)
	in.world.After(d, func() {
		if !in.healed {
			step()
		}
	})
}

// Heal ends the time of faults. It waits for those that are set for a later
// time and those that last a stated time, undoes all others, and calls done.
func (in *Injector) Heal(done func()) {
	pending := func(s *strike) bool { return s.Fault.Trigger.Kind == AtTime && !s.triggered }
	in.disarmed = !slices.ContainsFunc(in.strikes, pending)
	if !in.disarmed || in.busyUntil >= in.world.Now() {
		in.world.At(in.busyUntil+time.Millisecond, func() { in.Heal(done) })
		return
	}
	in.healed = true
	in.world.Trace("", "heal")
	for len(in.effects) > 0 {
		in.end(in.effects[0])
	}
	for _, m := range in.cluster.Nodes() {
		m.Disk().Heal()
	}
	done()
}

// ClockSkew bounds how far faults have moved any clock from the true time.
func (in *Injector) ClockSkew() time.Duration {
	skew := in.skew
	for _, o := range in.Outcomes() {
		if o.Fired && o.Fault.Kind == Drift {
			skew += (o.End - o.Start) / 100 * time.Duration(max(o.Fault.Percent, -o.Fault.Percent))
		}
	}
	return skew
}

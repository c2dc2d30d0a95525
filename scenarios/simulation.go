package scenarios

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/cluster"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/scenarios/internal/workload"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// phase is what a run is waiting for.
type phase string

const (
	phaseSetup    phase = "setup"
	phaseFaults   phase = "faults"
	phaseFinish   phase = "work"
	phaseRead     phase = "final read"
	phaseExam     phase = "exam"
	phaseReplicas phase = "replica comparison"
)

type step struct {
	phase phase
	run   func(host.Host) error
}

// work is what the clients of a run do, in the phases of a [workload.Run].
type work interface {
	Setup(host.Host) error
	Start()
	Finish(host.Host) error
	FinalRead(host.Host) error
	Pending() string
	History() *model.History
}

// simulation is one run in progress.
type simulation struct {
	plan
	world    *sim.World
	cluster  *cluster.Cluster
	injector *faults.Injector
	work     work
	// step runs the next event, and beforeHealing may put healing off.
	step          func() bool
	beforeHealing func(heal func())
	// driver runs the phases, on a machine that no fault strikes.
	driver host.Host
	watch  func(*sim.World)
	// listeners hear of the run, before the injector does.
	listeners []tap.Listener

	phase    phase
	healed   bool
	healing  host.Signal
	deadline host.Timer
	replicas cluster.Comparison
	// replacesDisks is set once the run has stopped waiting for a slow scrub.
	replacesDisks bool
	over          bool
	// failure is what ended the run early, or a difference between replicas.
	failure *failure
}

func newSimulation(p plan) *simulation {
	s := &simulation{plan: p, phase: phaseSetup, world: sim.New(p.script.Seed, p.worldConfig())}
	s.cluster = cluster.New(s.world, p.values.Int("nodes"), p.brokerConfig(), p.values.Millis("restart-delay-ms"))
	s.injector = faults.NewInjector(s.world, s.cluster.ForFaults(), p.script.Faults)
	s.step, s.beforeHealing = s.world.Step, func(heal func()) { heal() }
	s.work = p.newWork(s)
	s.drive(phaseSetup)
	s.cluster.OnMachine = s.injector.MachineAdded
	s.cluster.OnLeaderKilled = func() { s.world.After(0, func() { s.driver.Probe(LeaderKilledMidTxn) }) }
	s.cluster.OnVoteForgotten = func(m *sim.Machine) { s.judgeRecovery(m, "had forgotten a term in which it voted") }
	s.world.At(p.faultTime(), func() { s.beforeHealing(func() { s.injector.Heal(s.startHealing) }) })
	return s
}

func (s *simulation) newWorkload() work {
	return s.scenario.New(workload.Env{
		Bootstrap:      s.cluster.Addresses(),
		Values:         workload.Values(s.values),
		Clock:          s.world.Now,
		Processes:      s.cluster,
		ProducerExpiry: s.values.Millis("producer-expiry-ms"),
		Prompt:         s.promptWrite(),
		Relieve:        s.cluster.Relieve,
	})
}

// run steps the world until the run is over, or lastEvent if that is not zero.
func (s *simulation) run(lastEvent uint64) {
	defer func() {
		if r := recover(); r != nil {
			s.fail(panicked("the simulator", &sim.PanicError{Task: "a callback", Value: r, Stack: debug.Stack()}))
		}
	}()
	triggers := func(h tap.Header) sim.Action { return s.injector.Message(h.Conn, h.Dir, h.Key) }
	tap.Attach(s.world, append(s.listeners, tap.Listener{Probe: s.probe, Exit: s.exited, Header: triggers})...)
	if s.watch != nil {
		s.watch(s.world)
	}
	var budget uint64
	for !s.over && (lastEvent == 0 || s.world.Events() < lastEvent) {
		if s.world.Events() >= budget {
			if budget = s.eventBudget(s.world.Now()); s.world.Events() >= budget {
				s.fail(stuck(s.phase, fmt.Sprintf("the run spent its budget of %d events in %v", budget, s.world.Now().Round(time.Millisecond)), s.awaited()))
				return
			}
		}
		s.injector.BeforeStep()
		if s.world.Events()+1 == lastEvent {
			breakpoint(s)
		}
		if !s.step() {
			panic("no event is left, not even the deadline")
		}
		if s.watch != nil {
			s.watch(s.world)
		}
	}
}

// drive takes the run through its phases, from the given one on.
func (s *simulation) drive(from phase) {
	machine := s.world.Machine("driver")
	machine.Kill()
	s.driver = machine.Run(func(h host.Host) {
		steps := []step{
			{phaseSetup, s.work.Setup},
			{phaseFaults, s.workUnderFaults},
			{phaseFinish, s.work.Finish},
			{phaseRead, s.work.FinalRead},
			{phaseExam, s.examine},
			{phaseReplicas, s.compareReplicas},
		}
		for _, step := range steps[slices.IndexFunc(steps, func(st step) bool { return st.phase == from }):] {
			s.phase = step.phase
			h.Trace("phase", "name", string(s.phase))
			if err := step.run(h); err != nil {
				s.giveUp(wrongAnswer(s.phase, err))
				return
			}
			if s.failure != nil {
				break
			}
		}
		s.over = true
	}).Host()
}

func (s *simulation) workUnderFaults(h host.Host) error {
	s.work.Start()
	for !s.healed {
		s.healing.Wait(h, host.Forever)
	}
	return nil
}

func (s *simulation) startHealing() {
	s.healed = true
	s.healing.Broadcast()
	s.setDeadline()
}

func (s *simulation) setDeadline() {
	s.deadline = s.world.After(s.healTime(), func() {
		if s.phase == phaseReplicas && !s.replacesDisks && s.scrubMayBeLate() {
			s.replacesDisks = true
			s.setDeadline()
			return
		}
		s.giveUp(stuck(s.phase, fmt.Sprintf("%v after healing, the %s had not finished", s.healTime().Round(time.Second), s.phase), s.awaited()))
	})
}

// scrubMayBeLate reports whether rot may have lain unread for want of time. A
// scrub that had time enough and missed it leaves the run stuck.
func (s *simulation) scrubMayBeLate() bool {
	return slices.ContainsFunc(s.cluster.Nodes(), s.injector.HurtDisk) && 2*s.cluster.ScrubRound() > s.healTime()
}

// giveUp ends the run. If it is the work that failed, the final read still
// happens, because what the logs hold often names the cause.
func (s *simulation) giveUp(f *failure) {
	if s.phase != phaseFinish {
		s.fail(f)
		return
	}
	s.record(f)
	s.deadline.Stop()
	s.setDeadline()
	s.world.After(0, func() {
		s.cluster.EndClients()
		s.drive(phaseRead)
	})
}

func (s *simulation) awaited() string {
	if s.phase == phaseReplicas {
		return s.replicas.Waiting
	}
	return s.work.Pending()
}

// examine has a deadline of its own, since it waits for passes of compaction.
func (s *simulation) examine(h host.Host) error {
	run, ok := s.work.(*workload.Run)
	if !ok || !s.sitsExam() {
		return nil
	}
	s.deadline.Stop()
	s.setDeadline()
	return run.Examine(h)
}

func (s *simulation) compareReplicas(h host.Host) error {
	const firstWait, longestWait = 7 * time.Millisecond, 1777 * time.Millisecond
	s.cluster.EndClients()
	topics := s.work.History().Header.Topics
	compacted := func(name string) bool {
		return slices.ContainsFunc(topics, func(t model.Topic) bool { return t.Name == name && t.Compact })
	}
	lastRead := map[broker.TopicPartition]int64{}
	for _, op := range s.work.History().Ops {
		if op.Kind == model.Read && op.Final && len(op.Records) > 0 && !compacted(op.Topic) {
			lastRead[broker.TopicPartition{Topic: op.Topic, Partition: op.Partition}] = op.Records[len(op.Records)-1].Offset
		}
	}
	for wait := firstWait; ; wait = min(2*wait, longestWait) {
		// A node that finds damage as it reads exits, which must not unwind this task.
		s.replicas = cluster.Comparison{Waiting: "a node exited while its records were read"}
		s.world.After(0, func() {
			s.replicas = s.cluster.CompareReplicas(compacted, lastRead)
			if m := s.replicas.Damaged; m != nil && s.replacesDisks && s.injector.HurtDisk(m) {
				s.cluster.ReplaceDisk(m)
			}
		})
		h.Sleep(wait)
		if s.replicas.Difference != "" {
			s.fail(diverged(s.replicas.Difference))
		}
		if s.replicas.Waiting == "" {
			return nil
		}
	}
}

func (s *simulation) mayHaveLostData(m *sim.Machine) bool {
	return s.injector.HurtDisk(m) || !s.values.On("fsync")
}

// probe also judges a node that gives its data up as it starts, which it does
// without exiting.
func (s *simulation) probe(hit sim.ProbeHit) time.Duration {
	if hit.Name == "recovery.damage-found" {
		s.judgeRecovery(hit.Process.Machine(), "found its data damaged")
	}
	return s.injector.Probe(hit)
}

func (s *simulation) judgeRecovery(m *sim.Machine, loss string) {
	if !s.mayHaveLostData(m) {
		s.fail(recoveredBadly(m.Name(), loss))
	}
}

// exited judges a process that ended itself. Only trouble with its disk is a
// reason for a node to: a rebuild from peers must not hide a bug in recovery.
func (s *simulation) exited(p *sim.Process, cause error) {
	m := p.Machine()
	if panicErr, ok := errors.AsType[*sim.PanicError](cause); ok {
		s.fail(panicked(m.Name(), panicErr))
		return
	}
	if !s.mayHaveLostData(m) || !slices.Contains(s.cluster.Nodes(), m) {
		s.fail(exitedForNothing(m.Name(), cause))
		return
	}
	s.cluster.Exited(m)
}

func (s *simulation) fail(f *failure) {
	s.record(f)
	s.over = true
}

// record keeps the first failure: later ones are likely to follow from it.
func (s *simulation) record(f *failure) {
	if s.failure == nil {
		f.Summary += fmt.Sprintf(" (event %d)", s.world.Events())
		s.failure = f
		s.world.Trace("", "failure", "summary", f.Summary)
	}
}

func (s *simulation) describe() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s seed %d after event %d, at %.6fs, phase: %s\n", s.script.Scenario, s.script.Seed, s.world.Events(), s.world.Now().Seconds(), s.phase)
	for _, o := range s.injector.Outcomes() {
		if o.Fired && o.End >= s.world.Now() {
			fmt.Fprintf(&b, "in force: %s  [%s]\n", o.Fault, strings.Join(o.Machines, ","))
		}
	}
	return b.String() + s.cluster.Describe()
}

package scenarios

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/cluster"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim/host"
)

// The phases of a run, in order. The cluster names those of its audit.
const (
	phaseSetup  = "setup"
	phaseFaults = "faults"
	phaseDrain  = "work"
	phaseRead   = "final read"
	phaseAudit  = "audit"
)

// progress is where a run stands in its phases.
type progress struct {
	phase string
	// driver runs the phases, on a machine that no fault strikes.
	driver host.Host
	// postponed counts those who keep the faults from healing. The clock is one.
	postponed int
	healed    bool
	healing   host.Signal
	deadline  host.Timer
	// startClock starts the time of faults beside a real cluster or program, whose setup may take any time.
	startClock func()
	// budget is the number of events at which to ask for the event budget again.
	budget uint64
}

type phase struct {
	name string
	run  func(host.Host) error
}

func (r *runner) begin() {
	// A simulated cluster is founded and the topics are created within this time.
	const setupTime = 2 * time.Second
	r.drive(phaseSetup)
	if r.real == nil && r.workPlan.Speed == 0 {
		r.world.At(setupTime+r.values.WorkTime(), r.PostponeHealing())
		return
	}
	startFaults, heal := r.injector.StopClock(), r.PostponeHealing()
	r.startClock = func() {
		startFaults()
		r.world.After(r.values.WorkTime(), heal)
	}
	if r.real == nil {
		r.env.StartFaults = r.startClock
	}
}

// drive takes the run through its phases, from the given one on.
func (r *runner) drive(from string) {
	phases := []phase{
		{phaseSetup, r.setUp},
		{phaseFaults, r.workUnderFaults},
		{phaseDrain, r.workload.Drain},
		{phaseRead, r.finalRead},
		{phaseAudit, r.audit},
	}
	phases = phases[slices.IndexFunc(phases, func(p phase) bool { return p.name == from }):]
	r.phase = from
	r.restartDriver(func(h host.Host) {
		for _, p := range phases {
			r.Enter(p.name)
			if r.real != nil {
				r.RenewDeadline()
			}
			if err := p.run(h); err != nil {
				r.giveUp(wrongAnswer(r.phase, err), err)
				return
			}
			if r.failure != nil {
				break
			}
		}
		r.over = true
	})
}

func (r *runner) restartDriver(main func(host.Host)) {
	machine := r.world.Machine("driver")
	machine.Kill()
	r.driver = machine.Run(main).Host()
}

func (r *runner) Enter(phase string) {
	r.phase = phase
	r.driver.Trace("phase", "name", phase)
}

// setUp creates the topics, and waits until each partition has a leader.
func (r *runner) setUp(h host.Host) error {
	s := r.env.Drive(h, "the topics to be created")
	if err := s.Client.CreateTopics(r.workPlan.Topics...); err != nil {
		return err
	}
	for _, rule := range r.workPlan.Grants {
		if err := s.Client.Retry(func() error { return s.ChangeACL(model.Grant, rule) }); err != nil {
			return fmt.Errorf("granting %+v: %w", rule, err)
		}
	}
	for _, p := range r.workPlan.Partitions() {
		r.env.Awaiting = "a leader of " + p.String()
		if _, err := s.EndOffset(p); err != nil {
			return err
		}
	}
	return nil
}

func (r *runner) workUnderFaults(h host.Host) error {
	r.env.Phase, r.env.Started = workload.Working, r.world.Now()
	if r.real != nil {
		r.deadline.Stop()
		r.startClock()
	}
	r.workload.Start(r.env)
	for !r.healed {
		r.healing.Wait(h, host.Forever)
	}
	return nil
}

func (r *runner) finalRead(h host.Host) error {
	r.env.Phase = workload.Over
	s := r.env.Drive(h, "")
	defer s.Client.Close()
	return s.FinalRead()
}

func (r *runner) audit(h host.Host) (err error) {
	r.audited, err = r.cluster.Audit(h, r.env.Recorder.History())
	return err
}

func (r *runner) PostponeHealing() (release func()) {
	if r.postponed < 0 {
		return func() {} // healing has begun
	}
	r.postponed++
	return func() {
		r.postponed--
		if r.postponed == 0 {
			r.postponed = -1
			r.injector.Heal(r.afterHealing)
		}
	}
}

func (r *runner) afterHealing() {
	r.healed = true
	r.healing.Broadcast()
	r.RenewDeadline()
}

func (r *runner) RenewDeadline() {
	if r.deadline != nil {
		r.deadline.Stop()
	}
	if r.real != nil {
		r.watchProgress(r.world.Now())
		return
	}
	limit := r.clusterPlan.HealTime
	r.deadline = r.world.After(limit, func() {
		what := fmt.Sprintf("%v after healing, the %s had not finished", limit.Round(time.Second), r.phase)
		r.giveUp(stuck(r.phase, what, r.pending()), nil)
	})
}

// watchProgress ends a phase on a real cluster once the cluster grants it no more time.
func (r *runner) watchProgress(began time.Duration) {
	if due := r.real.Deadline(began); due > r.world.Now() {
		r.deadline = r.world.At(due, func() { r.watchProgress(began) })
		return
	}
	what := fmt.Sprintf("the %s had not finished after %v", r.phase, (r.world.Now() - began).Round(time.Second/10))
	r.giveUp(stuck(r.phase, what, r.pending()), nil)
}

// withinBudget ends a run that has had far more events than a sound one needs.
func (r *runner) withinBudget() bool {
	if r.world.Events() < r.budget || r.clusterPlan.EventBudget == nil {
		return true
	}
	r.budget = r.clusterPlan.EventBudget(r.world.Now())
	if r.world.Events() < r.budget {
		return true
	}
	what := fmt.Sprintf("the run spent its budget of %d events in %v", r.budget, r.world.Now().Round(time.Millisecond))
	r.fail(stuck(r.phase, what, r.pending()))
	return false
}

func (r *runner) pending() string {
	return strings.Join(append(r.env.Pending(), r.workload.Pending()...), "; ")
}

// giveUp ends the run. If it is the work that failed, the final read still
// happens, because what the logs hold often names the cause.
func (r *runner) giveUp(f *failure, cause error) {
	if excusing, ok := r.cluster.(cluster.Excusing); ok && r.failure == nil {
		if err := excusing.Excuse(cause); err != nil {
			r.Abort(err)
			return
		}
	}
	if r.phase != phaseDrain {
		r.fail(f)
		return
	}
	r.record(f)
	r.RenewDeadline()
	r.env.Phase = workload.Over
	r.world.After(0, func() {
		r.supervisor.EndClients()
		r.drive(phaseRead)
	})
}

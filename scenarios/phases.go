package scenarios

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim/host"
)

// The phases of a run, in order. The cluster names those of its audit.
const (
	phaseSetup   = "setup"
	phaseFaults  = "faults"
	phaseDrain   = "work"
	phaseRead    = "final read"
	phaseAudit   = "audit"
	phaseCleanUp = "clean-up"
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
	// budget is the number of events at which to ask for the event budget again.
	budget uint64
}

type phase struct {
	name string
	run  func(host.Host) error
}

func (r *runner) begin() {
	// The cluster is founded and the topics are created within this time.
	const setupTime = 2 * time.Second
	r.drive(phaseSetup)
	r.world.At(setupTime+r.values.WorkTime(), r.PostponeHealing())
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
			if err := p.run(h); err != nil {
				r.giveUp(wrongAnswer(r.phase, err))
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
	limit := r.clusterPlan.HealTime
	r.deadline = r.world.After(limit, func() {
		what := fmt.Sprintf("%v after healing, the %s had not finished", limit.Round(time.Second), r.phase)
		r.giveUp(stuck(r.phase, what, r.pending()))
	})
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
func (r *runner) giveUp(f *failure) {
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

// cleanUp deletes what the run made in a shared cluster, however the run ended.
func (r *runner) cleanUp() {
	const limit = 30 * time.Second
	if !r.clusterPlan.CleanUp {
		return
	}
	if r.deadline != nil {
		r.deadline.Stop()
	}
	r.env.Phase = workload.Over
	r.supervisor.EndClients()
	done := false
	r.world.After(limit, func() { done = true })
	r.restartDriver(func(h host.Host) {
		r.Enter(phaseCleanUp)
		r.deleteTopicsAndGroups(r.env.Drive(h, "the topics to be deleted"))
		done = true
	})
	for !done {
		r.step()
	}
}

func (r *runner) deleteTopicsAndGroups(s *workload.Session) {
	names := r.env.Scratch
	for _, t := range r.workPlan.Topics {
		names = append(names, t.Name)
	}
	if err := s.Client.DeleteTopics(names...); err != nil {
		s.Host.Trace("left-over", "error", err.Error())
		return
	}
	for _, group := range r.workPlan.Groups() {
		// A group that still lists a dead member cannot be deleted. It has no
		// offsets left, and the cluster drops it by itself.
		_ = s.Client.DeleteGroup(group)
	}
}

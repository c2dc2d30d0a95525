package workload

import (
	"fmt"
	"slices"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/sim/host"
)

// Glance is how often a process that waits looks at the run's shared state.
const Glance = 200 * time.Millisecond

// Drain lets the work's time run out, and waits until the processes have
// finished and the applications have consumed their input.
func (b built) Drain(h host.Host) error {
	env := b.env
	s := env.Drive(h, "the work's time to pass")
	if !s.Await(func() bool { return env.World.Now()-env.Started >= b.Values.WorkTime() }) {
		return env.Complaint
	}
	env.Phase = Finishing
	b.awaitProcesses(s, "finish", func(p *Process) bool { return p.Follows })
	// A dead source's last request may arrive at any time, so the workers stop
	// only if they are still level with their input once they hold still.
	level := func() bool { return s.Consumed(s.EndOffset) }
	for s.Await(level) {
		env.Phase = Resting
		b.awaitProcesses(s, "stop", func(p *Process) bool { return p.Resting })
		if level() {
			break
		}
		env.Phase = Finishing
	}
	return env.Complaint
}

// awaitProcesses waits until each process has ended or is excused.
func (b built) awaitProcesses(s *Session, verb string, excused func(*Process) bool) {
	s.Await(func() bool {
		i := slices.IndexFunc(b.processes, func(p *Process) bool { return !p.ended && !excused(p) })
		if i >= 0 {
			b.env.Awaiting = b.processes[i].Name + " to " + verb
		}
		return i < 0
	})
}

// Await waits for a condition. It reports false if a complaint came first.
func (s *Session) Await(condition func() bool) bool {
	for s.Env.Complaint == nil {
		if condition() {
			return true
		}
		s.Host.Sleep(Glance)
	}
	return false
}

// Consumed reports whether every application has committed its input up to the
// end that endOf gives. If so, the final read of the input stops there: what a
// dead source's late request adds afterwards was never there to be consumed.
func (s *Session) Consumed(endOf func(client.Partition) (int64, error)) bool {
	env := s.Env
	env.ReadUpTo = nil
	ends := map[client.Partition]int64{}
	for _, group := range env.Plan.Groups() {
		env.Awaiting = "stable offsets of group " + group
		offsets, err := s.StableOffsets(group, env.Plan.Inputs(group))
		if err != nil {
			s.Complain(err)
			return false
		}
		for _, committed := range offsets {
			p := committed.Partition
			env.Awaiting = "the end of " + p.String()
			end, err := endOf(p)
			if err != nil {
				s.Complain(err)
				return false
			}
			if max(committed.Offset, 0) < end {
				env.Awaiting = fmt.Sprintf("group %s to get from offset %d of %s to %d", group, committed.Offset, p, end)
				return false
			}
			if !env.Plan.isOutput(p.Topic) {
				ends[p] = end
			}
		}
	}
	env.ReadUpTo = ends
	return true
}

func (p *Plan) isOutput(topic string) bool {
	return slices.ContainsFunc(p.Header.Applications, func(app model.Application) bool {
		return slices.Contains(app.Outputs, topic)
	})
}

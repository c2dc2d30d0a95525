package guest

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim/host"
)

const (
	// lateDuplicateTime is how long instances run on once the work is done, so that a late duplicate shows.
	lateDuplicateTime = time.Second
	// commitTime is how long offsets may trail the results. Clients commit by themselves within five seconds.
	commitTime = 20 * time.Second
	// stopGrace is how long an instance may take to return once its context has ended.
	stopGrace = 30 * time.Second
	// mostRestarts bounds how often all instances are restarted to have them commit.
	mostRestarts = 2
)

// standing is how far the work has come.
type standing struct {
	// input counts the records that the stages have to consume, and missing the results that are not there.
	input, missing int
	// lag describes a group that is behind.
	lag string
	// awaited is whatever else the work is not done without.
	awaited string
}

// Drain waits until the work is done, and stops the instances.
//
// A correct service need not have committed all that it did: it may commit only now and then, or leave a
// failed commit to the next one. So if only offsets are missing, the instances are restarted, and must then commit.
func (r *Run) Drain(h host.Host) error {
	s := r.env.Drive(h, "the input to be written")
	s.Await(func() bool { return r.fed })
	for restarts := 0; r.env.Complaint == nil; restarts++ {
		before := r.awaitStandstill(s, restarts < mostRestarts)
		r.stopInstances(h)
		// On its way out, one stage may have written more for the next.
		after := r.look(s)
		if after.input == before.input && (before.lag == "" || after.lag == "") {
			break
		}
		r.startInstances()
	}
	if r.env.Complaint == nil {
		r.finished = true
		r.demandAtomicSteps()
	}
	return r.env.Complaint
}

// awaitStandstill returns when the work is done, when results have been awaited in vain, or when a restart may help.
func (r *Run) awaitStandstill(s *workload.Session, mayRestart bool) standing {
	const shortest, longest = lateDuplicateTime / 2, 15 * time.Second
	patience := time.Duration(r.Values.Int("quiet-seconds")) * time.Second
	var last standing
	for since := s.Host.Now(); r.env.Complaint == nil; {
		if now := r.look(s); now != last {
			last, since = now, s.Host.Now()
		}
		quiet := s.Host.Now() - since
		r.env.Awaiting = cmp.Or(last.lag, last.awaited, "results that are missing")
		switch {
		case last.awaited != "":
		case last.lag == "" && last.missing == 0 && quiet >= lateDuplicateTime,
			last.lag == "" && quiet >= patience,
			last.missing == 0 && quiet >= commitTime && mayRestart:
			return last
		}
		s.Host.Sleep(min(max(quiet/2, shortest), longest))
	}
	return last
}

func (r *Run) look(s *workload.Session) (now standing) {
	partitions := r.env.Plan.Partitions()
	if r.app.Invariant != nil {
		partitions = append(partitions, r.tap.Created()...)
	}
	err := r.view.catchUp(s, partitions)
	if err == nil {
		now.lag, err = r.lag(s)
	}
	if err != nil {
		s.Complain(err)
		return now
	}
	contents := r.view.contents()
	for _, stage := range r.app.Stages {
		for _, topic := range stage.Inputs {
			now.input += len(contents[topic])
		}
	}
	now.missing = r.judging.missing(contents)
	r.blameTest(r.judging.misspelt)
	if r.app.Invariant != nil {
		r.broken = r.app.Invariant(contents)
	}
	switch zombie := slices.IndexFunc(r.workers, func(w *worker) bool { return w.replaced && w.machine.Up() }); {
	case r.app.Done != nil && !r.app.Done():
		now.awaited = "App.Done to return true"
	case zombie >= 0:
		now.awaited = "the end of " + r.workers[zombie].machine.Name()
	case r.app.Done == nil && r.broken != nil:
		now.missing++ // it may yet come to hold
	}
	return now
}

// lag describes the first group that has not committed all of its input, if any.
func (r *Run) lag(s *workload.Session) (string, error) {
	for _, group := range r.env.Plan.Groups() {
		r.env.Awaiting = "stable offsets of group " + group
		offsets, err := s.StableOffsets(group, r.env.Plan.Inputs(group))
		if err != nil {
			return "", err
		}
		for _, at := range offsets {
			if end := r.view.consumedAt(at.Partition); max(at.Offset, 0) < end {
				return fmt.Sprintf("group %s to get from offset %d of %s to %d", group, at.Offset, at.Partition, end), nil
			}
		}
	}
	return "", nil
}

func (r *Run) stopInstances(h host.Host) {
	r.stopping, r.env.Awaiting = true, "the instances to stop"
	for _, w := range r.workers {
		w.stop()
	}
	running := func(w *worker) bool { return w.machine.Up() }
	for deadline := h.Now() + stopGrace; slices.ContainsFunc(r.workers, running); h.Sleep(workload.Glance) {
		for _, w := range r.workers {
			if h.Now() >= deadline {
				r.env.Processes.Crash(w.machine.Name(), 0, false) // its next life ends at once
			}
		}
	}
	// One that had returned before is started once more by now, and has ended too.
	h.Sleep(r.Values.Millis("restart-delay-ms") + time.Millisecond)
}

func (r *Run) startInstances() {
	r.stopping = false
	for _, w := range r.workers {
		if !w.replaced {
			r.start(w)
		}
	}
}

// Promises holds the invariant of the latest run, if there is one. Unfinished work is stuck instead.
func (a *Application) Promises() []checker.Promise {
	const kind = "invariant"
	if a.Invariant == nil {
		return nil
	}
	return []checker.Promise{{
		Name: kind, Text: "The test's Invariant holds once the work is done.", Kinds: []checker.Kind{kind},
		Check: func(_ *checker.Facts, out *checker.Findings) {
			out.Count(1)
			if r := a.latest; r != nil && r.finished && r.broken != nil {
				out.Report(kind, checker.Found("%v", r.broken))
			}
		},
	}}
}

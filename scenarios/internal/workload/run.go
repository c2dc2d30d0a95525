package workload

import (
	"fmt"
	"strings"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/sim/host"
)

// Run is one execution of a scenario. Its phases wait, and retry for as long as
// the cluster gives retriable answers: the caller sets the deadlines.
type Run struct {
	env      Env
	header   model.Header
	recorder *model.Recorder

	// A scenario's plan fills these in.
	topics    []client.Topic
	stages    []*stage
	processes []*process
	grants    []model.ACL
	// hasGroup has the workers share out the partitions as members of a group,
	// and replaces has one that freezes replaced.
	hasGroup, replaces bool
	// appLogin is that of the workers, and adminLogin that of everybody else.
	appLogin, adminLogin client.Login

	phase   phase
	started time.Duration
	driver  *session
	// awaiting is what the driver is waiting for.
	awaiting string
	// complaint is the first answer that no correct cluster gives.
	complaint error
	// inputEnds are the high watermarks that the workers were seen to have reached.
	inputEnds map[client.Partition]int64
	scratch   []string
	tags      int64
	workers   int
}

type phase int

const (
	planning phase = iota
	working
	// finishing is work without pacing or mischief.
	finishing
	// resting has the workers hold still while the driver checks that all is done.
	resting
	over
)

// process is what the workload remembers of a client process through its lives.
type process struct {
	name string
	main func(*session)
	// follows is true of a process that has no work of its own to finish.
	follows bool

	lives          int
	resting, ended bool
	lastRetry      error
}

// New prepares a run.
func (s Scenario) New(env Env) *Run {
	r := &Run{env: env, header: model.Header{Scenario: s.Name, ProducerExpiryMs: env.ProducerExpiry.Milliseconds()}}
	s.plan(r)
	r.addOperator()
	if l := env.Login; l.User != "" {
		r.adminLogin = client.Login{Mechanism: l.Mechanism, User: l.User, Password: l.Password}
		r.appLogin = r.adminLogin
	}
	r.recorder = model.NewRecorder(r.header, env.Clock)
	return r
}

// History is what the clients have seen so far. The caller sets its header's
// Seed, Profile and ClockSkew.
func (r *Run) History() *model.History { return r.recorder.History() }

// Setup creates the topics, and waits until each partition has a leader.
func (r *Run) Setup(h host.Host) error {
	s := r.drive(h, "the topics to be created")
	if err := s.client.CreateTopics(r.topics...); err != nil {
		return err
	}
	for _, rule := range r.grants {
		if err := s.client.Retry(func() error { return s.changeACL(model.Grant, rule) }); err != nil {
			return fmt.Errorf("granting %+v: %w", rule, err)
		}
	}
	for _, p := range r.allPartitions() {
		r.awaiting = "a leader of " + p.String()
		if _, err := s.endOffset(p); err != nil {
			return err
		}
	}
	return nil
}

// Start starts the client processes, and does not wait.
func (r *Run) Start() {
	r.phase, r.started = working, r.env.Clock()
	for _, p := range r.processes {
		r.launch(p)
	}
}

// Cleanup deletes the topics and groups that the run created.
func (r *Run) Cleanup(h host.Host) error {
	r.phase = over
	s := r.drive(h, "the topics to be deleted")
	defer s.client.Close()
	names := r.scratch
	for _, t := range r.topics {
		names = append(names, t.Name)
	}
	if err := s.client.DeleteTopics(names...); err != nil {
		return err
	}
	if len(r.stages) > 0 {
		// A group that still lists a dead member cannot be deleted. It has no
		// offsets left, and the cluster drops it by itself.
		_ = s.client.DeleteGroup(r.group())
	}
	return nil
}

// Pending says what the current phase is waiting for, to explain a missed deadline.
func (r *Run) Pending() string {
	var text strings.Builder
	text.WriteString("waiting for " + r.awaiting)
	describe := func(p *process) {
		if p.lastRetry != nil && !p.ended && !p.resting {
			fmt.Fprintf(&text, "; %s last retried after %v", p.name, p.lastRetry)
		}
	}
	if r.driver != nil {
		describe(r.driver.process)
	}
	for _, p := range r.processes {
		describe(p)
	}
	return text.String()
}

// drive returns the driver's session, with a fresh view of the cluster.
func (r *Run) drive(h host.Host, awaiting string) *session {
	p := &process{name: "driver"}
	if r.driver != nil {
		p = r.driver.process
		if r.driver.h == h {
			r.driver.client.Close()
		}
	}
	r.driver, r.awaiting = r.newSession(h, p), awaiting
	for _, t := range r.topics {
		r.driver.client.Watch(t.Name)
	}
	return r.driver
}

// add plans a process, or starts one at once if the run is under way.
func (r *Run) add(p *process) {
	r.processes = append(r.processes, p)
	if r.phase != planning {
		r.launch(p)
	}
}

func (r *Run) launch(p *process) {
	r.env.Processes.Start(p.name, func(h host.Host) {
		p.resting = false
		if r.phase != over && !p.ended {
			p.main(r.newSession(h, p))
		}
		p.ended = true
	})
}

func (r *Run) number(setting string) int { return r.env.Values.number(setting) }

func (r *Run) group() string { return r.env.Prefix + r.header.Scenario }

// pace is the time that each of n steps has, if they are to fill the work's time.
func (r *Run) pace(n int) time.Duration { return r.env.Values.WorkTime() / time.Duration(max(n, 1)) }

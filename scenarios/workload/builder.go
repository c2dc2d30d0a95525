package workload

import (
	"fmt"
	"slices"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/sim/host"
)

// Build completes a scenario whose workload is a set of processes, which plan
// adds anew for each run. The scenario gains each standard setting that it does
// not define itself; "oncesim list settings" shows them.
func Build(s Scenario, plan func(*Builder)) Scenario {
	s.Settings = slices.Clone(s.Settings)
	for _, standard := range standardSettings() {
		if !slices.ContainsFunc(s.Settings, func(own Setting) bool { return own.Name == standard.Name }) {
			s.Settings = append(s.Settings, standard)
		}
	}
	s.Probes = slices.Concat(s.Probes, Probes())
	s.New = func(config Config) Workload {
		b := &Builder{Config: config, Plan: standardPlan(config.Values)}
		plan(b)
		for _, p := range b.processes {
			b.Plan.Clients = append(b.Plan.Clients, p.Name)
		}
		b.Plan.Moments = append(b.Plan.Moments, sessionMoments(b.Values.Int(Size), b.Plan.Traffic)...)
		return built{b}
	}
	return s
}

func standardPlan(v Values) Plan {
	return Plan{
		RequestTimeout: v.Millis("request-timeout-ms"),
		FetchSessions:  v.On("fetch-sessions"),
		LeaderHints:    v.On("leader-hints"),
		Traffic:        Traffic{Transactions: true},
		Needs: Needs{
			TransactionVersion:    max(v.Int("txn-version"), v.Int("cluster-txn-version")),
			FirstSequence:         int32(v.Int("first-sequence")),
			InitialRebalanceDelay: 200 * time.Millisecond,
		},
	}
}

// Builder puts a workload together from topics and processes.
type Builder struct {
	Config
	// Plan is filled in by the methods, and may be changed freely. It expects
	// transactions, unless told otherwise.
	Plan Plan

	processes []*Process
	// env is nil until the run starts.
	env *Env
}

// Add plans a process, or starts one at once if the run is under way. The work
// is done once every process that does not just follow has returned. A script can
// name one that starts later only if that is in Plan.Clients.
func (b *Builder) Add(p *Process) {
	if p.Name == "" || p.Main == nil {
		panic(fmt.Sprintf("expected process %q to have a Name and a Main", p.Name))
	}
	if b.env == nil && slices.ContainsFunc(b.processes, func(other *Process) bool { return other.Name == p.Name }) {
		panic(fmt.Sprintf("two processes are named %q", p.Name))
	}
	b.processes = append(b.processes, p)
	if b.env != nil {
		b.launch(p)
	}
}

// AddApplication declares a consume-transform-produce stage under the
// workload's group. The checker holds its output to its reference, and the work
// is not done until the group has committed all of its input.
func (b *Builder) AddApplication(app model.Application) {
	app.Group = b.Group()
	b.Plan.Header.Applications = append(b.Plan.Header.Applications, app)
}

func (b *Builder) launch(p *Process) {
	b.env.Processes.Start(p.Name, func(h host.Host) {
		p.Resting = false
		if b.env.Phase != Over && !p.ended {
			p.Main(b.env.Connect(h, p))
		}
		p.ended = true
	})
}

// built is a builder as the runner sees it.
type built struct{ *Builder }

func (b built) Plan() Plan { return b.Builder.Plan }

func (b built) Start(env *Env) {
	b.env = env
	for _, p := range b.processes {
		b.launch(p)
	}
}

func (b built) Pending() []string {
	var pending []string
	for _, p := range b.processes {
		pending = append(pending, p.pending()...)
	}
	return pending
}

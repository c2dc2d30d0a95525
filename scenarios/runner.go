package scenarios

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/cluster"
	"github.com/oncesim/oncesim/scenarios/internal/answers"
	"github.com/oncesim/oncesim/scenarios/internal/stacks"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/scenarios/internal/trace"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/bridge"
)

// runner is one run in progress. It implements [cluster.Runner].
type runner struct {
	*prepared
	options    Options
	world      *sim.World
	env        *workload.Env
	supervisor *cluster.Supervisor
	injector   *faults.Injector
	// listeners hear of the run, before the injector does.
	listeners []tap.Listener
	text      *trace.Text
	timeline  *trace.Timeline

	progress
	// audited has the cluster's own checks that held.
	audited []checker.CheckResult
	over    bool
	// failure is the first violation that no history shows, and aborted the first
	// trouble that is no fault of the cluster's.
	failure *failure
	aborted error
}

// start puts the cluster, the faults and the driver into a new world.
func (s Suite) start(script *faults.Script, options Options) (*runner, error) {
	p, err := s.prepare(script)
	if err != nil {
		return nil, err
	}
	if p.workPlan.Speed > 0 {
		p.clusterPlan.World.Epoch = bridge.Today()
	}
	r := &runner{prepared: p, options: options, world: sim.New(p.script.Seed, p.clusterPlan.World)}
	r.supervisor = cluster.NewSupervisor(r.world, func(m *sim.Machine) { r.injector.MachineAdded(m) })
	r.env = r.newEnv()
	r.watch()
	if err := r.cluster.Start(&cluster.Env{Env: r.env, Supervisor: r.supervisor, Runner: r}); err != nil {
		return nil, errors.Join(err, r.close())
	}
	if r.real != nil {
		if err := r.checkFaults(); err != nil {
			return nil, errors.Join(err, r.close())
		}
	}
	r.env.Bootstrap = r.cluster.Bootstrap()
	r.injector = r.language.NewInjector(r.world, r.cluster.Faults(), r.script.Faults, r.workPlan.State)
	r.Listen(tap.Listener{
		Probe:  r.injector.Probe,
		Header: func(h tap.Header) sim.Action { return r.injector.Message(h.Conn, h.Dir, h.Key) },
	})
	r.Listen(answers.Listener(r.world, r.injector, r.values.On("lagging-brokers")))
	tap.Attach(r.world, r.listeners...)
	r.world.Hooks.WontPause = r.injector.WontPause()
	r.begin()
	return r, nil
}

func (r *runner) newEnv() *workload.Env {
	env := &workload.Env{
		Config: r.config, Plan: r.workPlan, World: r.world,
		Processes: r.supervisor, Runner: r, Login: r.clusterPlan.Login,
	}
	header := &env.Plan.Header
	header.Scenario, header.Seed = r.script.Scenario, fmt.Sprint(r.script.Seed)
	header.Profile = r.abilities.Profile
	header.ProducerExpiryMs = r.clusterPlan.ProducerExpiry.Milliseconds()
	header.ClockSkew += r.clusterPlan.ClockSkew
	env.Recorder = model.NewRecorder(*header, r.world.Now)
	if r.paced() {
		env.Driver = bridge.NewFastDriver(r.world, max(r.workPlan.Speed, 1))
		env.Driver.Skip(r.workPlan.Speed > 0)
	}
	return env
}

// paced reports whether the world keeps step with package time: that is the wall
// clock, or inside a testing/synctest bubble the bubble's. Otherwise it runs free.
func (p *prepared) paced() bool {
	return p.realTime() || p.abilities.Goroutines || p.workPlan.Goroutines
}

// realTime reports whether a real cluster or a real program takes part.
func (p *prepared) realTime() bool { return p.abilities.RealTime || p.workPlan.Speed > 0 }

// watch sets up those who only look.
func (r *runner) watch() {
	if r.options.Listen != nil {
		r.listeners = r.options.Listen(r.world)
	}
	if r.options.Trace != nil {
		r.text = trace.NewText(r.world, r.options.Trace)
		r.Listen(r.text.Listener())
	}
	// A run in real time cannot be had again.
	if r.options.Timeline || r.realTime() {
		r.timeline = trace.NewTimeline()
		r.Listen(r.timeline.Listener())
	}
	r.Listen(tap.Listener{Exit: r.exited})
}

// run steps the world until the run is over, or up to lastEvent if that is not zero.
func (r *runner) run(lastEvent uint64) {
	defer func() {
		if value := recover(); value != nil {
			r.fail(panicked("the simulator", &sim.PanicError{Task: "a callback", Value: value, Stack: debug.Stack()}))
		}
	}()
	if ctx := r.options.Context; ctx != nil && r.env.Driver != nil {
		interrupt := func() { r.env.Driver.Post(func() { r.Abort(context.Cause(ctx)) }) }
		defer context.AfterFunc(ctx, interrupt)()
	}
	watch := r.options.Watch
	if watch == nil {
		watch = func(*sim.World) {}
	}
	watch(r.world)
	for !r.over && (lastEvent == 0 || r.world.Events() < lastEvent) && r.withinBudget() {
		r.injector.BeforeStep()
		if r.world.Events()+1 == lastEvent {
			breakpoint(r)
		}
		r.step()
		watch(r.world)
	}
}

func (r *runner) step() {
	if r.env.Driver != nil {
		r.env.Driver.Step()
	} else if !r.world.Step() {
		panic("no event is left, not even the deadline")
	}
}

func (r *runner) close() (err error) {
	if r.text != nil {
		if flushErr := r.text.Flush(); flushErr != nil {
			err = fmt.Errorf("writing the trace: %w", flushErr)
		}
	}
	if r.env.Driver != nil {
		r.env.Driver.Close()
	} else {
		r.world.Close()
	}
	if closer, ok := r.workload.(io.Closer); ok {
		err = errors.Join(err, closer.Close())
	}
	return errors.Join(err, r.cluster.Close())
}

// exited judges a process that ended itself. But for a panic, a node is the cluster's to judge.
func (r *runner) exited(p *sim.Process, cause error) {
	m := p.Machine()
	if panicErr, ok := errors.AsType[*sim.PanicError](cause); ok {
		r.fail(panicked(m.Name(), panicErr))
	} else if !slices.Contains(r.supervisor.Nodes(), m) {
		r.fail(clientExited(m.Name(), cause))
	}
}

func (r *runner) Listen(l cluster.Listener) { r.listeners = append(r.listeners, l) }

func (r *runner) Injector() *faults.Injector { return r.injector }

func (r *runner) Probe(name string) { r.world.After(0, func() { r.driver.Probe(name) }) }

func (r *runner) Inject(f faults.Fault) error {
	if err := r.checkFault(f); err != nil {
		return err
	}
	r.injector.Add(f)
	return nil
}

func (r *runner) Call(client *sim.Machine, way faults.TriggerKind, name string) faults.CallFate {
	return r.injector.Call(client, way, name)
}

func (r *runner) Abort(err error) {
	r.aborted = cmp.Or(r.aborted, err)
	r.over = true
}

func (r *runner) Fail(violation checker.Violation, cause string) {
	r.fail(&failure{Violation: violation, cause: stacks.WithoutNumbers(cause)})
}

func (r *runner) fail(f *failure) {
	r.record(f)
	r.over = true
}

// record keeps the first failure: later ones are likely to follow from it.
func (r *runner) record(f *failure) {
	if r.failure == nil {
		f.Summary += fmt.Sprintf(" (event %d)", r.world.Events())
		r.failure = f
		r.world.Trace("", "failure", "summary", f.Summary)
	}
}

func (r *runner) describe() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s seed %d after event %d, at %.6fs, phase: %s\n",
		r.script.Scenario, r.script.Seed, r.world.Events(), r.world.Now().Seconds(), r.phase)
	for _, o := range r.injector.Outcomes() {
		if o.Fired && o.End >= r.world.Now() {
			fmt.Fprintf(&b, "in force: %s  [%s]\n", o.Fault, strings.Join(o.Machines, ","))
		}
	}
	return b.String() + r.cluster.Describe()
}

func (r *runner) ClockSkew() time.Duration { return r.injector.ClockSkew() }

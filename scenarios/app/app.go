// Package app tests an unmodified program, in any language, against the simulated
// cluster. Each instance is a real process behind loopback ports. Its history comes
// from the wire, and its output is compared with that of runs without faults.
//
// It is a front end of the one runner, and may import all of ours but the command line.
package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/cluster"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim"
)

// Test is one program with its input. Its methods may be called in parallel.
type Test struct {
	*program
	ctx context.Context
	// slots has a value for each run that is under way.
	slots chan struct{}

	mu         sync.Mutex
	active     []*run
	references map[string]func() (*reference, error)
}

// New checks the options and reads the input. When ctx ends, so does every run.
func New(ctx context.Context, options Options) (*Test, error) {
	p, err := newProgram(options)
	if err != nil {
		return nil, err
	}
	return &Test{
		program: p, ctx: ctx, slots: make(chan struct{}, p.Jobs),
		references: map[string]func() (*reference, error){},
	}, nil
}

// Suite is what the program's scripts may name. It is for reading and checking them, not for running.
func (t *Test) Suite() scenarios.Suite { return t.suiteOf(&run{}) }

func (t *Test) suiteOf(r *run) scenarios.Suite {
	r.program = t.program
	scenario := t.scenario(func(config workload.Config) workload.Workload {
		r.Config = config
		return r
	})
	return scenarios.Suite{Scenarios: []workload.Scenario{scenario}, Promises: r.promises(), Faults: ownFaults()}
}

// Seed is [Test.Run] for the script that a seed stands for. Its faults aim at what
// the program did in a fault-free run.
func (t *Test) Seed(seed uint64) (*Result, error) {
	script, err := t.Suite().Generate(Name, seed, t.Settings...)
	if err != nil {
		return nil, err
	}
	ref, err := t.referenceFor(script)
	if err != nil {
		return nil, err
	}
	if ref.unfit == nil {
		t.aim(script, ref)
	}
	return t.Run(script)
}

// Run carries out a script, and judges the run. An error is bad input, a program
// that does not run, or the end of the test's context.
func (t *Test) Run(script *faults.Script) (*Result, error) {
	if i := slices.IndexFunc(script.Faults, addsInstance); i >= 0 && t.Listen != "" {
		return nil, script.Errorf(script.Faults[i].Line,
			"%q: with --listen there is only one instance", script.Faults[i])
	}
	if _, given := script.Get("workers"); !given && t.Listen == "" {
		script = script.Clone()
		script.Set("workers", "2") // not drawn, so that the script can name them
	}
	script, err := t.Suite().Prepare(script)
	if err != nil {
		return nil, err
	}
	result, err := t.try(t.ctx, fmt.Sprintf("seed %d", script.Seed), script, t.Trace)
	if err != nil || !onlyDiffers(result) {
		return result, err
	}
	return t.confirm(result)
}

// try makes one run of a pinned script.
func (t *Test) try(ctx context.Context, title string, script *faults.Script, trace io.Writer) (*Result, error) {
	ref, err := t.referenceFor(script)
	if err != nil {
		return nil, err
	}
	if ref.unfit != nil {
		return ref.unfit, nil
	}
	result, err := t.execute(ctx, &run{title: title, script: script, reference: ref}, trace)
	if err != nil {
		return nil, err
	}
	if missed := len(result.Unfired); 2*missed > len(result.Outcomes) {
		result.doubt("coverage", "%d of its %d faults never fired, so the run shows little; "+
			"more input gives them more to strike", missed, len(result.Outcomes))
	}
	return result, nil
}

func (t *Test) execute(ctx context.Context, r *run, trace io.Writer) (result *Result, err error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	select {
	case t.slots <- struct{}{}:
		defer func() { <-t.slots }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if r.dir, err = os.MkdirTemp("", "oncesim-app-"); err != nil {
		return nil, err
	}
	defer os.RemoveAll(r.dir)
	defer t.announce(r)()

	inner, err := t.suiteOf(r).Run(r.script, scenarios.Options{Context: ctx, Trace: trace, Listen: r.countRequests})
	if broken, ok := errors.AsType[*programError](err); ok {
		broken.lines = lastLines(broken.life.log)
		return nil, fmt.Errorf("%s: %w", r.title, broken)
	}
	if err != nil {
		return nil, err
	}
	inner.Title, inner.Log = Name+" "+r.title, r.log
	result = &Result{Result: inner, FaultFree: r.reference == nil, Starts: len(r.lives), Notes: r.notes, run: r}
	if t.Judge != "" && result.Verdict == checker.OK {
		err = r.askJudge(ctx, result)
	}
	return result, err
}

// countRequests counts those that are part of the work. How many fetches and
// heartbeats there are says only how long a run took.
func (r *run) countRequests(*sim.World) []cluster.Listener {
	r.counts = counts{}
	return []cluster.Listener{{Header: func(h tap.Header) sim.Action {
		const mostOfPolls = 20
		key := kmsg.Key(h.Key)
		name := strings.ToLower(key.Name())
		isPoll := key == kmsg.Fetch || key == kmsg.Metadata || strings.HasSuffix(name, "heartbeat")
		if h.Dir == sim.Request && h.Key >= 0 && (!isPoll || r.counts[name] < mostOfPolls) {
			r.counts[name]++
		}
		return sim.Action{}
	}}}
}

func (t *Test) announce(r *run) (over func()) {
	r.status.Store("starting")
	t.mu.Lock()
	defer t.mu.Unlock()
	t.active = append(t.active, r)
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.active = slices.DeleteFunc(t.active, func(other *run) bool { return other == r })
	}
}

// Status says in one line where the runs that are under way stand.
func (t *Test) Status() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var parts []string
	for _, r := range t.active {
		parts = append(parts, fmt.Sprintf("%s: %s", r.title, r.status.Load()))
	}
	slices.Sort(parts)
	return strings.Join(parts, "; ")
}

func (t *Test) tell(format string, args ...any) {
	if t.Progress != nil {
		t.Progress(fmt.Sprintf(format, args...))
	}
}

// Package verify runs a scenario in real time against any Kafka-compatible
// cluster, or against oncesim's own nodes as processes, and checks what the
// clients saw. It is the one runner on a [remote.Cluster], and may import every
// other package of ours.
package verify

import (
	"context"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/cluster"
	"github.com/oncesim/oncesim/scenarios/cluster/remote"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/scenarios/workload/builtin"
)

// burstsPerSecond sizes a run whose script does not.
const burstsPerSecond = 20

// Options says which cluster to verify.
type Options = remote.Options

// Run is [Runner.Run] for the built-in scenarios, without a trace.
func Run(ctx context.Context, script *faults.Script, o Options) (*Result, error) {
	return Runner{}.Run(ctx, script, o)
}

// Runner verifies clusters.
type Runner struct {
	// Suite has the scenarios, promises and faults that scripts can name. Its Cluster is not used.
	Suite scenarios.Suite
	// Trace, if set, receives a line for each request, reply, probe and fault.
	Trace io.Writer
}

// Run runs the script's scenario with its settings and faults. Settings left out
// take fixed defaults, and the seed plays no part.
//
// An error means bad input, an unreachable cluster or the end of ctx, and never a
// broken promise. If the work had begun by then the result comes too, since a
// real run cannot be had again.
func (v Runner) Run(ctx context.Context, script *faults.Script, o Options) (*Result, error) {
	brokers, err := remote.New(ctx, o)
	if err != nil {
		return nil, err
	}
	v.Suite.Cluster = func() cluster.Cluster { return brokers }
	if script, err = v.adapt(script); err != nil {
		return nil, err
	}
	began := time.Now()
	run, err := v.Suite.Run(script, scenarios.Options{Trace: v.Trace, Context: ctx})
	if run == nil || err != nil && !brokers.Worked() {
		return nil, err
	}
	run.Replay = v.Suite.CommandName() + " check " + scenarios.HistoryFile
	r := newResult(run, brokers, time.Since(began))
	r.doubtIfCutShort(err)
	return r, err
}

// adapt checks a script, and fits it to real time.
func (v Runner) adapt(script *faults.Script) (*faults.Script, error) {
	for _, s := range script.Settings {
		if shapesSeeds(s) {
			return nil, script.Errorf(s.Line, "a real run has no setting %q; expected its faults in a script", s.Name)
		}
	}
	pinned, err := v.Suite.Prepare(script)
	if err != nil {
		return nil, err
	}
	span, _ := pinned.Get(workload.Span)
	seconds, _ := strconv.Atoi(span) // Prepare has checked it
	workTime := time.Duration(seconds) * time.Second

	script = script.Clone()
	script.Seed = rand.Uint64() // the clients' dice and nonces
	if _, sized := script.Get(workload.Size); !sized {
		script.Set(workload.Size, strconv.Itoa(min(seconds*burstsPerSecond, v.mostBursts(script.Scenario))))
	}
	for i, f := range script.Faults {
		if f.Trigger.Kind != faults.AtTime {
			continue
		}
		if f.Trigger.Time >= workTime {
			return nil, script.Errorf(f.Line, "%q: the work ends at %v, before this fault: raise --for", f, workTime)
		}
		script.Faults[i].For = min(f.For, workTime-f.Trigger.Time)
	}
	return script, nil
}

// shapesSeeds reports a setting of the fault generator, which a real run does not use.
func shapesSeeds(s faults.Setting) bool { return s.Name == "fault-count" || s.Name == "fault-kinds" }

func (v Runner) mostBursts(scenario string) int {
	all := v.Suite.Scenarios
	if len(all) == 0 {
		all = builtin.Scenarios()
	}
	settings := all[slices.IndexFunc(all, func(s workload.Scenario) bool { return s.Name == scenario })].Settings
	return settings[slices.IndexFunc(settings, func(s workload.Setting) bool { return s.Name == workload.Size })].Max
}

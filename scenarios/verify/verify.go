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
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/cluster"
	"github.com/oncesim/oncesim/scenarios/cluster/remote"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/scenarios/workload/builtin"
)

const (
	// burstsPerSecond sizes a run whose script does not.
	burstsPerSecond = 20

	faultCount = "fault-count"
	faultKinds = "fault-kinds"
	mostFaults = 1000
)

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
// take fixed defaults. The seed feeds only the clients' choices, and 0 draws a new one.
//
// An error means bad input, an unreachable cluster or the end of ctx, and never a
// broken promise. If the work had begun by then the result comes too, since a
// real run cannot be had again.
func (v Runner) Run(ctx context.Context, script *faults.Script, o Options) (*Result, error) {
	brokers, err := v.connect(ctx, o)
	if err != nil {
		return nil, err
	}
	seed := script.Seed
	if script, err = v.adapt(script); err != nil {
		return nil, err
	}
	// The nonces of a login come from the seed too, and must not be predictable.
	if seed == 0 || o.User != "" {
		script.Seed = rand.Uint64()
	}
	began := time.Now()
	run, err := v.Suite.Run(script, scenarios.Options{Trace: v.Trace, Context: ctx})
	if run == nil || err != nil && !brokers.Worked() {
		return nil, err
	}
	run.Replay = v.Suite.CommandName() + " check " + scenarios.HistoryFile
	r := newResult(run, seed, brokers, time.Since(began))
	r.doubtIfCutShort(err)
	r.doubtIfUnstruck()
	return r, err
}

// connect gives the suite the cluster of one run. Nothing is sent until that starts.
func (v *Runner) connect(ctx context.Context, o Options) (*remote.Cluster, error) {
	brokers, err := remote.New(ctx, o)
	v.Suite.Cluster = func() cluster.Cluster { return brokers }
	return brokers, err
}

// Usage says which requests a run of the script would make, and so which versions it needs.
func (v Runner) Usage(script *faults.Script, o Options) (client.Usage, error) {
	brokers, err := v.connect(context.Background(), o)
	if err != nil {
		return client.Usage{}, err
	}
	_, err = v.adapt(script)
	return brokers.Usage(), err
}

// adapt checks a script, and fits it to real time.
func (v Runner) adapt(script *faults.Script) (*faults.Script, error) {
	for _, s := range script.Settings {
		if shapesSeeds(s) {
			return nil, script.Errorf(s.Line,
				"%s shapes the faults of a seed; expected --seed or --seeds, and no script", s.Name)
		}
	}
	pinned, err := v.Suite.Prepare(script)
	if err != nil {
		return nil, err
	}
	values := workload.ValuesOf(pinned)
	workTime := values.WorkTime()

	script = script.Clone()
	setIfMissing(script, workload.Size, min(values.Int(workload.Span)*burstsPerSecond, v.mostBursts(script.Scenario)))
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

// shapesSeeds reports a setting of the fault generator, which a script has no use for.
func shapesSeeds(s faults.Setting) bool { return s.Name == faultCount || s.Name == faultKinds }

// scenario finds one that the suite is known to have.
func (v Runner) scenario(name string) workload.Scenario {
	all := v.Suite.Scenarios
	if len(all) == 0 {
		all = builtin.Scenarios()
	}
	return all[slices.IndexFunc(all, func(s workload.Scenario) bool { return s.Name == name })]
}

func (v Runner) mostBursts(scenario string) int {
	settings := v.scenario(scenario).Settings
	return settings[slices.IndexFunc(settings, func(s workload.Setting) bool { return s.Name == workload.Size })].Max
}

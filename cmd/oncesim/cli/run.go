package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/cmd/oncesim/internal/sweep"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
)

const (
	maxJobs = 1024
	// mostExplained is how many failures of a sweep are printed in full.
	mostExplained = 3
	// aheadPerJob is how many results of each job may wait for a slower seed.
	aheadPerJob = 4
)

type runCommand struct {
	scenarioFlags
	seed                  seedFlag
	seeds, out            string
	jobs                  int
	stopAt                uint64
	trace, asJSON, report bool

	cmd       *cobra.Command
	file      *faults.Script
	forecast  sweep.Forecast
	explained int
	// unmet is true once a run has not ended as its script expects.
	unmet bool
}

func newRunCommand(suite scenarios.Suite) *cobra.Command {
	r := &runCommand{}
	r.cmd = &cobra.Command{
		Use:   "run [FILE]",
		Short: "Simulate and check seeds, or a script",
		Long: `Simulate a cluster and its clients under faults, and check what the clients saw.
With a FILE, only the script's faults happen; --seed or --seeds then replaces its seed.
A run that is not ok leaves script.sim, history.jsonl and report.html in a folder under --out.`,
		Example: `  oncesim run                                   seeds 1 to 50 of the pipeline
  oncesim run --scenario fencing --seeds 1..2000
  oncesim run --seeds 1..200 --set fsync=off    an unsafe setting, to be caught
  oncesim run bug.sim --trace | less            every request, election and fault
  oncesim run bug.sim --stop-at 5120            the cluster's state at one event`,
		Args:              oneFile("script", true),
		ValidArgsFunction: cobra.FixedCompletions([]string{"sim"}, cobra.ShellCompDirectiveFilterFileExt),
		RunE:              func(_ *cobra.Command, args []string) error { return r.run(args) },
	}
	r.register(r.cmd, suite)
	r.registerSweep("1..50", runtime.GOMAXPROCS(0))
	r.cmd.Flags().Uint64Var(&r.stopAt, "stop-at", 0, "stop after event `N` and print the cluster's state")
	exclusive(r.cmd, "stop-at", "json")
	exclusive(r.cmd, "stop-at", "report")
	return r.cmd
}

// registerSweep adds the flags that app has too, with these defaults.
func (r *runCommand) registerSweep(seeds string, jobs int) {
	flags := r.cmd.Flags()
	flags.Var(&r.seed, "seed", "run this one seed")
	flags.StringVar(&r.seeds, "seeds", seeds, "run the seeds `A..B`, both ends included")
	flags.IntVar(&r.jobs, "jobs", jobs, "runs in parallel")
	flags.StringVar(&r.out, "out", "oncesim-out", "the `DIR` that holds a folder for each saved run")
	flags.BoolVar(&r.trace, "trace", false, "print requests, replies, elections, probes and faults")
	flags.BoolVar(&r.asJSON, "json", false, "print one line of JSON for each run")
	flags.BoolVar(&r.report, "report", false, "save runs that pass too, with their reports")
	exclusive(r.cmd, "seed", "seeds")
}

func (r *runCommand) checkSweep() error {
	if r.jobs < 1 || r.jobs > maxJobs {
		return fmt.Errorf("--jobs: expected 1 to %d, found %d", maxJobs, r.jobs)
	}
	return checkOut(r.out)
}

func (r *runCommand) run(args []string) error {
	if err := r.checkSweep(); err != nil {
		return err
	}
	if len(args) == 1 {
		if err := r.readScript(args[0]); err != nil {
			return err
		}
	}
	seeds, err := r.seedRange()
	if err != nil {
		return err
	}
	if r.cmd.Flags().Changed("stop-at") {
		return r.inspect(seeds)
	}
	return r.sweep(seeds)
}

func (r *runCommand) sweep(seeds scenarios.Seeds) error {
	ctx, several := r.cmd.Context(), seeds.First != seeds.Last
	if several {
		var stop context.CancelFunc
		ctx, stop = untilInterrupted(r.cmd)
		defer stop()
		endAtSecondSignal(ctx, stop)
	}
	scenarios.CollectSeldom(r.jobs)
	var summary sweep.Summary
	interrupted := false
	for result, err := range r.results(seeds) {
		if result != nil {
			summary.Add(result)
			r.unmet = r.unmet || missesExpectation(result)
			err = errors.Join(err, r.print(result))
		}
		if err != nil {
			return err
		}
		interrupted = ctx.Err() != nil && result.Seed != seeds.Last
		if interrupted {
			fmt.Fprintf(r.cmd.ErrOrStderr(), "interrupted; --seeds %d..%d goes on\n", result.Seed+1, seeds.Last)
			break
		}
	}
	if several {
		fmt.Fprint(r.prose(), "\n", summary.Text(r.suite.List()))
	}
	if r.unmet {
		return exitUnmet
	}
	if interrupted && summary.Verdict() == checker.OK {
		return exitUndecided
	}
	return exitFor(summary.Verdict())
}

// missesExpectation is for a script that expects a failure. If it expects ok, the verdict says it all.
func missesExpectation(result *scenarios.Result) bool {
	expected := checker.Verdict(result.Script.Expect.Verdict)
	return expected != "" && expected != checker.OK && !result.AsExpected()
}

func exitFor(verdict checker.Verdict) error {
	switch verdict {
	case checker.OK:
		return nil
	case checker.Violated:
		return exitViolation
	default:
		return exitUndecided
	}
}

// prose is where text for people goes: not among lines of JSON.
func (r *runCommand) prose() io.Writer {
	if r.asJSON {
		return r.cmd.ErrOrStderr()
	}
	return r.cmd.OutOrStdout()
}

func (r *runCommand) readScript(path string) (err error) {
	r.file, err = readScript(r.cmd, r.suite, path)
	if err == nil && r.cmd.Flags().Changed("scenario") && r.name() != r.file.Scenario {
		return fmt.Errorf("%s is a script for %s; expected no --scenario %s beside it", path, r.file.Scenario, r.name())
	}
	return err
}

func (r *runCommand) seedRange() (scenarios.Seeds, error) {
	switch flags := r.cmd.Flags(); {
	case flags.Changed("seed"):
		return scenarios.Seeds{First: uint64(r.seed), Last: uint64(r.seed)}, nil
	case r.file != nil && !flags.Changed("seeds"):
		return scenarios.Seeds{First: r.file.Seed, Last: r.file.Seed}, nil
	}
	seeds, err := scenarios.ParseSeeds(r.seeds)
	if err != nil {
		return seeds, fmt.Errorf("--seeds: %w", err)
	}
	return seeds, nil
}

func (r *runCommand) script(seed uint64) (*faults.Script, error) {
	settings, err := r.settings()
	if err != nil {
		return nil, err
	}
	if r.file == nil {
		return r.suite.Generate(r.name(), seed, settings...)
	}
	script := r.file.Clone()
	if seed != script.Seed || len(settings) > 0 {
		script.Seed, script.Recorded = seed, faults.Recording{}
	}
	for _, s := range settings {
		script.Set(s.Name, s.Value)
		script.Expect = faults.Expectation{}
	}
	return script, nil
}

func (r *runCommand) options() scenarios.Options {
	if r.trace {
		return scenarios.Options{Trace: r.prose()}
	}
	return scenarios.Options{}
}

func (r *runCommand) inspect(seeds scenarios.Seeds) error {
	if seeds.First != seeds.Last {
		return errors.New("--stop-at needs one run; expected a FILE or --seed")
	}
	script, err := r.script(seeds.First)
	if err != nil {
		return err
	}
	state, err := r.suite.Inspect(script, r.options(), r.stopAt)
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(r.cmd.OutOrStdout(), state)
	return err
}

func (r *runCommand) results(seeds scenarios.Seeds) iter.Seq2[*scenarios.Result, error] {
	if !r.trace {
		return sweep.InOrder(seeds.All(), r.jobs, aheadPerJob*r.jobs, r.runSeed)
	}
	// One at a time, so that traces do not mix.
	return func(yield func(*scenarios.Result, error) bool) {
		for seed := range seeds.All() {
			if !yield(r.runSeed(seed)) {
				return
			}
		}
	}
}

// runSeed returns both a result and an error if only saving failed.
func (r *runCommand) runSeed(seed uint64) (*scenarios.Result, error) {
	script, err := r.script(seed)
	if err != nil {
		return nil, err
	}
	options := r.options()
	options.Timeline = r.forecast.TimelinePays()
	if !r.trace { // a pager may hold a trace up
		var stop func()
		options.Watch, stop = warnIfStill(r.cmd.ErrOrStderr(), seed, stillLimit)
		defer stop()
	}
	result, err := r.suite.Run(script, options)
	if err != nil {
		return result, err
	}
	save := result.Verdict != checker.OK || r.report
	r.forecast.Add(save)
	if !save {
		return result, nil
	}
	return result, result.Save(sweep.Folder(r.out, result))
}

func (r *runCommand) print(result *scenarios.Result) error {
	if r.file != nil {
		warn(r.cmd, result)
	}
	out := r.cmd.OutOrStdout()
	if r.asJSON {
		return json.NewEncoder(out).Encode(result)
	}
	var b strings.Builder
	fmt.Fprintln(&b, result)
	if explanation := result.Explain(); explanation != "" && r.explained < mostExplained {
		r.explained++
		fmt.Fprint(&b, explanation)
	}
	if result.Dir != "" {
		fmt.Fprintf(&b, "  replay: %s\n  report: %s\n",
			r.suite.ReplayCommand(filepath.Join(result.Dir, scenarios.ScriptFile)), filepath.Join(result.Dir, scenarios.ReportFile))
	}
	_, err := io.WriteString(out, b.String())
	return err
}

// warn says where a script did not do what its author meant, unless the explanation of its verdict does.
func warn(cmd *cobra.Command, result *scenarios.Result) {
	unmet := result.Unmet()
	if !result.AsExpected() {
		if result.Script.Expect.Verdict != "" {
			fmt.Fprintln(cmd.ErrOrStderr(), "failed:", unmet[0])
		}
		unmet = unmet[1:]
	}
	if result.Stale != "" {
		unmet = append(unmet, result.Stale)
	}
	explanation := result.Explain()
	for _, warning := range unmet {
		if !strings.Contains(explanation, warning) {
			fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
		}
	}
}

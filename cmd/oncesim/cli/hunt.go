package cli

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/cmd/oncesim/internal/sweep"
	"github.com/oncesim/oncesim/cmd/oncesim/internal/zoo"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
)

// huntFlags are those that zoo and mutate share.
type huntFlags struct {
	options      zoo.Options
	firstSeed    seedFlag
	jobs         int
	list, asJSON bool
}

func (f *huntFlags) register(cmd *cobra.Command, budget time.Duration) {
	o, flags := &f.options, cmd.Flags()
	f.firstSeed = 1
	flags.DurationVar(&o.Budget, "budget", budget, "the CPU time of each search")
	flags.IntVar(&o.Starts, "starts", 1, "search from `N` starting seeds, and report the median")
	flags.Var(&f.firstSeed, "first-seed", "the first starting seed")
	flags.StringVar(&o.Search, "search", "", "guided or random (default as for campaign)")
	flags.BoolVar(&o.Shrink, "shrink", false, "shrink each finding, and write its report")
	flags.IntVar(&f.jobs, "jobs", runtime.GOMAXPROCS(0), "hunts in parallel")
	flags.StringVar(&o.Dir, "out", filepath.Join("oncesim-out", "zoo"), "the `DIR` for changed sources and findings")
	flags.BoolVar(&f.list, "list", false, "list them, and hunt none")
	flags.BoolVar(&f.asJSON, "json", false, "print a line of JSON for each")
	offer(cmd, "search", "guided", "random")
}

// checkout checks the flags, and finds the sources.
func (f *huntFlags) checkout() (*zoo.Checkout, error) {
	const mostStarts = 1000
	o := &f.options
	o.FirstSeed, o.Search, o.FailsAnyway = uint64(f.firstSeed), strings.ToLower(strings.TrimSpace(o.Search)), failsInThisBuild
	switch {
	case o.Budget <= 0:
		return nil, fmt.Errorf("--budget: expected a time above zero, found %v", o.Budget)
	case o.Starts < 1 || o.Starts > mostStarts:
		return nil, fmt.Errorf("--starts: expected 1 to %d, found %d", mostStarts, o.Starts)
	case o.Search != "" && o.Search != "guided" && o.Search != "random":
		return nil, fmt.Errorf("--search: expected guided or random, found %q", o.Search)
	case f.jobs < 1 || f.jobs > maxJobs:
		return nil, fmt.Errorf("--jobs: expected 1 to %d, found %d", maxJobs, f.jobs)
	}
	if err := checkOut(o.Dir); err != nil {
		return nil, err
	}
	return zoo.FindCheckout(".")
}

// announce says what is about to happen, unless Go is missing.
func (f *huntFlags) announce(cmd *cobra.Command, hunts int) error {
	if _, err := zoo.FindGo(); err != nil {
		return err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "building and hunting %d, with %v of CPU for each search\n", hunts, f.options.Budget)
	return nil
}

// failsInThisBuild is false too of a script that names what only a patch adds.
func failsInThisBuild(text string) bool {
	script, err := faults.Parse("", strings.NewReader(text))
	if err != nil {
		return false
	}
	result, err := scenarios.Run(script, scenarios.Options{})
	return err == nil && result.Verdict == checker.Violated
}

// huntEach hunts in parallel and shows the results in order. It stops at an error.
func huntEach[T any](ctx context.Context, jobs int, all []T, hunt func(context.Context, T) (zoo.Result, error), show func(T, zoo.Result) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	shown := 0
	do := func(item T) (zoo.Result, error) { return hunt(ctx, item) }
	for result, err := range sweep.InOrder(slices.Values(all), jobs, len(all), do) {
		if err == nil {
			err = show(all[shown], result)
		}
		if err != nil {
			cancel() // leaving the loop waits for the hunts that are under way
			return err
		}
		shown++
	}
	return nil
}

// describeSearch is the outcome of a hunt, in one line.
func describeSearch(r zoo.Result) string {
	effort := fmt.Sprintf("%6.1f CPU-s %5d runs", r.CPUSeconds, r.Runs)
	for _, s := range r.Searches {
		if s.FailsAnyway {
			return fmt.Sprintf("UNSURE %s  %s fails without the change too", effort, s.Script)
		}
	}
	if !r.Found {
		return "missed " + effort
	}
	how := map[string]string{"client": "client-visible", "assertion": "internal"}[r.CaughtBy]
	return fmt.Sprintf("found  %s  %s (%s, %s) in %s", effort, r.Kind, r.Check, how, r.Scenario)
}

// choose returns the items with the given names, or all if none is given.
func choose[T any](all []T, names []string, nameOf func(T) string, lister string) ([]T, error) {
	if len(names) == 0 {
		return all, nil
	}
	byName := map[string]T{}
	for _, item := range all {
		byName[strings.ToLower(nameOf(item))] = item
	}
	chosen := make([]T, len(names))
	for i, name := range names {
		var ok bool
		if chosen[i], ok = byName[strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "#", "-")]; !ok {
			return nil, fmt.Errorf("unknown name %q; expected one that %q prints", name, lister)
		}
	}
	return chosen, nil
}

package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/rerun"
)

const shrunkFile = "shrunk.sim"

// rerunCommand is what app and verify share: run's flags and its handling of
// scripts and seeds, and the follow-up of a failure that cannot be replayed.
type rerunCommand struct {
	runCommand
	shrinkLimit time.Duration
	// investigated is true once a failure has been run again, which only the first is.
	investigated bool
}

func (r *rerunCommand) registerShrinkLimit(usual time.Duration) {
	r.cmd.Flags().DurationVar(&r.shrinkLimit, "shrink-for", usual,
		"how long to rerun and shrink the first failure; 0 does neither")
}

func (r *rerunCommand) checkFlags() error {
	if r.shrinkLimit < 0 {
		return fmt.Errorf("--shrink-for: expected 0 or more, found %v", r.shrinkLimit)
	}
	return r.checkSweep()
}

// shouldInvestigate is true of a violation that its script does not expect, until one has been followed up.
func (r *rerunCommand) shouldInvestigate(result *scenarios.Result) bool {
	return result.Verdict == checker.Violated && !result.AsExpected() && !r.investigated && r.shrinkLimit > 0
}

// reportFindings prints them, and saves the shrunk script beside the failed run.
func (r *rerunCommand) reportFindings(
	title string, failed *scenarios.Result, found rerun.Findings, commandFor func(script string) string,
) error {
	r.investigated = true
	out := r.prose()
	if found.Reruns > 0 {
		fmt.Fprintf(out, "%s: failed again in %d of %d further runs\n", title, found.FailedAgain, found.Reruns)
	} else {
		fmt.Fprintf(out, "%s: no further run ended within --shrink-for %v\n", title, r.shrinkLimit)
	}
	if found.Shrunk == nil {
		return nil
	}
	fmt.Fprintf(out, "  it also failed with %d of its %d faults:\n", len(found.Shrunk.Faults), len(failed.Outcomes))
	for _, f := range found.Shrunk.Faults {
		fmt.Fprintf(out, "  | %s\n", f)
	}
	path := filepath.Join(failed.Dir, shrunkFile)
	fmt.Fprintf(out, "  replay: %s\n", commandFor(path))
	return os.WriteFile(path, []byte(found.Shrunk.String()), 0o666)
}

// givenFlags spells, for a shell, those of the named flags that were given.
func (r *rerunCommand) givenFlags(names ...string) (words []string) {
	r.cmd.Flags().Visit(func(flag *pflag.Flag) {
		if !slices.Contains(names, flag.Name) {
			return
		}
		if flag.NoOptDefVal != "" {
			words = append(words, "--"+flag.Name+"="+flag.Value.String())
			return
		}
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			words = append(words, "--"+flag.Name, scenarios.ShellQuote(value))
		}
	})
	return words
}

func worstOr(verdict checker.Verdict, otherwise error) error {
	if verdict == checker.Violated {
		return exitViolation
	}
	return otherwise
}

// failAfter keeps an error in a later seed from hiding a violation.
func (r *rerunCommand) failAfter(verdict checker.Verdict, err error) error {
	if verdict == checker.Violated {
		fmt.Fprintln(r.cmd.ErrOrStderr(), err)
	}
	return worstOr(verdict, err)
}

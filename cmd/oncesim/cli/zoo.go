package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/oncesim/oncesim/cmd/oncesim/internal/zoo"
	"github.com/oncesim/oncesim/scenarios"
)

type zooCommand struct {
	huntFlags
	patch  string
	rotate int
	turn   seedFlag
}

func newZooCommand() *cobra.Command {
	c := &zooCommand{}
	cmd := &cobra.Command{
		Use:   "zoo [NAME...]",
		Short: "Build known bugs into the broker, and hunt each",
		Long: `Build each known bug into the broker with go build -overlay, and run the ordinary
campaign until its first finding. This needs Go and a checkout of oncesim, whose
files are not changed.

Exit codes: 0 every bug was found; 3 one was not. With --patch: 1 the diff broke a
promise; 0 it was not seen to.`,
		Example: `  oncesim zoo --list
  oncesim zoo KAFKA-17754 --shrink
  oncesim zoo --starts 5 --budget 300s --json
  git diff main my-branch | oncesim zoo --patch -`,
		ValidArgsFunction: completeBug,
		RunE:              c.run,
	}
	c.register(cmd, time.Minute)
	cmd.Flags().StringVar(&c.patch, "patch", "", "hunt the unified diff in `FILE`; - is standard input")
	cmd.Flags().IntVar(&c.rotate, "rotate", 0, "hunt only `N` bugs, and others each turn")
	cmd.Flags().Var(&c.turn, "turn", "the turn of --rotate, such as a build number (default today's)")
	exclusive(cmd, "patch", "rotate")
	return cmd
}

func completeBug(*cobra.Command, []string, string) (list []cobra.Completion, _ cobra.ShellCompDirective) {
	if checkout, err := zoo.FindCheckout("."); err == nil {
		bugs, _ := checkout.Bugs()
		for _, bug := range bugs {
			list = append(list, cobra.CompletionWithDesc(bug.Name, bug.Mechanism))
		}
	}
	return list, cobra.ShellCompDirectiveNoFileComp
}

func (c *zooCommand) run(cmd *cobra.Command, names []string) error {
	checkout, err := c.checkout()
	if err != nil {
		return err
	}
	bugs, err := c.bugs(cmd, checkout, names)
	if err != nil {
		return err
	}
	out, width := cmd.OutOrStdout(), 0
	for _, bug := range bugs {
		width = max(width, len(bug.Name))
	}
	line := func(name string, value any, text string) error {
		if c.asJSON {
			return json.NewEncoder(out).Encode(value)
		}
		_, err := fmt.Fprintf(out, "%-*s  %s\n", width, name, text)
		return err
	}
	if c.list {
		for _, bug := range bugs {
			text := bug.Mechanism
			if bug.Synthetic {
				text = "(synthetic) " + text
			}
			err = errors.Join(err, line(bug.Name, bug, text))
		}
		return err
	}

	ctx, stop := untilInterrupted(cmd)
	defer stop()
	if err := c.announce(cmd, len(bugs)); err != nil {
		return err
	}
	var results []zoo.Result
	hunt := func(ctx context.Context, bug zoo.Bug) (zoo.Result, error) { return checkout.Hunt(ctx, bug, c.options) }
	err = huntEach(ctx, c.jobs, bugs, hunt, func(_ zoo.Bug, r zoo.Result) error {
		results = append(results, r)
		return line(r.Name, r, describeSearch(r))
	})
	if err != nil {
		return err
	}
	if !c.asJSON {
		fmt.Fprint(out, summarizeZoo(results))
	}
	return c.exit(results)
}

func (c *zooCommand) bugs(cmd *cobra.Command, checkout *zoo.Checkout, names []string) ([]zoo.Bug, error) {
	given := cmd.Flags().Changed
	switch {
	case given("patch") && len(names) > 0:
		return nil, errors.New("expected either names or --patch")
	case given("patch"):
		bug, err := c.readPatch(cmd)
		return []zoo.Bug{bug}, err
	case given("rotate") && c.rotate < 1:
		return nil, fmt.Errorf("--rotate: expected 1 or more, found %d", c.rotate)
	case given("turn") && !given("rotate"):
		return nil, errors.New("--turn: expected --rotate too")
	}
	bugs, err := checkout.Bugs()
	if err == nil {
		bugs, err = choose(bugs, names, func(b zoo.Bug) string { return b.Name }, "oncesim zoo --list")
	}
	if err != nil || c.rotate == 0 {
		return bugs, err
	}
	if !given("turn") {
		c.turn = seedFlag(time.Now().Unix() / (24 * 60 * 60))
	}
	return zoo.Rotate(bugs, c.rotate, uint64(c.turn)), nil
}

func (c *zooCommand) readPatch(cmd *cobra.Command) (zoo.Bug, error) {
	if c.patch == "-" {
		return zoo.ReadBug("stdin", cmd.InOrStdin())
	}
	file, err := os.Open(c.patch)
	if err != nil {
		return zoo.Bug{}, fmt.Errorf("--patch: %w", err)
	}
	defer file.Close()
	return zoo.ReadBug(c.patch, file)
}

func summarizeZoo(results []zoo.Result) string {
	if r := results[0]; len(results) == 1 && r.Found {
		return fmt.Sprintf("  %s\n  replay, from the top of the checkout: go run -overlay %s ./cmd/oncesim run %s\n", r.Summary, scenarios.ShellWord(r.Overlay), scenarios.ShellWord(r.Script))
	}
	var times []float64
	for _, r := range results {
		if r.Found {
			times = append(times, r.CPUSeconds)
		}
	}
	if len(times) < len(results) {
		return fmt.Sprintf("\nFound %d of %d.\n", len(times), len(results))
	}
	slices.Sort(times)
	return fmt.Sprintf("\nFound all %d: the median in %.1f CPU-seconds, and the worst in %.1f.\n", len(times), times[len(times)/2], slices.Max(times))
}

func (c *zooCommand) exit(results []zoo.Result) error {
	var code error
	for _, r := range results {
		for _, s := range r.Searches {
			if s.FailsAnyway || s.Found && c.patch != "" {
				return exitViolation
			}
		}
		if !r.Found && c.patch == "" {
			code = exitUndecided
		}
	}
	return code
}

package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/campaign"
)

type shrinkCommand struct {
	suite   scenarios.Suite
	options campaign.ShrinkOptions
	expect  bool
}

func newShrinkCommand(suite scenarios.Suite) *cobra.Command {
	c := shrinkCommand{suite: suite}
	cmd := &cobra.Command{
		Use:   "shrink FILE",
		Short: "Print a small script with the same violation",
		Long: `Print the smallest script that can be found with the same violation. The same FILE
always gives the same result, and Ctrl-C prints the best so far. FILE may be - for
standard input. In scenarios/testdata, the result fails go test until the bug is fixed.`,
		Example:           "  oncesim shrink oncesim-out/pipeline-7/script.sim > scenarios/testdata/lost-marker.sim",
		Args:              oneFile("script", false),
		ValidArgsFunction: cobra.FixedCompletions([]string{"sim"}, cobra.ShellCompDirectiveFilterFileExt),
		RunE:              func(cmd *cobra.Command, args []string) error { return c.run(cmd, args[0]) },
	}
	cmd.Flags().Uint64Var(&c.options.Budget, "budget", campaign.DefaultShrinkBudget, "simulate at most about `N` events")
	cmd.Flags().BoolVar(&c.expect, "expect", false, "make the script expect its violation, as a test of an unsafe setting does")
	registerLimits(cmd, &c.options.Limits)
	return cmd
}

func (c *shrinkCommand) run(cmd *cobra.Command, path string) error {
	if c.options.Budget == 0 {
		return errors.New("--budget: expected a number of events above zero")
	}
	script, err := readScript(cmd, c.suite, path)
	if err = errors.Join(err, checkLimits(c.options.Limits)); err != nil {
		return err
	}
	ctx, stop := untilInterrupted(cmd)
	defer stop()
	shrunk, err := campaign.Suite(c.suite).Shrink(ctx, script, c.options)
	switch {
	case errors.Is(err, faults.ErrPasses):
		return fmt.Errorf("%s: %w", path, err)
	case shrunk == nil:
		return err
	case errors.Is(err, context.Canceled):
		fmt.Fprintln(cmd.ErrOrStderr(), "interrupted; this is the smallest script so far")
	case err != nil:
		fmt.Fprintln(cmd.ErrOrStderr(), "stopped early:", err)
	}
	if c.expect {
		shrunk.Script.Expect = faults.Expectation{Verdict: string(checker.Violated), Kinds: []string{shrunk.Kind}}
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "%s%s\n", shrunk.Explanation, shrunk)
	_, err = fmt.Fprint(cmd.OutOrStdout(), shrunk.Script)
	return err
}

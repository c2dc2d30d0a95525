package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/oncesim/oncesim/cmd/oncesim/internal/coverage"
	"github.com/oncesim/oncesim/cmd/oncesim/internal/zoo"
	"github.com/oncesim/oncesim/scenarios"
)

type coverageCommand struct {
	out    string
	asJSON bool
}

func newCoverageCommand() *cobra.Command {
	c := &coverageCommand{}
	cmd := &cobra.Command{
		Use:   "coverage [PACKAGE...] [-- CAMPAIGN FLAGS]",
		Short: "List the broker's code that a campaign does not run",
		Long: `Build oncesim with Go's coverage, run a campaign, and list the broker's statements that
no run reached, by package, file and function. The flags after -- are the campaign's;
without any it gets --cpu 1m. This needs Go and a checkout of oncesim, whose files are
not changed.

Exit codes: 0 the list is printed; 1 so it is, but the campaign has a finding.`,
		Example: `  oncesim coverage
  oncesim coverage raft txn -- --cpu 10m --search guided`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              c.run,
	}
	cmd.Flags().StringVar(&c.out, "out", "oncesim-out", "the `DIR` for the profile and the campaign")
	cmd.Flags().BoolVar(&c.asJSON, "json", false, "print one JSON object")
	return cmd
}

func (c *coverageCommand) run(cmd *cobra.Command, args []string) error {
	names, campaignFlags := args, []string{"--cpu", "1m"}
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		names, campaignFlags = args[:dash], args[dash:]
	}
	checkout, err := c.check(names, campaignFlags)
	if err != nil {
		return err
	}
	ctx, stop := untilInterrupted(cmd)
	defer stop()
	fmt.Fprintln(cmd.ErrOrStderr(), "building with coverage, and running: campaign", strings.Join(campaignFlags, " "))
	result, err := checkout.Cover(ctx, c.out, campaignFlags)
	if err != nil {
		return err
	}
	result.Packages = slices.DeleteFunc(result.Packages, func(p coverage.Package) bool {
		return len(names) > 0 && !slices.Contains(names, path.Base(p.Name))
	})
	if c.asJSON {
		err = json.NewEncoder(cmd.OutOrStdout()).Encode(result)
	} else {
		err = printCoverage(cmd.OutOrStdout(), result)
	}
	if err == nil && result.Findings > 0 {
		return exitViolation
	}
	return err
}

// check refuses bad arguments before the build, which takes a while, and finds the sources.
func (c *coverageCommand) check(names, campaignFlags []string) (*zoo.Checkout, error) {
	if err := newCampaignCommand(scenarios.Suite{}).ParseFlags(campaignFlags); err != nil {
		return nil, fmt.Errorf("the campaign's flags, after --: %w", err)
	}
	if err := checkOut(c.out); err != nil {
		return nil, err
	}
	checkout, err := zoo.FindCheckout(".")
	if err != nil {
		return nil, err
	}
	known, err := checkout.BrokerPackages()
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("unknown package %q; expected some of %s", name, strings.Join(known, ", "))
		}
	}
	return checkout, nil
}

func printCoverage(out io.Writer, result *zoo.Coverage) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, p := range result.Packages {
		printGaps(w, p)
	}
	fmt.Fprintln(w, "package\treached\tstatements\tnot run")
	for _, p := range result.Packages {
		fmt.Fprintf(w, "%s\t%.1f%%\t%d\t%d\n", p.Name, p.Percent(), p.Statements, p.Statements-p.Reached)
	}
	fmt.Fprintf(w, "\n%d runs in %.0f CPU-seconds. The profile for go tool cover is %s\n",
		result.Runs, result.CPUSeconds, result.Profile)
	if result.Findings > 0 {
		fmt.Fprintf(w, "The campaign has findings: %s\n", result.Campaign)
	}
	return w.Flush()
}

func printGaps(w io.Writer, p coverage.Package) {
	for i, gap := range p.Gaps {
		if i == 0 || gap.File != p.Gaps[i-1].File {
			fmt.Fprintf(w, "%s/%s\n", p.Name, gap.File)
		}
		lines := strconv.Itoa(gap.FirstLine)
		if gap.LastLine > gap.FirstLine {
			lines += "-" + strconv.Itoa(gap.LastLine)
		}
		fmt.Fprintf(w, "  %s\t%s\t%s\n", gap.Function, lines, gap.Code)
	}
	if len(p.Gaps) > 0 {
		fmt.Fprintln(w)
	}
}

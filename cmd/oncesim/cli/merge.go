package cli

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/campaign"
)

func newMergeCommand(suite scenarios.Suite) *cobra.Command {
	var out string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "merge DIR...",
		Short: "Join the folders of a campaign's shards",
		Long: `Join the folders of a campaign's shards into one, with the same reports.
Shards that are missing, unfinished, repeated or from another build are named,
and make the exit code 2 unless there is a finding.`,
		Example:           "  oncesim merge night/* --out merged",
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		RunE: func(cmd *cobra.Command, dirs []string) error {
			if len(dirs) == 0 {
				return errors.New("expected the folders to merge")
			}
			if err := checkOut(out); err != nil {
				return err
			}
			report, err := campaign.Suite(suite).Merge(out, dirs...)
			if err != nil {
				return err
			}
			if asJSON {
				for _, problem := range report.Problems {
					fmt.Fprintln(cmd.ErrOrStderr(), "problem:", problem)
				}
			}
			return printReport(cmd, report, asJSON)
		},
	}
	cmd.Flags().StringVar(&out, "out", filepath.Join("oncesim-out", "merged"), "the `DIR` for the result")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	return cmd
}

package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/oncesim/oncesim/scenarios"
)

func newScriptCommand(suite scenarios.Suite) *cobra.Command {
	var flags scenarioFlags
	var seed seedFlag = 1
	cmd := &cobra.Command{
		Use:   "script",
		Short: "Print the script that a seed stands for",
		Long:  "Print the script that --scenario, --seed and --set stand for, with every setting\npinned. Running it gives the same digest as running the seed.",
		Example: `  oncesim script --seed 7 > seven.sim
  oncesim script --scenario fencing --seed 7 --set nodes=5 --set fault-kinds=kill,pause`,
		Args:              noArguments("--seed 7"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			settings, err := flags.settings()
			if err != nil {
				return err
			}
			script, err := suite.Generate(flags.name(), uint64(seed), settings...)
			if err != nil {
				return err
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), script)
			return err
		},
	}
	flags.register(cmd, suite)
	cmd.Flags().Var(&seed, "seed", "the seed to expand")
	return cmd
}

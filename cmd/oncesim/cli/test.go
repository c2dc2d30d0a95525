package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/spf13/cobra"

	"github.com/oncesim/oncesim/cmd/oncesim/internal/overlay"
	"github.com/oncesim/oncesim/scenarios"
)

func newTestCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "test [go test arguments]",
		Short: "Run Go tests with a seeded runtime, so that real clients replay exactly",
		Long: `Run "go test" with a runtime in which a seed decides the order of goroutines, for
tests that use package apptest. The runtime is a cached overlay on the installed
toolchain, which is not changed. The first use compiles the standard library again.

ONCESIM_SEED=7 or ONCESIM_SEEDS=1..500 picks the seeds, and ONCESIM_SCRIPT=FILE
replays a saved script. The exit code is that of "go test", which gives 1 for
any test that fails or does not build, or 2 if it cannot be started.`,
		Example: `  oncesim test ./...
  ONCESIM_SEED=7 oncesim test -v -run TestPipeline`,
		DisableFlagParsing:    true,
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && (args[0] == "-h" || args[0] == "--help") {
				return cmd.Help()
			}
			for _, name := range []string{"ONCESIM_SEED", "ONCESIM_SEEDS"} {
				if _, err := scenarios.ParseSeeds(cmp.Or(os.Getenv(name), "1")); err != nil {
					return fmt.Errorf("%s: %w", name, err)
				}
			}
			goTest, err := overlay.GoTest(cmd.Context(), args)
			if err != nil {
				return err
			}
			goTest.Stdin, goTest.Stdout, goTest.Stderr = os.Stdin, cmd.OutOrStdout(), cmd.ErrOrStderr()
			err = goTest.Run()
			if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
				return exitCode(exit.ExitCode())
			}
			return err
		},
	}
}

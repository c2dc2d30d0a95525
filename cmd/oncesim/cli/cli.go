// Package cli is oncesim's command line. A main of one line gives it to your own suite:
//
//	func main() { cli.Main(bank.Suite) }
//
// It holds flags and printing, a file a command, and may import all of ours.
package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/campaign"
)

// exitCode is an error that sets the exit code and has already been explained.
// Any other error is printed, and means exitBadInput.
type exitCode int

const (
	exitViolation exitCode = 1
	exitBadInput  exitCode = 2
	exitUndecided exitCode = 3
	exitUnmet     exitCode = 4
)

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// Main runs the command that the program's arguments name, and exits.
func Main(suite scenarios.Suite) {
	campaign.Suite(suite).ServeIfWorker()
	os.Exit(execute(suite, os.Args[1:], os.Stdout, os.Stderr))
}

func execute(suite scenarios.Suite, args []string, stdout, stderr io.Writer) int {
	root := newRootCommand(suite)
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	addBuiltIns(root)
	err := root.Execute()
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	fmt.Fprintf(stderr, "%s: %v\n", suite.CommandName(), err)
	return int(exitBadInput)
}

func newRootCommand(suite scenarios.Suite) *cobra.Command {
	root := &cobra.Command{
		Use:   "oncesim",
		Short: "Deterministic simulation testing for exactly-once streaming",
		Long: `oncesim runs a real Kafka-protocol broker under a seeded network, clock and disk,
injects faults, and checks what the clients saw. A seed always gives the same run.

Exit codes: 0 all held; 1 a violation; 2 bad input or a broken environment; 3 undecided;
4 a script expects a failure, and gets another outcome.
Those of test, zoo and mutate are in their own help.`,
		Example: `  oncesim run                           check 50 seeds of the pipeline scenario
  oncesim run --set isolation=read_uncommitted --seed 1
                                        see what a violation looks like
  oncesim script --seed 7 > seven.sim   write out what a seed stands for
  oncesim run seven.sim --trace         replay it, event by event`,
		Version:       "set, so that there is a --version",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	// The build is a hash of the program, worth making only on demand.
	cobra.AddTemplateFunc("build", scenarios.Build)
	root.SetVersionTemplate("oncesim version {{build}}\n")
	root.SetFlagErrorFunc(explainFlagError)
	root.AddCommand(
		newRunCommand(suite), newScriptCommand(suite), newListCommand(suite), newCheckCommand(suite),
		newShrinkCommand(suite), newCampaignCommand(suite), newMergeCommand(suite), newVerifyCommand(suite),
		newServeCommand(), newTestCommand(), newAppCommand(suite),
	)
	// These hunt with the built-in scenarios, in a checkout of oncesim.
	if len(suite.Scenarios) == 0 {
		root.AddCommand(newZooCommand(), newMutateCommand(), newCoverageCommand())
	}
	if suite.Command != "" {
		rename(root, suite.Command)
	}
	root.AddCommand(&cobra.Command{Use: "version", Hidden: true, RunE: func(*cobra.Command, []string) error {
		return errors.New(`unknown command "version"; expected --version`)
	}})
	return root
}

// rename has the help show a suite's own command.
func rename(root *cobra.Command, command string) {
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: command}
	for _, cmd := range append(root.Commands(), root) {
		cmd.Example = strings.ReplaceAll(cmd.Example, "oncesim ", command+" ")
	}
}

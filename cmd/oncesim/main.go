// Command oncesim simulates a Kafka-protocol cluster under faults, and checks
// exactly-once processing. It holds flags and printing only, a file a command.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/oncesim/oncesim/scenarios"
)

// exitCode is an error that sets the exit code and has already been explained.
// Any other error is printed, and means exitBadInput.
type exitCode int

const (
	exitViolation exitCode = 1
	exitBadInput  exitCode = 2
	exitUndecided exitCode = 3
)

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// commands has a constructor for each command, added by its file's init.
var commands []func() *cobra.Command

func init() { cobra.AddTemplateFunc("build", scenarios.Build) }

func main() {
	os.Exit(execute(os.Args[1:], os.Stdout, os.Stderr))
}

func execute(args []string, stdout, stderr io.Writer) int {
	root := newRootCommand()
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
	fmt.Fprintln(stderr, "oncesim:", err)
	return int(exitBadInput)
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "oncesim",
		Short: "Deterministic simulation testing for exactly-once streaming",
		Long: `oncesim runs a real Kafka-protocol broker under a seeded network, clock and disk,
injects faults, and checks what the clients saw. A seed always gives the same run.

Exit codes: 0 all held; 1 a violation; 2 bad input or a broken environment; 3 undecided.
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
	root.SetVersionTemplate("oncesim version {{build}}\n")
	root.SetFlagErrorFunc(explainFlagError)
	for _, newCommand := range commands {
		root.AddCommand(newCommand())
	}
	root.AddCommand(&cobra.Command{Use: "version", Hidden: true, RunE: func(*cobra.Command, []string) error {
		return errors.New(`unknown command "version"; expected --version`)
	}})
	return root
}

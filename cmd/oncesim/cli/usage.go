package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// noArguments refuses any argument, and points to the flag that was probably meant.
func noArguments(likelyFlag string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return fmt.Errorf("%s takes only flags, such as %s; found %q", cmd.Name(), likelyFlag, args[0])
		}
		return nil
	}
}

// oneFile demands one argument or, if that is optional, at most one.
func oneFile(kind string, optional bool) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) > 1 || len(args) == 0 && !optional {
			return fmt.Errorf("expected one %s file, found %d arguments", kind, len(args))
		}
		return nil
	}
}

// exclusive refuses two flags together.
func exclusive(cmd *cobra.Command, a, b string) {
	cmd.MarkFlagsMutuallyExclusive(a, b) // for completion; cobra's own error comes after this one
	earlier := cmd.PreRunE
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case cmd.Flags().Changed(a) && cmd.Flags().Changed(b):
			return fmt.Errorf("expected --%s or --%s, not both", a, b)
		case earlier != nil:
			return earlier(cmd, args)
		}
		return nil
	}
}

// offer completes a flag with a few fixed values.
func offer(cmd *cobra.Command, flag string, choices ...string) {
	must(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}

// explainFlagError says what a flag expects, where the parser would quote Go's library.
func explainFlagError(cmd *cobra.Command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		flag := invalid.GetFlag()
		expected := map[string]string{
			"duration": "a time with its unit, such as 500ms, 60s or 10m",
			"int":      "a whole number, without a unit",
			"int32":    "a whole number below 2^31, without a unit",
			"uint64":   "a whole number from 0, without a unit",
			"bool":     "true or false",
		}[flag.Value.Type()]
		if expected != "" {
			return fmt.Errorf("--%s: expected %s, found %q", flag.Name, expected, invalid.GetValue())
		}
	}
	return fmt.Errorf("%w; see %q", err, cmd.CommandPath()+" --help")
}

// addBuiltIns adds cobra's help and completion, and has them refuse a name that
// they do not know. Completion keeps the root's output as it is now.
func addBuiltIns(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Example = "  oncesim help run"
			cmd.Args = func(_ *cobra.Command, names []string) error {
				_, _, err := root.Find(names)
				return err
			}
		case "completion":
			cmd.Example = `  source <(oncesim completion bash)
  oncesim completion fish > ~/.config/fish/completions/oncesim.fish`
			cmd.Args = cobra.ArbitraryArgs
			cmd.RunE = func(_ *cobra.Command, args []string) error {
				return fmt.Errorf("expected the shell bash, zsh, fish or powershell, found %q", strings.Join(args, " "))
			}
		}
	}
}

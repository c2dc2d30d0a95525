package cli

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
)

// scenarioFlags are --scenario and --set, which several commands share.
type scenarioFlags struct {
	suite    scenarios.Suite
	scenario string
	sets     []string
}

func (f *scenarioFlags) register(cmd *cobra.Command, suite scenarios.Suite) {
	f.suite = suite
	cmd.Flags().StringVar(&f.scenario, "scenario", suite.DefaultScenario(), "the workload to run (see the list command)")
	cmd.Flags().StringArrayVar(&f.sets, "set", nil, "fix a setting, as `KEY=VALUE`; repeatable")
	must(cmd.RegisterFlagCompletionFunc("scenario", f.completeScenario))
	must(cmd.RegisterFlagCompletionFunc("set", f.completeSetting))
}

func (f *scenarioFlags) name() string { return strings.ToLower(strings.TrimSpace(f.scenario)) }

func (f *scenarioFlags) settings() ([]faults.Setting, error) {
	list, err := scenarios.ParseSettings(f.sets...)
	if err != nil {
		return nil, fmt.Errorf("--set: %w", err)
	}
	return list, nil
}

func (f *scenarioFlags) completeScenario(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var list []cobra.Completion
	for _, s := range f.suite.List().Scenarios {
		list = append(list, cobra.CompletionWithDesc(s.Name, s.Help))
	}
	return list, cobra.ShellCompDirectiveNoFileComp
}

func (f *scenarioFlags) completeSetting(_ *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	name, _, wantsValue := strings.Cut(typed, "=")
	var list []cobra.Completion
	if name == "fault-kinds" && wantsValue {
		return f.completeFaultKinds(typed), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
	}
	for _, s := range f.suite.List().Settings {
		switch {
		case !slices.Contains(s.Scenarios, f.name()):
		case !wantsValue:
			list = append(list, cobra.CompletionWithDesc(s.Name+"=", s.Help))
		case s.Name == name:
			for _, choice := range s.Choices {
				list = append(list, name+"="+choice)
			}
		}
	}
	if wantsValue {
		return list, cobra.ShellCompDirectiveNoFileComp
	}
	return list, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}

// completeFaultKinds offers the next item of the list.
func (f *scenarioFlags) completeFaultKinds(typed string) (list []cobra.Completion) {
	before := typed[:strings.LastIndexAny(typed, "=,")+1]
	if strings.HasSuffix(before, "=") {
		list = append(list, before+"all", before+"none")
	}
	for _, kind := range f.suite.List().Faults {
		list = append(list, cobra.CompletionWithDesc(before+kind.Name, kind.Help))
	}
	return list
}

// must is for errors that only a mistake in this program can cause.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

// seedFlag is always decimal, so that --seed 010 is the seed that a script's
// "seed 010" is.
type seedFlag uint64

func (s *seedFlag) String() string { return strconv.FormatUint(uint64(*s), 10) }
func (s *seedFlag) Type() string   { return "N" }

func (s *seedFlag) Set(text string) error {
	seed, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
	if err != nil {
		return fmt.Errorf("expected a whole number from 0 to %d", uint64(math.MaxUint64))
	}
	*s = seedFlag(seed)
	return nil
}

package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
)

func newListCommand(suite scenarios.Suite) *cobra.Command {
	var asJSON bool
	known := []string{"scenarios", "settings", "faults", "targets", "raft", "probes"}
	cmd := &cobra.Command{
		Use:     "list [scenarios|settings|faults|targets|raft|probes]...",
		Short:   "List scenarios, settings, faults and probes",
		Example: "  oncesim list\n  oncesim list faults targets",
		Args: func(_ *cobra.Command, sections []string) error {
			for _, section := range sections {
				if !slices.Contains(known, section) {
					return fmt.Errorf("expected some of %s, found %q", strings.Join(known, ", "), section)
				}
			}
			return nil
		},
		ValidArgsFunction: cobra.FixedCompletions(known, cobra.ShellCompDirectiveNoFileComp),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	cmd.RunE = func(cmd *cobra.Command, sections []string) error {
		if len(sections) == 0 {
			sections = known
		}
		catalog := suite.List()
		if !asJSON {
			return printCatalog(cmd.OutOrStdout(), catalog, sections)
		}
		all := map[string]any{
			"scenarios": catalog.Scenarios, "settings": catalog.Settings,
			"faults": catalog.Faults, "targets": catalog.Targets, "raft": catalog.Raft, "probes": catalog.Probes,
		}
		maps.DeleteFunc(all, func(section string, _ any) bool { return !slices.Contains(sections, section) })
		return json.NewEncoder(cmd.OutOrStdout()).Encode(all)
	}
	return cmd
}

func printCatalog(out io.Writer, catalog scenarios.Catalog, sections []string) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for i, section := range sections {
		if i > 0 {
			fmt.Fprintln(w)
		}
		fmt.Fprintf(w, "%s:\n", section)
		switch section {
		case "scenarios":
			for _, s := range catalog.Scenarios {
				fmt.Fprintf(w, "  %s\t%s\n", s.Name, s.Help)
			}
		case "settings":
			for _, s := range catalog.Settings {
				fmt.Fprintf(w, "  %s\t%s (%s%s)\n", s.Name, s.Help, s.Allowed, scope(s, catalog.Scenarios))
			}
		case "faults":
			printUsages(w, catalog.Faults)
		case "targets":
			printUsages(w, catalog.Targets)
		case "raft":
			printUsages(w, catalog.Raft)
		case "probes":
			for _, p := range catalog.Probes {
				stalls := ""
				if p.Stalls {
					stalls = " (can stall)"
				}
				fmt.Fprintf(w, "  %s\t%s%s\n", p.Name, p.Help, stalls)
			}
		}
	}
	return w.Flush()
}

func printUsages(w io.Writer, infos []faults.Info) {
	for _, info := range infos {
		fmt.Fprintf(w, "  %s\t%s\n", info.Usage, info.Help)
	}
}

// scope names the scenarios that have a setting, or those that lack it if they are fewer.
func scope(s scenarios.SettingInfo, all []scenarios.ScenarioInfo) string {
	var without []string
	for _, scenario := range all {
		if !slices.Contains(s.Scenarios, scenario.Name) {
			without = append(without, scenario.Name)
		}
	}
	switch {
	case len(without) == 0:
		return ""
	case len(without) < len(s.Scenarios):
		return "; not in " + strings.Join(without, ", ")
	}
	return "; in " + strings.Join(s.Scenarios, ", ")
}

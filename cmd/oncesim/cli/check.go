package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios"
)

type checkCommand struct {
	suite           scenarios.Suite
	profile, report string
	budget          int
	asJSON          bool
}

func newCheckCommand(suite scenarios.Suite) *cobra.Command {
	c := checkCommand{suite: suite}
	cmd := &cobra.Command{
		Use:   "check FILE",
		Short: "Check a recorded history",
		Long:  "Check a history that a run saved or that your own clients recorded.\nFILE may be - for standard input.",
		Example: `  oncesim check oncesim-out/pipeline-7/history.jsonl
  oncesim check history.jsonl --profile kafka --report report.html`,
		Args:              oneFile("history", false),
		ValidArgsFunction: cobra.FixedCompletions([]string{"jsonl"}, cobra.ShellCompDirectiveFilterFileExt),
		RunE:              func(cmd *cobra.Command, args []string) error { return c.run(cmd, args[0]) },
	}
	cmd.Flags().BoolVar(&c.asJSON, "json", false, "print one line of JSON")
	cmd.Flags().StringVar(&c.profile, "profile", "", "the promises to check, kafka or strict, in place of the history's own")
	cmd.Flags().StringVar(&c.report, "report", "", "write an HTML report to `FILE`")
	cmd.Flags().IntVar(&c.budget, "budget", 0, "model steps for each search, past which it is undecided (default 2000000)")
	offer(cmd, "profile", "kafka", "strict")
	return cmd
}

func (c *checkCommand) run(cmd *cobra.Command, path string) error {
	options := checker.Options{Profile: model.Profile(strings.ToLower(c.profile)), Budget: c.budget, Promises: c.suite.Promises}
	switch {
	case options.Profile != "" && options.Profile != model.Kafka && options.Profile != model.Strict:
		return fmt.Errorf("--profile: expected kafka or strict, found %q", c.profile)
	case c.budget < 0:
		return fmt.Errorf("--budget: expected a number of steps, found %d", c.budget)
	case sameFile(path, c.report):
		return fmt.Errorf("--report: expected a file other than the history, found %s", c.report)
	}
	var heap heapKeeper
	heap.pause()
	defer heap.resume()
	options.BeforePromise = heap.beforePromise
	history, err := readHistory(cmd, path)
	if err != nil {
		return err
	}
	heap.collect()
	result, err := checker.Check(history, options)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if err := c.print(cmd, path, history, result); err != nil {
		return err
	}
	if c.report != "" {
		var page bytes.Buffer
		if err := checker.WriteReport(&page, history, result, checker.Run{Title: path, Replay: c.replay(path)}); err != nil {
			return err
		}
		if err := os.WriteFile(c.report, page.Bytes(), 0o666); err != nil {
			return err
		}
	}
	return exitFor(result.Verdict)
}

// replay is the command that gives the same verdict again, if there is a file to read.
func (c *checkCommand) replay(path string) string {
	if path == "-" {
		return ""
	}
	command := c.suite.CommandName() + " check " + scenarios.ShellWord(path)
	if c.profile != "" {
		command += " --profile " + strings.ToLower(c.profile)
	}
	if c.budget != 0 {
		command += fmt.Sprint(" --budget ", c.budget)
	}
	return command
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

func readHistory(cmd *cobra.Command, path string) (*model.History, error) {
	if path == "-" {
		return model.Decode(cmd.InOrStdin())
	}
	return model.ReadFile(path)
}

func (c *checkCommand) print(cmd *cobra.Command, path string, history *model.History, result *checker.Result) error {
	if c.asJSON {
		return json.NewEncoder(cmd.OutOrStdout()).Encode(struct {
			Scenario string `json:"scenario,omitempty"`
			Seed     string `json:"seed,omitempty"`
			*checker.Result
		}{history.Header.Scenario, history.Header.Seed, result})
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s: %s  operations=%d committed=%d aborted=%d unknown=%d\n%s",
		path, result.Verdict, len(history.Ops), result.Txns.Committed, result.Txns.Aborted, result.Txns.Unknown, result.Explain())
	return err
}

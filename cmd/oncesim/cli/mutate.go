package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/oncesim/oncesim/cmd/oncesim/internal/zoo"
)

type mutateCommand struct {
	huntFlags
	sample seedFlag
	count  int

	caught, failingAnyway int
	// survivors are counted by verdict.
	survivors map[string]int
}

func newMutateCommand() *cobra.Command {
	c := &mutateCommand{sample: 1, survivors: map[string]int{}}
	cmd := &cobra.Command{
		Use:   "mutate [ID...]",
		Short: "Change the broker mechanically, and hunt each mutant",
		Long: `Negate a condition, drop a statement or shift a bound at a seeded sample of sites in
the broker's raft, log, compaction and coordinator code, and hunt each mutant with the
ordinary campaign. This needs Go and a checkout of oncesim, whose files are not changed.

Exit codes: 0 every survivor has a verdict in faults/zoo/verdicts.txt; 3 one has none.`,
		Example: `  oncesim mutate
  oncesim mutate --sample 2 --count 50 --list`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              c.run,
	}
	c.register(cmd, 10*time.Second)
	cmd.Flags().Var(&c.sample, "sample", "the seed that picks the sites")
	cmd.Flags().IntVar(&c.count, "count", 160, "the size of the sample")
	return cmd
}

func (c *mutateCommand) run(cmd *cobra.Command, ids []string) error {
	if c.count < 1 {
		return fmt.Errorf("--count: expected 1 or more, found %d", c.count)
	}
	checkout, err := c.checkout()
	if err != nil {
		return err
	}
	sample, err := checkout.Mutants(uint64(c.sample), c.count)
	if err != nil {
		return err
	}
	chosen, err := choose(sample, ids, func(m zoo.Mutant) string { return m.ID }, "oncesim mutate --list")
	if err != nil {
		return err
	}
	if c.list {
		for _, m := range chosen {
			err = errors.Join(err, c.print(cmd, m, nil))
		}
		return err
	}

	ctx, stop := untilInterrupted(cmd)
	defer stop()
	if err := c.announce(cmd, len(chosen)); err != nil {
		return err
	}
	mutants, err := checkout.BuildMutants(ctx, sample, c.options)
	if err != nil {
		return err
	}
	defer mutants.Close()
	err = huntEach(ctx, c.jobs, chosen, mutants.Hunt, func(m zoo.Mutant, r zoo.Result) error {
		c.tally(m, r)
		return c.print(cmd, m, &r)
	})
	if err != nil {
		return err
	}
	if !c.asJSON {
		fmt.Fprintf(cmd.OutOrStdout(), "\nCaught %d of the %d that are not known to be harmless. Survivors: harmless %d, holes %d, without a verdict %d.\n",
			c.caught, len(chosen)-c.survivors[zoo.Harmless], c.survivors[zoo.Harmless], c.survivors[zoo.Hole], c.survivors[""])
	}
	switch {
	case c.failingAnyway > 0:
		return exitViolation
	case c.survivors[""] > 0:
		return exitUndecided
	}
	return nil
}

func (c *mutateCommand) tally(m zoo.Mutant, r zoo.Result) {
	if slices.ContainsFunc(r.Searches, func(s zoo.Search) bool { return s.FailsAnyway }) {
		c.failingAnyway++
	}
	if r.Found {
		c.caught++
	} else {
		c.survivors[m.Verdict]++
	}
}

func (c *mutateCommand) print(cmd *cobra.Command, m zoo.Mutant, r *zoo.Result) error {
	if c.asJSON {
		return json.NewEncoder(cmd.OutOrStdout()).Encode(struct {
			zoo.Mutant
			*zoo.Result
		}{m, r})
	}
	text := fmt.Sprintf("%s  %s:%d: %s %s\n", m.ID, m.File, m.Line, m.Operator, m.Code)
	if r != nil {
		text += fmt.Sprintf("          %s\n", describeSearch(*r))
	}
	if m.Verdict != "" {
		text += fmt.Sprintf("          %s: %s\n", m.Verdict, m.Reason)
	}
	_, err := fmt.Fprint(cmd.OutOrStdout(), text)
	return err
}

package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/campaign"
)

type campaignCommand struct {
	options              campaign.Options
	settings             scenarioFlags
	seeds, shard, search string
	firstSeed            seedFlag
	asJSON               bool
}

func newCampaignCommand(suite scenarios.Suite) *cobra.Command {
	c := &campaignCommand{firstSeed: 1, settings: scenarioFlags{suite: suite, scenario: suite.DefaultScenario()}}
	cmd := &cobra.Command{
		Use:   "campaign",
		Short: "Search all scenarios, and shrink what fails",
		Long: `Run seeds of every scenario on every core. Failures are grouped by signature, and the
first of each is shrunk and replayed in a fresh process. The folder --out gets
index.html, summary.json, summary.md, junit.xml, and a folder for each finding.

The same command resumes a campaign that was interrupted or killed. Another campaign
in the folder is moved under earlier/.`,
		Example: `  oncesim campaign --for 10m
  oncesim campaign --seeds 1..500 --scenario pipeline,fencing
  oncesim campaign --for 1m --set fsync=off --stop-at-first
  oncesim campaign --for 4h --shard 2/8 --out night/2`,
		Args:              noArguments("--for 10m"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return c.run(cmd) },
	}
	o, flags := &c.options, cmd.Flags()
	flags.DurationVar(&o.For, "for", 0, "search for this long (10m if there is no other limit)")
	flags.DurationVar(&o.CPU, "cpu", 0, "search for this much CPU time, over all processes")
	flags.StringVar(&c.seeds, "seeds", "", "run the seeds `A..B` in every scenario, both ends included")
	flags.Var(&c.firstSeed, "first-seed", "where a search without --seeds starts")
	flags.StringSliceVar(&o.Scenarios, "scenario", nil, "search only this `NAME`; repeatable (default all that have the --set settings)")
	flags.StringArrayVar(&c.settings.sets, "set", nil, "fix a setting, as `KEY=VALUE`; repeatable")
	flags.StringVar(&c.shard, "shard", "0/1", "take part `I/N` of the seeds, with I from 0")
	flags.StringVar(&c.search, "search", "random", "random, or guided to follow up the near misses of earlier runs")
	flags.IntVar(&o.Jobs, "jobs", runtime.GOMAXPROCS(0), "worker processes")
	flags.StringVar(&o.Dir, "out", filepath.Join("oncesim-out", "campaign"), "the campaign's `DIR`")
	flags.BoolVar(&o.StopAtFirst, "stop-at-first", false, "end the search at the first finding")
	flags.BoolVar(&o.SkipShrinking, "no-shrink", false, "save findings as they were found")
	flags.BoolVar(&o.SkipReplay, "no-replay", false, "save only the script of each finding, without running it again")
	flags.IntVar(&o.RecheckEvery, "recheck", 50, "run one seed in `N` twice, to check determinism; 0 for none")
	flags.BoolVar(&c.asJSON, "json", false, "print one JSON object")
	registerLimits(cmd, &o.Limits)
	exclusive(cmd, "seeds", "first-seed")
	must(cmd.RegisterFlagCompletionFunc("scenario", c.settings.completeScenario))
	must(cmd.RegisterFlagCompletionFunc("set", c.settings.completeSetting))
	offer(cmd, "search", "guided", "random")
	return cmd
}

func registerLimits(cmd *cobra.Command, limits *campaign.Limits) {
	cmd.Flags().DurationVar(&limits.Spin, "spin-limit", 10*time.Second, "the CPU time within one event after which a run has failed")
	cmd.Flags().IntVar(&limits.MemoryMiB, "memory-limit", 1024, "the memory, in `MiB`, past which a run has failed")
}

func checkLimits(limits campaign.Limits) error {
	const leastSpin, mostSpin, leastMemory, mostMemory = 100 * time.Millisecond, 24 * time.Hour, 32, 1 << 20
	switch {
	case limits.Spin < leastSpin || limits.Spin > mostSpin:
		return fmt.Errorf("--spin-limit: expected %v to %v, found %v", leastSpin, mostSpin, limits.Spin)
	case limits.MemoryMiB < leastMemory || limits.MemoryMiB > mostMemory:
		return fmt.Errorf("--memory-limit: expected %d to %d MiB, found %d", leastMemory, mostMemory, limits.MemoryMiB)
	}
	return nil
}

func (c *campaignCommand) readFlags(cmd *cobra.Command) (err error) {
	o, given := &c.options, cmd.Flags().Changed
	o.Guided = strings.EqualFold(c.search, "guided")
	switch {
	case !o.Guided && !strings.EqualFold(c.search, "random"):
		return fmt.Errorf("--search: expected guided or random, found %q", c.search)
	case o.Jobs < 1 || o.Jobs > maxJobs:
		return fmt.Errorf("--jobs: expected 1 to %d, found %d", maxJobs, o.Jobs)
	case given("for") && o.For <= 0:
		return fmt.Errorf("--for: expected a time above zero, found %v", o.For)
	case given("cpu") && o.CPU <= 0:
		return fmt.Errorf("--cpu: expected a time above zero, found %v", o.CPU)
	case o.RecheckEvery < 0:
		return fmt.Errorf("--recheck: expected 0 or more, found %d", o.RecheckEvery)
	case given("seeds"):
		seeds, err := scenarios.ParseSeeds(c.seeds)
		if err != nil {
			return fmt.Errorf("--seeds: %w", err)
		}
		o.Seeds = &seeds
	case o.For == 0 && o.CPU == 0:
		o.For = 10 * time.Minute
	}
	o.Shard, o.Shards, err = campaign.ParseShard(c.shard)
	if err != nil {
		return fmt.Errorf("--shard: %w", err)
	}
	for i, name := range o.Scenarios {
		o.Scenarios[i] = strings.ToLower(strings.TrimSpace(name))
	}
	o.FirstSeed = uint64(c.firstSeed)
	o.Settings, err = c.settings.settings()
	return errors.Join(err, checkLimits(o.Limits), checkOut(o.Dir))
}

func (c *campaignCommand) run(cmd *cobra.Command) error {
	if err := c.readFlags(cmd); err != nil {
		return err
	}
	ctx, stop := untilInterrupted(cmd)
	defer stop()
	progress := newProgress(cmd.ErrOrStderr())
	c.options.OnProgress, c.options.OnNews = progress.show, progress.news
	report, err := campaign.Suite(c.settings.suite).Run(ctx, c.options)
	progress.clear()
	if err != nil {
		return err
	}
	if !report.Finished {
		fmt.Fprintln(cmd.ErrOrStderr(), "interrupted; the same command resumes the campaign")
	}
	return printReport(cmd, report, c.asJSON)
}

func printReport(cmd *cobra.Command, report *campaign.Report, asJSON bool) (err error) {
	if asJSON {
		err = json.NewEncoder(cmd.OutOrStdout()).Encode(report)
	} else {
		_, err = fmt.Fprint(cmd.OutOrStdout(), report)
	}
	switch {
	case err != nil:
		return err
	case len(report.Problems) > 0 && report.Verdict != checker.Violated:
		return exitBadInput
	}
	return exitFor(report.Verdict)
}

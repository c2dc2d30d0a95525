package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/cmd/oncesim/internal/sweep"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/app"
)

type appCommand struct {
	rerunCommand
	options app.Options
	test    *app.Test
}

func newAppCommand(suite scenarios.Suite) *cobra.Command {
	a := &appCommand{}
	a.suite, a.scenario = suite, app.Name
	a.cmd = &cobra.Command{
		Use:   "app [FILE] --input TOPIC=FILE --output TOPIC=RULE [flags] -- COMMAND...",
		Short: "Test your own program, in any language, under faults",
		Long: `Run an unmodified program against the simulated cluster, behind real loopback ports. Nodes and
instances are killed in mid-transaction, and the output is compared with that of a fault-free run.

COMMAND starts one instance, without a shell. {bootstrap}, {dir} and {instance} in its arguments become
the brokers, a state folder and its name, as do ONCESIM_BOOTSTRAP, ONCESIM_DIR and ONCESIM_INSTANCE.
With a script FILE, only its faults happen.

RULE is all (the same records), last (the same last value for each key), sum (the same total for
each key) or judge. --set guarantee=at-least-once allows repeats, and output outside transactions.`,
		Example: `  oncesim app --input text-input=lines.txt --output word-counts-output=last \
    -- java -jar app.jar {bootstrap}
  oncesim app --input orders=orders.jsonl --output invoices=all --ignore created -- python3 billing.py
  oncesim app kills.sim --input in=in.txt --output out=all --listen localhost:9092 -- ./pipeline`,
		DisableFlagsInUseLine: true,
		RunE:                  func(_ *cobra.Command, args []string) error { return a.run(args) },
	}
	const mostUsualJobs = 8
	flags, o := a.cmd.Flags(), &a.options
	flags.StringArrayVar(&o.Inputs, "input", nil,
		"feed a topic, as `TOPIC=FILE`: a value on each line, or records in .jsonl; repeatable")
	flags.StringArrayVar(&o.Outputs, "output", nil, "compare a topic, as `TOPIC=RULE`; repeatable")
	flags.StringArrayVar(&o.Topics, "topic", nil, "create another `TOPIC` that the program needs; repeatable")
	flags.StringArrayVar(&o.Ignored, "ignore", nil,
		"leave a JSON field out of the comparison, as `[TOPIC=]FIELD`; repeatable")
	flags.StringVar(&o.Judge, "judge", "", "a shell `COMMAND` that exits 1 if $ONCESIM_OUTPUT/TOPIC.jsonl is wrong")
	flags.StringVar(&o.Listen, "listen", "",
		"the `HOST:PORT` of a program whose broker address is fixed; one instance at a time")
	flags.IntVar(&o.Speed, "speed", 1, "have time pass `N` times as fast, with libfaketime")
	a.registerShrinkLimit(2 * time.Minute)
	flags.StringArrayVar(&a.sets, "set", nil, "fix a setting, as `KEY=VALUE`; repeatable")
	// A run mostly waits, so more of them than cores go at once.
	a.registerSweep("1..4", min(2*runtime.GOMAXPROCS(0), mostUsualJobs))
	return a.cmd
}

func (a *appCommand) run(args []string) error {
	ctx, stop := untilAbandoned(a.cmd)
	defer stop()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := a.prepare(ctx, args); err != nil {
		return err
	}
	seeds, err := a.seedRange()
	if err != nil {
		return err
	}
	defer a.showProgress()()

	var summary sweep.Summary
	for result, err := range sweep.InOrder(seeds.All(), a.test.Jobs, aheadPerJob*a.test.Jobs, a.runSeed) {
		if err == nil {
			summary.Add(result.Result)
			err = a.conclude(result)
		}
		switch {
		case ctx.Err() != nil:
			fmt.Fprintln(a.cmd.ErrOrStderr(), "interrupted")
			return worstOr(summary.Verdict(), exitUndecided)
		case err != nil:
			cancel()
			return a.failAfter(summary.Verdict(), err)
		case result.FaultFree:
			cancel()
			return exitFor(result.Verdict)
		}
	}
	if seeds.First != seeds.Last {
		fmt.Fprint(a.prose(), "\n", summary.Verdicts(), summary.Findings())
	}
	if a.unmet {
		return exitUnmet
	}
	return exitFor(summary.Verdict())
}

func (a *appCommand) prepare(ctx context.Context, args []string) (err error) {
	dash, o := a.cmd.ArgsLenAtDash(), &a.options
	switch {
	case dash < 0 || dash > 1:
		return errors.New("expected at most one script, and then the program, as in: -- java -jar app.jar")
	case o.Speed < 1 || o.Speed > app.MaxSpeed:
		return fmt.Errorf("--speed: expected 1 to %d, found %d", app.MaxSpeed, o.Speed)
	}
	if err := a.checkFlags(); err != nil {
		return err
	}
	if o.Settings, err = a.settings(); err != nil {
		return err
	}
	progress := log.New(a.cmd.ErrOrStderr(), "", log.Ltime)
	o.Command, o.Jobs, o.Progress = args[dash:], a.jobs, func(line string) { progress.Print(line) }
	if a.trace {
		o.Trace, o.Jobs = a.prose(), 1 // one at a time, so that traces do not mix
	}
	if a.test, err = app.New(ctx, *o); err != nil {
		return err
	}
	if dash == 1 {
		a.file, err = readScript(a.cmd, a.test.Suite(), args[0])
	}
	return err
}

func (a *appCommand) showProgress() (stop func()) {
	const firstPause, pause = time.Second, 10 * time.Second
	done, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for wait := firstPause; ; wait = pause {
			select {
			case <-done:
				return
			case <-time.After(wait):
			}
			if status := a.test.Status(); status != "" {
				a.options.Progress(status)
			}
		}
	}()
	return func() {
		close(done)
		<-stopped
	}
}

func (a *appCommand) runSeed(seed uint64) (*app.Result, error) {
	if a.file == nil {
		return a.test.Seed(seed)
	}
	script, err := a.script(seed)
	if err != nil {
		return nil, err
	}
	return a.test.Run(script)
}

// conclude saves and prints a run. A failure is shown before the wait for its investigation.
func (a *appCommand) conclude(result *app.Result) error {
	a.unmet = a.unmet || missesExpectation(result.Result)
	dir := sweep.Folder(a.out, result.Result)
	if result.FaultFree {
		dir = filepath.Join(a.out, app.Name+"-fault-free")
	}
	result.Replay = a.commandFor(filepath.Join(dir, scenarios.ScriptFile))
	var err error
	if result.Verdict != checker.OK || a.report {
		err = result.Save(dir)
	}
	if a.file != nil && !result.FaultFree {
		warn(a.cmd, result.Result)
	}
	if !a.asJSON {
		err = errors.Join(err, a.print(result))
	}
	if err == nil && !result.FaultFree && a.shouldInvestigate(result.Result) {
		a.test.Investigate(result, a.shrinkLimit)
		err = a.reportFindings(result.Title, result.Result, result.Findings, a.commandFor)
	}
	if a.asJSON {
		err = errors.Join(err, json.NewEncoder(a.cmd.OutOrStdout()).Encode(result))
	}
	return err
}

func (a *appCommand) print(result *app.Result) error {
	text := result.String() + "\n"
	if result.Verdict != checker.OK {
		a.explained++
	}
	if a.explained <= mostExplained {
		text += result.Explain()
	}
	if result.Dir != "" {
		text += fmt.Sprintf("  replay: %s\n  report: %s\n  logs: %s\n",
			result.Replay, filepath.Join(result.Dir, scenarios.ReportFile), filepath.Join(result.Dir, app.LogFile))
	}
	_, err := io.WriteString(a.cmd.OutOrStdout(), text)
	return err
}

// commandFor is the shell command that runs a script with the same program. The script has the settings.
func (a *appCommand) commandFor(script string) string {
	words := []string{a.suite.CommandName(), "app", scenarios.ShellWord(script)}
	words = append(words, a.givenFlags("input", "output", "topic", "ignore", "judge", "listen", "speed")...)
	words = append(words, "--")
	for _, word := range a.options.Command {
		words = append(words, scenarios.ShellQuote(word))
	}
	return strings.Join(words, " ")
}

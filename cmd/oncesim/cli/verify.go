package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/cmd/oncesim/internal/secrets"
	"github.com/oncesim/oncesim/cmd/oncesim/internal/sweep"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/verify"
	"github.com/oncesim/oncesim/scenarios/workload"
)

const passwordVariable = "ONCESIM_PASSWORD"

type verifyCommand struct {
	rerunCommand
	options                   verify.Options
	runner                    verify.Runner
	duration                  time.Duration
	passwordFile              string
	caFile, certFile, keyFile string
	profile                   string
	useTLS, listVersions      bool
}

func newVerifyCommand(suite scenarios.Suite) *cobra.Command {
	v := &verifyCommand{}
	v.cmd = &cobra.Command{
		Use:   "verify [FILE]",
		Short: "Run a scenario against a real cluster and check it",
		Long: `Run a scenario in real time against any Kafka-compatible cluster, and check what the clients saw.
It creates topics under a fresh prefix, and deletes only those. Without --bootstrap it starts
oncesim's own nodes as processes. With --seed or --seeds, each seed draws settings, and faults that
the cluster can take. A script FILE lists them instead, such as "on txn.replying 5: kill coordinator
for 2s" or "on request EndTxn 3: hold for 1s". The first failure is run again, and shrunk.`,
		Example: `  oncesim verify --bootstrap localhost:9092 --seeds 1..20
  oncesim verify kills.sim --for 1m             kill our own nodes by a script
  oncesim verify --versions                     the request versions that a broker needs
  oncesim verify --bootstrap localhost:9092 --seeds 1..20 \
    --fault-command './brokerctl "$ONCESIM_ACTION" "$ONCESIM_NODE"'`,
		Args:              oneFile("script", true),
		ValidArgsFunction: cobra.FixedCompletions([]string{"sim"}, cobra.ShellCompDirectiveFilterFileExt),
		RunE:              func(_ *cobra.Command, args []string) error { return v.run(args) },
	}
	v.register(v.cmd, suite)
	flags, o := v.cmd.Flags(), &v.options
	flags.StringSliceVar(&o.Bootstrap, "bootstrap", nil, "some of the cluster's brokers, as `HOST:PORT,...`")
	flags.IntVar(&o.Nodes, "nodes", 3, "how many of our own nodes to start, without --bootstrap")
	flags.DurationVar(&v.duration, "for", 30*time.Second, "how long the work and the faults last, in whole seconds")
	flags.StringVar(&o.FaultCommand, "fault-command", "", "a shell `COMMAND` that does $ONCESIM_ACTION to the broker $ONCESIM_NODE")
	flags.StringVar(&o.User, "user", "", "log in by SASL under this `NAME`")
	flags.StringVar(&v.passwordFile, "password-file", "", "the `FILE` with the user's password (or $"+passwordVariable+")")
	flags.StringVar(&o.Mechanism, "sasl", "SCRAM-SHA-256", "the `MECHANISM`: PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
	flags.BoolVar(&v.useTLS, "tls", false, "connect by TLS; the other TLS flags imply it")
	flags.StringVar(&v.caFile, "tls-ca", "", "the PEM `FILE` of the authorities to trust, in place of the system's")
	flags.StringVar(&v.certFile, "tls-cert", "", "the PEM `FILE` of a client certificate")
	flags.StringVar(&v.keyFile, "tls-key", "", "the PEM `FILE` of its key")
	flags.StringVar(&v.profile, "profile", "kafka", "the promises to check, kafka or strict")
	flags.DurationVar(&o.Reach, "reach", 10*time.Second, "how long to wait for the cluster's first answer")
	flags.DurationVar(&o.Settle, "settle", 2*time.Minute, "how long unfinished work may go without a commit once faults have healed")
	flags.BoolVar(&o.KeepTopics, "keep-topics", false, "leave the run's topics in the cluster")
	flags.BoolVar(&v.listVersions, "versions", false, "print the request versions that the run needs, and run nothing")
	v.registerSweep("", 1)
	v.registerShrinkLimit(5 * time.Minute)
	exclusive(v.cmd, "bootstrap", "nodes")
	offer(v.cmd, "profile", "kafka", "strict")
	offer(v.cmd, "sasl", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
	return v.cmd
}

func (v *verifyCommand) run(args []string) error {
	if err := v.prepare(args); err != nil {
		return err
	}
	seeds, err := v.seedRange()
	if err != nil {
		return err
	}
	if v.listVersions {
		return v.printVersions(seeds.First)
	}
	ctx, stop := untilAbandoned(v.cmd)
	defer stop()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	summary := sweep.Summary{RealTime: true}
	for result, err := range v.results(ctx, seeds) {
		earlier := summary.Verdict()
		if result != nil {
			summary.Add(result.Run)
			err = v.conclude(ctx, result, err)
		}
		if err != nil {
			cancel()
			return v.failAfter(earlier, err)
		}
	}
	if seeds.First != seeds.Last {
		fmt.Fprint(v.prose(), "\n", summary.Verdicts(), summary.Findings())
	}
	return exitFor(summary.Verdict())
}

func (v *verifyCommand) prepare(args []string) (err error) {
	if err := cmp.Or(v.checkFlags(), v.completeOptions()); err != nil {
		return err
	}
	if v.jobs > 1 && (v.options.FaultCommand != "" || v.trace) {
		return errors.New("runs side by side would share their kills or their trace; " +
			"expected --jobs 1 with --fault-command or --trace")
	}
	v.runner.Suite = v.suite
	if v.trace {
		v.runner.Trace = v.prose()
	}
	flags := v.cmd.Flags()
	if len(args) == 0 {
		if !flags.Changed("seed") && !flags.Changed("seeds") {
			v.file = &faults.Script{Scenario: v.name()} // one run, without faults
		}
		return nil
	}
	if v.file, err = readScript(v.cmd, v.suite, args[0]); err != nil {
		return err
	}
	if flags.Changed("scenario") && v.name() != v.file.Scenario {
		if v.file.ScenarioLine != 0 {
			return fmt.Errorf("%s is a script for %s; expected no --scenario %s beside it",
				args[0], v.file.Scenario, v.name())
		}
		v.file.Scenario = v.name()
	}
	return nil
}

func (v *verifyCommand) script(seed uint64) (*faults.Script, error) {
	settings, err := v.settings()
	if err != nil {
		return nil, err
	}
	if v.cmd.Flags().Changed("for") {
		if v.duration < time.Second || v.duration > 24*time.Hour || v.duration%time.Second != 0 {
			return nil, fmt.Errorf("--for is %v, expected whole seconds from 1s to 24h", v.duration)
		}
		settings = append(settings, faults.Setting{Name: workload.Span, Value: strconv.Itoa(int(v.duration.Seconds()))})
	}
	if v.file == nil {
		return v.runner.Generate(v.name(), seed, v.options, settings...)
	}
	script := v.file.Clone()
	script.Seed = seed
	for _, s := range settings {
		script.Set(s.Name, s.Value)
	}
	return script, nil
}

func (v *verifyCommand) results(ctx context.Context, seeds scenarios.Seeds) iter.Seq2[*verify.Result, error] {
	runSeed := func(seed uint64) (*verify.Result, error) { return v.runSeed(ctx, seed) }
	if v.jobs > 1 {
		return sweep.InOrder(seeds.All(), v.jobs, aheadPerJob*v.jobs, runSeed)
	}
	// Never ahead, since the next seed's kills would strike the reruns of a failure.
	return func(yield func(*verify.Result, error) bool) {
		for seed := range seeds.All() {
			if !yield(runSeed(seed)) {
				return
			}
		}
	}
}

// runSeed saves a run at once, because it cannot be had again.
func (v *verifyCommand) runSeed(ctx context.Context, seed uint64) (*verify.Result, error) {
	script, err := v.script(seed)
	if err != nil {
		return nil, err
	}
	options := v.options
	if v.jobs > 1 {
		options.Progress = func(line string) { v.options.Progress(fmt.Sprintf("seed %d: %s", seed, line)) }
	}
	result, err := v.runner.Run(ctx, script, options)
	if result != nil && (result.Verdict != checker.OK || v.report) {
		err = errors.Join(err, result.Save(filepath.Join(v.out, "verify-"+result.Scenario+"-"+result.ID)))
	}
	return result, err
}

// conclude prints a run that ended with err. A failure is shown before the wait for its investigation.
func (v *verifyCommand) conclude(ctx context.Context, result *verify.Result, err error) error {
	if !v.asJSON {
		err = errors.Join(err, v.print(result))
	}
	if err == nil && v.shouldInvestigate(result.Run) {
		v.options.Progress(fmt.Sprintf("running it again, and shrinking it, for at most %v", v.shrinkLimit))
		if trouble := v.runner.Investigate(ctx, result, v.options, v.shrinkLimit); trouble != nil {
			v.options.Progress(fmt.Sprintf("warning: the further runs ended early: %v", trouble))
		}
		err = v.reportFindings(result.Title(), result.Run, result.Findings, v.commandFor)
	}
	if v.asJSON {
		err = errors.Join(err, json.NewEncoder(v.cmd.OutOrStdout()).Encode(result))
	}
	return err
}

func (v *verifyCommand) completeOptions() (err error) {
	flags, o := v.cmd.Flags(), &v.options
	if flags.Changed("bootstrap") && len(o.Bootstrap) == 0 {
		return errors.New("--bootstrap is empty, expected HOST:PORT")
	}
	for i, address := range o.Bootstrap {
		o.Bootstrap[i] = strings.TrimSpace(address)
	}
	o.Profile = model.Profile(strings.ToLower(v.profile))
	progress := log.New(v.cmd.ErrOrStderr(), "", log.Ltime)
	o.Progress = func(line string) { progress.Print(line) }
	if len(o.Bootstrap) == 0 {
		if o.Executable, err = os.Executable(); err != nil {
			return err
		}
	}
	if v.useTLS || v.caFile+v.certFile+v.keyFile != "" {
		if o.TLS, err = secrets.LoadTLS(v.caFile, v.certFile, v.keyFile); err != nil {
			return err
		}
	}
	if o.User == "" {
		if flags.Changed("sasl") || v.passwordFile != "" {
			return errors.New("--sasl and --password-file need --user")
		}
		return nil
	}
	if o.Password, err = secrets.LoadSecret(v.passwordFile, passwordVariable); err == nil && o.Password == "" {
		err = fmt.Errorf("--user needs --password-file, or %s", passwordVariable)
	}
	return err
}

func (v *verifyCommand) print(result *verify.Result) error {
	text := result.String() + "\n"
	if result.Verdict != checker.OK && v.explained < mostExplained {
		v.explained++
		text += result.Explain() + result.Run.ListFaults()
	}
	if dir := result.Dir; dir != "" {
		text += fmt.Sprintf("  replay: %s\n  history: %s\n  report: %s\n",
			v.commandFor(filepath.Join(dir, scenarios.ScriptFile)),
			filepath.Join(dir, scenarios.HistoryFile), filepath.Join(dir, scenarios.ReportFile))
	}
	_, err := fmt.Fprint(v.cmd.OutOrStdout(), text)
	return err
}

// commandFor is the shell command that runs a script on the same cluster. The script has the settings.
func (v *verifyCommand) commandFor(script string) string {
	flags := v.givenFlags("bootstrap", "nodes", "fault-command", "user", "password-file", "sasl",
		"tls", "tls-ca", "tls-cert", "tls-key", "profile", "reach", "settle")
	return strings.Join(append([]string{v.suite.CommandName(), "verify", scenarios.ShellWord(script)}, flags...), " ")
}

func (v *verifyCommand) printVersions(seed uint64) error {
	script, err := v.script(seed)
	if err != nil {
		return err
	}
	usage, err := v.runner.Usage(script, v.options)
	if err != nil {
		return err
	}
	var text strings.Builder
	usual := usage.Needs(1)
	for _, need := range usual {
		fmt.Fprintln(&text, need)
	}
	for _, need := range usage.Needs(2) {
		if !slices.Contains(usual, need) && need.Least > 0 {
			fmt.Fprintf(&text, "%v, if the cluster announces that\n", need)
		}
	}
	_, err = fmt.Fprint(v.cmd.OutOrStdout(), text.String())
	return err
}

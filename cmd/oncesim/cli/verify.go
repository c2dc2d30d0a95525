package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/cmd/oncesim/internal/secrets"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/verify"
)

const passwordVariable = "ONCESIM_PASSWORD"

type verifyCommand struct {
	scenarioFlags
	options                   verify.Options
	duration                  time.Duration
	passwordFile              string
	caFile, certFile, keyFile string
	profile, out              string
	useTLS, asJSON, report    bool
	trace                     bool

	cmd *cobra.Command
}

func newVerifyCommand(suite scenarios.Suite) *cobra.Command {
	v := &verifyCommand{}
	v.cmd = &cobra.Command{
		Use:   "verify [FILE]",
		Short: "Run a scenario against a real cluster and check it",
		Long: `Run a scenario in real time against any Kafka-compatible cluster, and check what the clients saw.
It creates topics under a fresh prefix, and deletes only those. Without --bootstrap it starts
oncesim's own nodes as processes. A script FILE adds settings, and faults such as
"at 5s: kill leader for 2s" or "on request EndTxn 3: hold for 1s".`,
		Example: `  oncesim verify --bootstrap localhost:9092
  oncesim verify kills.sim --for 1m             kill our own nodes by a script
  oncesim verify kills.sim --bootstrap localhost:9092 \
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
	flags.StringVar(&v.out, "out", "oncesim-out", "the `DIR` that holds a folder for each saved run")
	flags.BoolVar(&v.report, "report", false, "save a run that passes too, with its report")
	flags.BoolVar(&v.asJSON, "json", false, "print one line of JSON")
	flags.BoolVar(&v.trace, "trace", false, "print requests, replies, the clients' probes and faults")
	exclusive(v.cmd, "bootstrap", "nodes")
	offer(v.cmd, "profile", "kafka", "strict")
	offer(v.cmd, "sasl", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
	return v.cmd
}

func (v *verifyCommand) run(args []string) error {
	script, err := v.script(args)
	if err == nil {
		err = cmp.Or(v.completeOptions(), checkOut(v.out))
	}
	if err != nil {
		return err
	}
	ctx, stop := untilAbandoned(v.cmd)
	defer stop()
	runner := verify.Runner{Suite: v.suite}
	if v.trace {
		runner.Trace = v.cmd.OutOrStdout()
	}
	if v.trace && v.asJSON {
		runner.Trace = v.cmd.ErrOrStderr()
	}
	result, err := runner.Run(ctx, script, v.options)
	if result == nil {
		return err
	}
	if result.Verdict != checker.OK || v.report {
		err = errors.Join(err, result.Save(filepath.Join(v.out, "verify-"+result.Scenario+"-"+result.ID)))
	}
	if err := errors.Join(err, v.print(result)); err != nil {
		return err
	}
	return exitFor(result.Verdict)
}

func (v *verifyCommand) script(args []string) (script *faults.Script, err error) {
	flags := v.cmd.Flags()
	if len(args) == 0 {
		script = &faults.Script{Scenario: v.name()}
	} else if script, err = readScript(v.cmd, v.suite, args[0]); err != nil {
		return nil, err
	}
	if flags.Changed("scenario") && v.name() != script.Scenario {
		if script.ScenarioLine != 0 {
			return nil, fmt.Errorf("%s is a script for %s; expected no --scenario %s beside it", args[0], script.Scenario, v.name())
		}
		script.Scenario = v.name()
	}
	settings, err := v.settings()
	for _, s := range settings {
		script.Set(s.Name, s.Value)
	}
	if flags.Changed("for") {
		if v.duration < time.Second || v.duration > 24*time.Hour || v.duration%time.Second != 0 {
			return nil, fmt.Errorf("--for is %v, expected whole seconds from 1s to 24h", v.duration)
		}
		script.Set("work-seconds", strconv.Itoa(int(v.duration.Seconds())))
	}
	return script, err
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
	if v.asJSON {
		return json.NewEncoder(v.cmd.OutOrStdout()).Encode(result)
	}
	text := result.String() + "\n" + result.Explain()
	if result.Dir != "" {
		text += fmt.Sprintf("  history: %s\n  report: %s\n", filepath.Join(result.Dir, scenarios.HistoryFile), filepath.Join(result.Dir, scenarios.ReportFile))
	}
	_, err := fmt.Fprint(v.cmd.OutOrStdout(), text)
	return err
}

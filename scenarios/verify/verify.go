// Package verify runs a scenario in real time against any Kafka-compatible
// cluster, or against oncesim's own nodes as processes, and checks what the
// clients saw. It may import every other package of ours.
package verify

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/internal/realtime"
	"github.com/oncesim/oncesim/scenarios/internal/workload"
)

// assumedClockSkew is how far the clocks of someone else's cluster may be from ours.
const assumedClockSkew = 5 * time.Second

// Options says which cluster to verify. Errors name each field by its flag in
// "oncesim verify".
type Options struct {
	// Bootstrap lists HOST:PORT of some brokers. Without it, Run starts Nodes
	// processes of Executable, an oncesim binary, on loopback.
	Bootstrap  []string
	Nodes      int
	Executable string

	// User, if set, logs in by Mechanism: PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.
	Mechanism, User, Password string
	// TLS, if set, secures every connection.
	TLS *tls.Config
	// FaultCommand is a shell command that does $ONCESIM_ACTION (kill, stop,
	// restart, pause or resume) to the broker with the id $ONCESIM_NODE.
	FaultCommand string

	// Profile is the promises to check (model.Kafka).
	Profile model.Profile
	// Reach bounds the wait for the cluster's first answer (10 s).
	Reach time.Duration
	// Settle bounds each of creating the topics, finishing the work once the
	// faults have healed, and the final read (2 min). It counts from the last
	// commit, up to ten times its length in all.
	Settle time.Duration
	// KeepTopics leaves the run's topics in the cluster.
	KeepTopics bool
	// Progress, if set, hears of phases and faults, from any goroutine.
	Progress func(line string)
}

// Run runs the script's scenario with its settings and its timed faults. Settings
// left out take fixed defaults, and the seed plays no part. An error means bad
// input, an unreachable cluster or the end of ctx, and never a broken promise.
func Run(ctx context.Context, script *faults.Script, o Options) (*Result, error) {
	config, err := o.config(script)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	outcome, err := realtime.Run(ctx, config)
	if err != nil {
		return nil, err
	}
	r := &Result{
		Scenario: script.Scenario, ID: outcome.ID, Seconds: float64(time.Since(began).Milliseconds()) / 1000,
		Faults: outcome.Fired, History: outcome.History,
		script: &faults.Script{Scenario: script.Scenario, Faults: script.Faults}, events: outcome.Events, logs: outcome.Logs,
	}
	for _, name := range slices.Sorted(maps.Keys(outcome.Values)) {
		r.script.Set(name, outcome.Values[name])
	}
	for _, f := range outcome.Unfired {
		r.Unfired = append(r.Unfired, f.String())
	}
	r.History.Header.Profile = cmp.Or(o.Profile, model.Kafka)
	if len(o.Bootstrap) > 0 {
		r.History.Header.ClockSkew += assumedClockSkew
	}
	if err := r.judge(outcome.Violation); err != nil {
		return nil, err
	}
	return r, nil
}

func (o Options) config(script *faults.Script) (realtime.Config, error) {
	c := realtime.Config{
		Script: script, Bootstrap: o.Bootstrap, Nodes: o.Nodes, Executable: o.Executable, FaultCommand: o.FaultCommand,
		Login: workload.Login{Mechanism: strings.ToUpper(o.Mechanism), User: o.User, Password: o.Password}, TLS: o.TLS,
		Reach: cmp.Or(o.Reach, 10*time.Second), Settle: cmp.Or(o.Settle, 2*time.Minute), KeepTopics: o.KeepTopics,
		Progress: func(format string, args ...any) {
			if o.Progress != nil {
				o.Progress(fmt.Sprintf(format, args...))
			}
		},
	}
	switch {
	case o.User != "" && !slices.Contains([]string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}, c.Login.Mechanism):
		return c, fmt.Errorf("--sasl is %q, expected PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512", o.Mechanism)
	case o.Profile != "" && o.Profile != model.Kafka && o.Profile != model.Strict:
		return c, fmt.Errorf("--profile is %q, expected kafka or strict", o.Profile)
	case c.Reach < 0 || c.Settle < 0:
		return c, errors.New("--reach and --settle cannot be negative")
	}
	return c, nil
}

// judge joins the checker's verdict with what ended the run early, if anything did.
func (r *Result) judge(early *checker.Violation) error {
	if early != nil && early.Kind == checker.Stuck {
		// In the history, so that checking it again gives the same verdict.
		var end time.Duration
		for _, op := range r.History.Ops {
			end = max(end, op.Call, op.Return)
		}
		r.History.Ops = append(r.History.Ops, &model.Op{
			Kind: model.Stuck, Client: "verify", ID: 1, Call: end + 1, Return: end + 1, Outcome: model.OK, Error: early.Summary,
		})
	}
	checked, err := checker.Check(r.History, checker.Options{})
	if err == nil {
		r.Result = *checked
	} else if early == nil {
		return fmt.Errorf("the workload recorded a malformed history: %w", err)
	}
	if early != nil && !slices.ContainsFunc(r.Violations, func(v checker.Violation) bool { return v.Kind == early.Kind }) {
		r.Add(*early)
	}
	switch {
	case r.Verdict == checker.Violated:
	case !committedAnything(r.History):
		r.doubt("work", "nothing was committed, so nothing was tested")
	case len(r.Unfired) > 0:
		r.doubt("faults", "never fired, for want of a target that was up: "+strings.Join(r.Unfired, "; "))
	}
	return nil
}

func (r *Result) doubt(check, reason string) {
	r.Verdict = checker.Undecided
	r.Checks = append(r.Checks, checker.CheckResult{Name: check, Verdict: checker.Undecided, Reason: reason})
}

// committedAnything looks for the work that the scenario is about: an
// application's commit or, where there is no application, an acknowledged write.
func committedAnything(h *model.History) bool {
	withOffsets := map[string]bool{}
	for _, op := range h.Ops {
		if op.Kind == model.CommitOffsets && op.Outcome == model.OK {
			withOffsets[fmt.Sprint(op.Client, " ", op.Txn)] = true
		}
	}
	return slices.ContainsFunc(h.Ops, func(op *model.Op) bool {
		switch {
		case op.Outcome != model.OK:
			return false
		case len(h.Header.Applications) == 0:
			return op.Kind == model.Commit || op.Kind == model.Send && op.Txn == 0
		}
		return op.Kind == model.Commit && withOffsets[fmt.Sprint(op.Client, " ", op.Txn)] || op.Kind == model.CommitOffsets && op.Txn == 0
	})
}

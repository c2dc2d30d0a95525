// Package realtime runs a workload in real time against a real cluster: one that
// it is pointed at, or our own nodes as processes. It injects a script's timed
// faults and returns the history. Nothing here is simulated or replays.
package realtime

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/internal/workload"
	"github.com/oncesim/oncesim/sim/host"
	"github.com/oncesim/oncesim/sim/host/oshost"
)

const (
	cleanupTimeout = 30 * time.Second
	// lastLookTimeout bounds the final read of a run that has already failed.
	lastLookTimeout = 15 * time.Second
	// mostTimeouts is how many of its timeouts a phase may take while it makes progress.
	mostTimeouts = 10
)

// Outcome is what a run leaves for the checker.
type Outcome struct {
	// ID is the random part of the names of the run's topics.
	ID      string
	History *model.History
	// Violation, if set, is what ended the run early.
	Violation *checker.Violation
	// Values are the settings in force.
	Values  workload.Values
	Fired   map[string]int
	Unfired []faults.Fault
	Events  []checker.Event
	// Logs are those of the nodes that the run started, by file name.
	Logs map[string][]byte
}

type run struct {
	Config
	// abort ends the run early, for the first cause given.
	abort    context.CancelCauseFunc
	scratch  string
	id       string
	prefix   string
	nodes    *nodes
	injector *injector
	// driver is a host in the workload's group, and options makes others.
	driver   *oshost.Host
	options  oshost.Options
	workload *workload.Run
}

// Run takes a scenario through its phases. An error means bad input or a broken
// environment, and never a broken promise. However it ends, it undoes its
// faults and deletes its topics.
func Run(ctx context.Context, c Config) (*Outcome, error) {
	scenario, values, err := c.plan()
	if err != nil {
		return nil, err
	}
	r := &run{Config: c, id: strings.ToLower(rand.Text()[:10])}
	r.prefix = "oncesim-" + r.id + "-"
	ctx, r.abort = context.WithCancelCause(ctx)
	defer r.abort(nil)
	if r.scratch, err = os.MkdirTemp("", "oncesim-verify-"); err != nil {
		return nil, err
	}
	defer os.RemoveAll(r.scratch)

	needs := scenario.Needs(values)
	scouting := client.Config{ID: r.prefix + "scout", Bootstrap: c.Bootstrap, Login: client.Login{
		Mechanism: c.Login.Mechanism, User: c.Login.User, Password: c.Login.Password,
	}}
	var operator operator = faultCommand{c.FaultCommand, r.scratch}
	if c.ownsNodes() {
		if r.nodes, err = newNodes(c, needs, r.scratch, r.abort); err != nil {
			return nil, err
		}
		defer r.nodes.killAll()
		if err := r.nodes.startAll(ctx); err != nil {
			return nil, err
		}
		operator, scouting.Bootstrap, scouting.Login = r.nodes, r.nodes.addresses, ownLogin(needs)
	}

	scoutHost, err := oshost.New(oshost.Options{ClientTLS: c.TLS})
	if err != nil {
		return nil, err
	}
	defer scoutHost.Stop()
	origin := scoutHost.Now()
	scouting.Clock = func() time.Duration { return scoutHost.Now() - origin }
	r.injector = &injector{
		operator: operator, scout: &scout{scoutHost, scouting, r.prefix},
		clock: scouting.Clock, progress: c.Progress, fail: r.abort,
	}
	if err := r.findNodes(ctx); err != nil {
		return nil, err
	}
	return r.work(ctx, scenario, values)
}

// ownLogin is a user that may survey the nodes started for a scenario.
func ownLogin(needs workload.Needs) client.Login {
	users := slices.Concat(needs.SuperUsers, slices.Sorted(maps.Keys(needs.Users)))
	if len(needs.Users) == 0 {
		return client.Login{}
	}
	return client.Login{Mechanism: "PLAIN", User: users[0], Password: needs.Users[users[0]]}
}

func (r *run) survey(ctx context.Context) (client.Survey, error) {
	ctx, cancel := context.WithTimeout(ctx, r.Reach)
	defer cancel()
	scout := r.injector.scout
	survey, err := scout.reach(ctx, min(r.Reach, 5*time.Second))
	if err == nil {
		return survey, nil
	}
	addresses, hint := strings.Join(scout.config.Bootstrap, ","), ""
	switch {
	case errors.Is(err, host.ErrRefused):
		err = host.ErrRefused // the rest only repeats the address
	case errors.Is(err, kerr.IllegalSaslState):
		return survey, fmt.Errorf("the cluster at %s takes no login there (%s); expected no --user", addresses, kerr.IllegalSaslState.Message)
	case client.Retriable(err):
		hint = "; check whether it expects TLS or SASL"
	}
	return survey, fmt.Errorf("cannot reach the cluster at %s: %w%s", addresses, err, hint)
}

func (r *run) findNodes(ctx context.Context) error {
	survey, err := r.survey(ctx)
	if err != nil {
		return err
	}
	if r.nodes != nil {
		for i, address := range r.nodes.addresses {
			survey.Addresses[int32(i+1)] = address
		}
	}
	r.injector.addresses = survey.Addresses
	for _, f := range r.Script.Faults {
		if f.Target.Role == faults.Node && survey.Addresses[int32(f.Target.Index)] == "" {
			return r.Script.Errorf(f.Line, "the cluster has no node %d, only %v", f.Target.Index, slices.Sorted(maps.Keys(survey.Addresses)))
		}
	}
	return nil
}

func (r *run) work(ctx context.Context, scenario workload.Scenario, values workload.Values) (_ *Outcome, err error) {
	r.options = oshost.Options{ClientTLS: r.TLS, Group: &oshost.Group{}}
	clients := newProcesses(r.scratch, r.options, r.abort)
	defer clients.stop()
	r.injector.clients = clients
	if r.driver, err = oshost.New(r.options); err != nil {
		return nil, err
	}
	defer r.driver.Stop()
	r.workload = scenario.New(workload.Env{
		Bootstrap: r.injector.scout.config.Bootstrap, Prefix: r.prefix, Values: values,
		Clock: r.injector.clock, Processes: clients, Login: r.Login,
	})
	defer r.cleanUp()

	if err := r.phase(ctx, r.Settle, r.workload.Setup); err != nil {
		return nil, fmt.Errorf("creating the topics %s*: %w", r.prefix, err)
	}
	r.Progress("running %s for %v on %d nodes, with topics %s*", scenario.Name, values.WorkTime(), len(r.injector.addresses), r.prefix)
	failure := r.exercise(ctx, values.WorkTime())
	clients.stop()

	outcome := &Outcome{ID: r.id, Values: values, Fired: r.injector.fired, Unfired: r.injector.unfired, Events: r.injector.events}
	if r.nodes != nil {
		outcome.Logs = r.nodes.logs()
		failure = cmp.Or(failure, foundDamage(outcome.Logs))
	}
	if outcome.Violation, err = r.blame(ctx, failure); err != nil {
		return nil, err
	}
	if err := r.driver.Do(func() { outcome.History = r.workload.History() }); err != nil {
		return nil, err
	}
	return outcome, nil
}

func (r *run) exercise(ctx context.Context, workTime time.Duration) error {
	if err := r.driver.Do(r.workload.Start); err != nil {
		return err
	}
	faulty, cancel := context.WithTimeout(ctx, workTime)
	defer cancel()
	r.injector.run(faulty, r.Script.Faults)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	r.Progress("finishing the work, then reading everything back")
	if err := r.phase(ctx, r.Settle, r.workload.Finish); err != nil {
		// What can still be read may name the cause.
		_ = r.phase(ctx, min(r.Settle, lastLookTimeout), r.workload.FinalRead)
		return err
	}
	return r.phase(ctx, r.Settle, r.workload.FinalRead)
}

// cleanUp runs even after an interrupt. Our own nodes' folders go anyway.
func (r *run) cleanUp() {
	if r.nodes != nil {
		return
	}
	r.injector.clients.stop()
	if r.KeepTopics {
		r.Progress("kept the topics and groups %s*", r.prefix)
	} else if err := r.phase(context.Background(), cleanupTimeout, r.workload.Cleanup); err != nil {
		r.Progress("warning: topics or groups %s* may be left over: %v", r.prefix, err)
	}
}

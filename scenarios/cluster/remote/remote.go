// Package remote is the clusters that run outside the simulation: any
// Kafka-compatible one, or oncesim's own nodes as processes. Each broker has a
// simulated machine that relays its bytes, so clients, faults, the trace and the
// report are those of any other run. It may import all of ours but scenarios itself.
package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/cluster"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

const (
	// assumedClockSkew is how far the clocks of someone else's cluster may be from ours.
	assumedClockSkew = 5 * time.Second
	// assumedElectionTimeout scales generated faults, which then last up to seven seconds.
	assumedElectionTimeout = 2 * time.Second
)

// Cluster is a real cluster, for one run. It implements [cluster.Real].
type Cluster struct {
	// ID is the random part of the names of the run's topics.
	ID string
	// Logs are those of the nodes that the run started, by file name, once it is over.
	Logs map[string][]byte

	ctx     context.Context
	options Options
	prefix  string
	usage   client.Usage
	env     *cluster.Env
	// bootstrap and login are those of the scout, which asks the cluster directly.
	bootstrap []string
	login     client.Login
	scratch   string
	operator  operator
	// processes is nil for someone else's cluster.
	processes *processes
	// trouble holds the first failure of the operator or of a process, until it is reported.
	trouble chan error

	// nodes are the brokers that were up at the start, by id, which faults may strike.
	nodes     []*node
	byMachine map[*sim.Machine]*node
	routed    map[string]bool
	wire      *cluster.Wire
	// acting counts the operator's unfinished actions, and lastActed is when one last finished.
	acting    int
	lastActed time.Duration
	// harmed is true once a broker has been struck, and degradedAtStart is [client.Survey.Degraded] before that.
	harmed          bool
	degradedAtStart int
	// principals are the made-up users for whom the run has left ACLs.
	principals           []string
	warnedOfUnknownGroup bool
}

// New checks the options. The end of ctx cuts waits for the cluster short.
func New(ctx context.Context, o Options) (*Cluster, error) {
	o = o.withDefaults()
	id := strings.ToLower(rand.Text()[:10])
	return &Cluster{
		ID: id, ctx: ctx, options: o, prefix: "oncesim-" + id + "-", bootstrap: o.Bootstrap, login: o.login(),
		trouble: make(chan error, 1), byMachine: map[*sim.Machine]*node{}, routed: map[string]bool{},
	}, o.check()
}

// Abilities implements [cluster.Cluster].
func (c *Cluster) Abilities() cluster.Abilities {
	return cluster.Abilities{
		Settings: []workload.Setting{
			{Name: "late-requests", Help: "a real network delivers for an abandoned connection",
				Choices: []string{"on"}, Default: "on"},
			{Name: "exam", Help: "only a simulated cluster sits the exam", Choices: workload.OnOff(), Default: "off"},
		},
		Probes:  cluster.WireProbes(),
		Refuses: refuses, Profile: c.options.Profile, Prefix: c.prefix, RealTime: true,
	}
}

// Plan implements [cluster.Cluster].
func (c *Cluster) Plan(v workload.Values, work workload.Plan) (cluster.Plan, error) {
	c.usage = usageOf(v, work)
	// The real network adds delays enough.
	instant := sim.Range{Min: time.Microsecond, Max: time.Microsecond}
	plan := cluster.Plan{
		World:     sim.Config{Latency: instant, SyncTime: instant, LateRequests: true, Epoch: time.Now()},
		Login:     c.options.login(),
		StuckHint: "A slow cluster may only need a longer --settle.",

		ElectionTimeout: assumedElectionTimeout,
		Moments:         cluster.WireMoments(v, work.Traffic),
	}
	switch {
	case work.Needs.FirstSequence != 0:
		return plan, errors.New("first-sequence must be 0 on a real cluster")
	case c.options.ownsNodes():
	case work.Needs.EnforceACLs:
		return plan, errors.New("the scenario brings users of its own, so it runs only without --bootstrap")
	default:
		plan.ClockSkew = assumedClockSkew
	}
	return plan, nil
}

// Start implements [cluster.Cluster]. It blocks until the cluster has answered.
func (c *Cluster) Start(env *cluster.Env) (err error) {
	c.env = env
	if c.scratch, err = os.MkdirTemp("", "oncesim-verify-"); err != nil {
		return err
	}
	c.operator = faultCommand{c.options.FaultCommand, c.scratch}
	if c.options.ownsNodes() {
		if err := c.startProcesses(env.Plan.Needs); err != nil {
			return err
		}
	}
	survey, err := c.reach(c.ctx)
	if err != nil && !errors.Is(err, client.ErrUnsupported) {
		return err
	}
	// A broker that is too old even for the survey has the rest of its shortfall named too.
	for _, address := range slices.Concat(c.bootstrap, slices.Sorted(maps.Values(survey.Addresses))) {
		if tooOld := c.checkVersions(address); tooOld != nil {
			return tooOld
		}
	}
	if err != nil {
		return err
	}
	c.degradedAtStart = survey.Degraded
	if c.processes != nil {
		// Metadata may not list yet a node that has only just begun to serve.
		for i, address := range c.bootstrap {
			survey.Addresses[int32(i+1)] = address
		}
	}
	if env.Plan.Traffic.Transactions {
		c.warmUp()
	}
	env.Driver.CatchUp()
	for _, id := range slices.Sorted(maps.Keys(survey.Addresses)) {
		c.addNode(id, survey.Addresses[id])
	}
	for _, address := range c.bootstrap {
		c.route("bootstrap", address)
	}
	c.wire = cluster.WatchWire(env, c.machineOf)
	env.Runner.Listen(cluster.Listener{Event: c.announce})
	return nil
}

func (c *Cluster) startProcesses(needs workload.Needs) (err error) {
	if c.processes, err = newProcesses(c.options, needs, c.scratch, c.fail); err != nil {
		return err
	}
	c.operator, c.bootstrap = c.processes, c.processes.addresses
	if users := slices.Concat(needs.SuperUsers, slices.Sorted(maps.Keys(needs.Users))); len(needs.Users) > 0 {
		c.login = client.Login{Mechanism: "PLAIN", User: users[0], Password: needs.Users[users[0]]}
	}
	return c.processes.startAll(c.ctx)
}

// announce tells the user of phases and faults.
func (c *Cluster) announce(e sim.TraceEvent) {
	switch {
	case e.Event == "fault":
		c.progress("%v  [%v]", e.Attrs[1], e.Attrs[3])
	case e.Event == "heal":
		c.progress("finishing the work, then reading everything back")
	case e.Event == "phase" && e.Attrs[1] == "faults":
		c.progress("running %s for %v on %d nodes, with topics %s*",
			c.env.Scenario, c.env.Values.WorkTime(), len(c.nodes), c.prefix)
	}
}

func (c *Cluster) progress(format string, args ...any) {
	if c.options.Progress != nil {
		c.options.Progress(fmt.Sprintf(format, args...))
	}
}

// fail ends the run for the operator or a process. Any goroutine may call it.
func (c *Cluster) fail(err error) {
	select {
	case c.trouble <- err:
		c.env.Driver.Post(c.reportTrouble)
	default:
	}
}

func (c *Cluster) reportTrouble() {
	err := c.takeTrouble()
	if _, broke := errors.AsType[nodeBroke](err); broke {
		c.env.Runner.Fail(checker.Violation{
			Check: "assertions", Kind: checker.Assertion, Summary: err.Error(),
			Promise: "A node with a sound disk keeps running, and recovers from any crash by itself.",
		}, err.Error())
	} else if err != nil {
		c.env.Runner.Abort(err)
	}
}

func (c *Cluster) takeTrouble() error {
	select {
	case err := <-c.trouble:
		return err
	default:
		return nil
	}
}

// Bootstrap implements [cluster.Cluster].
func (c *Cluster) Bootstrap() []string { return c.bootstrap }

// Audit implements [cluster.Cluster]. It waits until every fault is undone and our
// own nodes serve again, since one that cannot recover shows only then.
func (c *Cluster) Audit(h host.Host, _ *model.History) ([]checker.CheckResult, error) {
	c.env.Awaiting = "the nodes to be back"
	for _, n := range c.nodes {
		n.awaitActions(h)
	}
	if c.processes != nil {
		c.env.Driver.Await(h, func() {
			if err := c.processes.awaitServing(c.ctx); err != nil {
				c.fail(err)
			}
		})
	}
	return nil, nil
}

// Worked reports whether the run got past its setup, and so has a history.
func (c *Cluster) Worked() bool { return c.env.Phase != workload.Planning }

// Describe implements [cluster.Cluster].
func (c *Cluster) Describe() string {
	return "a real cluster at " + strings.Join(c.bootstrap, ",") + "\n"
}

// Close implements [cluster.Cluster]. It undoes the faults that are still in force,
// waits for the cluster to get over them, and deletes what the run made.
func (c *Cluster) Close() error {
	for _, n := range c.nodes {
		n.cure()
	}
	for _, n := range c.nodes {
		<-n.actions.Done()
	}
	err := c.takeTrouble()
	if err == nil && c.harmed && c.processes == nil {
		err = c.awaitWhole()
	}
	switch {
	case c.processes != nil:
		c.processes.killAll()
		c.Logs = c.processes.logs()
		err = nil // the run has reported all that bears on its verdict
	case len(c.nodes) == 0:
	case c.options.KeepTopics:
		c.progress("kept the topics and groups %s*", c.prefix)
	default:
		if err := c.cleanUp(); err != nil {
			c.progress("warning: topics, groups or ACLs %s* may be left over: %v", c.prefix, err)
		}
	}
	return errors.Join(err, os.RemoveAll(c.scratch))
}

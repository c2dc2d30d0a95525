package guest

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/internal/wiretap"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim/host"
)

// Run is one execution of an application. It implements [workload.Workload].
type Run struct {
	workload.Config
	app *Application
	env *workload.Env
	tap wiretap.Tap
	// host is that of the input and the supervisor, which no fault strikes.
	host host.Host

	workers   []*worker
	instances []*Instance
	stopping  bool
	fed       bool
	steering  steering

	judging *judging
	view    view
	// finished is set once the work is done, and broken is what the invariant last said.
	finished bool
	broken   error
}

// Plan implements [workload.Workload].
func (r *Run) Plan() workload.Plan {
	v := r.Values
	r.judging = r.app.newJudging()
	plan := workload.Plan{
		Header:         model.Header{Applications: r.judging.applications},
		References:     r.judging.references,
		Calls:          r.app.Calls,
		RequestTimeout: v.Millis("request-timeout-ms"),
		Needs: workload.Needs{
			TransactionVersion: v.Int("txn-version"), MinSessionTimeout: v.Millis("session-timeout-ms"),
			InitialRebalanceDelay: 200 * time.Millisecond,
		},
		Traffic: workload.Traffic{Transactions: true, Groups: true},
		Moments: moments(v.Int(workload.Size)),
		MoreFaults: func(seed uint64) []faults.Fault {
			return slices.Concat(
				instanceFaults(seed, v.Int("instance-faults"), v.Int(workload.Size)),
				r.app.callFaults(seed, v.Int("call-faults")),
			)
		},
		// The application may create any topic, and Steer any instance.
		LaterTopics: []string{"*"},
		Goroutines:  true,
	}
	if r.app.Steer == nil {
		for i := range v.Int("workers") {
			plan.Clients = append(plan.Clients, workerName(i))
		}
	}
	for _, name := range r.app.Topics {
		plan.Topics = append(plan.Topics, client.Topic{
			Name: name, Partitions: int32(v.Int("partitions")),
			Configs: map[string]string{"retention.ms": "-1", "segment.bytes": "1048576"},
		})
	}
	return plan
}

func workerName(index int) string { return fmt.Sprintf("worker-%d", index+1) }

// Start starts the input and the instances.
func (r *Run) Start(env *workload.Env) {
	r.env, r.app.latest = env, r
	r.tap = wiretap.Tap{Recorder: env.Recorder, Topics: r.app.Topics}
	r.tap.Complain = func(err error) { env.Complaint = cmp.Or(env.Complaint, err) }
	// Late requests break version 1 on any broker. Only a test that asks for both wants to see that.
	if r.Values.Int("txn-version") == 2 {
		r.tap.SpeaksVersion1 = env.World.EndLateRequests
	}
	env.Found = &r.tap
	r.host = env.World.Machine("source").Run(r.feed).Host()
	for i := range r.Values.Int("workers") {
		r.addWorker(workerName(i), workerName(i))
	}
	r.host.Go("supervisor", r.replaceFrozen)
	r.startSteering()
}

// Pending implements [workload.Workload].
func (r *Run) Pending() (pending []string) {
	if r.broken != nil {
		pending = append(pending, fmt.Sprintf("the invariant says %q", r.broken))
	}
	for _, w := range r.workers {
		if w.lastError != nil {
			pending = append(pending, fmt.Sprintf("%s started %d times, and last returned %q",
				w.machine.Name(), w.lives, w.lastError))
		}
	}
	return pending
}

// Close gives the application's goroutines time to finish, now that the world has
// ended. Some may not: franz-go retries a crashed instance's last batch for ever.
func (r *Run) Close() error {
	const unwinding = 2 * time.Minute
	for _, instance := range r.instances {
		instance.inside = nil
	}
	time.Sleep(unwinding)
	return nil
}

// blameTest ends the run for a mistake in the test, as opposed to the application.
func (r *Run) blameTest(err error) {
	if err != nil {
		r.env.Runner.Abort(err)
	}
}

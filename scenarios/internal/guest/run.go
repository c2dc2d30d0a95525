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

const (
	// lateDuplicateTime is how long instances run on once the input is consumed, so that a late duplicate shows.
	lateDuplicateTime = time.Second
	// stopGrace is how long an instance may take to return once its context has ended.
	stopGrace = 30 * time.Second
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
	// fedTo is the offset after the last input of each partition.
	fedTo    map[client.Partition]int64
	fed      bool
	steering steering
}

// Plan implements [workload.Workload].
func (r *Run) Plan() workload.Plan {
	v := r.Values
	plan := workload.Plan{
		Header:         model.Header{Applications: []model.Application{r.app.Application}},
		References:     map[string]model.Reference{r.app.Name: r.app.Expect},
		RequestTimeout: v.Millis("request-timeout-ms"),
		Needs: workload.Needs{
			TransactionVersion: v.Int("txn-version"), MinSessionTimeout: v.Millis("session-timeout-ms"),
			InitialRebalanceDelay: 200 * time.Millisecond,
		},
		Traffic: workload.Traffic{Transactions: true, Groups: true},
		Moments: moments(v.Int(workload.Size)),
		MoreFaults: func(seed uint64) []faults.Fault {
			return instanceFaults(seed, v.Int("instance-faults"), v.Int(workload.Size))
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
	r.env, r.fedTo = env, map[client.Partition]int64{}
	r.tap = wiretap.Tap{Recorder: env.Recorder, Topics: r.app.Topics}
	r.tap.Complain = func(err error) { env.Complaint = cmp.Or(env.Complaint, err) }
	env.Found = &r.tap
	r.host = env.World.Machine("source").Run(r.feed).Host()
	for i := range r.Values.Int("workers") {
		r.addWorker(workerName(i), workerName(i))
	}
	r.host.Go("supervisor", r.replaceFrozen)
	r.startSteering()
}

// Drain waits until the input is consumed, and then asks the instances to stop.
func (r *Run) Drain(h host.Host) error {
	s := r.env.Drive(h, "the input to be written")
	s.Await(func() bool { return r.fed })
	fedTo := func(p client.Partition) (int64, error) { return r.fedTo[p], nil }
	s.Await(func() bool { return s.Consumed(fedTo) })
	r.env.ReadUpTo = nil // the source never dies, so the input has no late records to leave out
	h.Sleep(lateDuplicateTime)

	r.stopping, r.env.Awaiting = true, "the instances to stop"
	for _, w := range r.workers {
		w.stop()
	}
	running := func(w *worker) bool { return w.machine.Up() }
	for deadline := h.Now() + stopGrace; h.Now() < deadline && slices.ContainsFunc(r.workers, running); {
		h.Sleep(workload.Glance)
	}
	for _, w := range r.workers {
		w.machine.Kill()
	}
	return r.env.Complaint
}

// Pending implements [workload.Workload].
func (r *Run) Pending() (pending []string) {
	for _, w := range r.workers {
		if w.lastError != nil {
			pending = append(pending, fmt.Sprintf("%s started %d times, and last returned %q", w.machine.Name(), w.lives, w.lastError))
		}
	}
	return pending
}

// Close gives the application's goroutines time to finish, now that the world has
// ended. Some may not: franz-go retries a crashed instance's last batch for ever.
func (r *Run) Close() error {
	const unwinding = 2 * time.Minute
	for _, instance := range r.instances {
		instance.run, instance.returned = nil, nil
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

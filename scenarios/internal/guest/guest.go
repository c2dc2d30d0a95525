// Package guest makes a workload of a user's own application: it feeds the
// input, keeps instances of the application running on goroutines, and watches
// their connections. Its runs happen inside a testing/synctest bubble.
package guest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/scenarios/workload/builtin"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// Name stands for every application in a script's "scenario" line.
const Name = "application"

// Application is what to run, and what to expect of it. It has one run at a time.
type Application struct {
	Stages []Stage
	// Rules has one for each output and effect.
	Rules map[string]Rule
	// Compare, if set, reduces a result to the part that counts.
	Compare func(model.Message) model.Message
	Input   []model.Message
	// Topics are the inputs and outputs, and Effects the kinds of thing done outside Kafka.
	Topics, Effects []string
	// Calls are the services outside Kafka, by the names that faults aim at.
	Calls []string
	// Main is one life of one instance.
	Main func(context.Context, *Instance) error
	// Steer, if set, runs beside the instances. Healing waits for it.
	Steer func(*Run)
	// Language has the faults that Steer may name.
	Language *faults.Language
	// Done and Invariant may be nil.
	Done      func() bool
	Invariant func(Contents) error

	latest *Run
}

// mostBursts keeps a run short whatever the size of the input.
const mostBursts = 40

func (a *Application) burstSize() int { return max(1, (len(a.Input)+mostBursts-1)/mostBursts) }

// bursts also tells the generator how much work there is, which without input is a guess.
func (a *Application) bursts() int {
	if len(a.Input) == 0 {
		return mostBursts
	}
	return (len(a.Input) + a.burstSize() - 1) / a.burstSize()
}

// CheckInput refuses input whose bursts would not fit in a record batch.
func (a *Application) CheckInput() error {
	const mostBytes, perRecord = 1_000_000, 32
	first := 0
	for burst := range slices.Chunk(a.Input, a.burstSize()) {
		size := 0
		for _, m := range burst {
			size += perRecord + len(m.Key) + len(m.Value)
			for _, h := range m.Details.Headers {
				size += perRecord + len(h.Key) + len(h.Value)
			}
		}
		if size > mostBytes {
			return fmt.Errorf("the input comes in at most %d bursts of %d bytes, but Input[%d:%d] needs %d",
				mostBursts, mostBytes, first, first+len(burst), size)
		}
		first += len(burst)
	}
	return nil
}

// Scenario makes the application a scenario like any other.
func (a *Application) Scenario() workload.Scenario {
	bursts := a.bursts()
	among := workload.Among[int]
	return workload.Scenario{
		Name: Name,
		Settings: []workload.Setting{
			{Name: workload.Size, Help: "the bursts that the input comes in; fewer leave its end out",
				Min: 1, Max: bursts, Shrinks: true, Default: strconv.Itoa(bursts)},
			{Name: "workers", Help: "instances of the application",
				Min: 1, Max: 64, Shrinks: true, Draw: among(2, 2, 3)},
			{Name: "partitions", Help: "partitions of each topic",
				Min: 1, Max: 64, Shrinks: true, Draw: among(2, 3, 3, 4)},
			{Name: workload.Span, Help: "the time over which the input is spread",
				Min: 1, Max: 86_400, Shrinks: true, Draw: among(10, 12, 16)},
			{Name: "abort-percent", Help: "the chance that a burst is first sent in a transaction that aborts",
				Min: 0, Max: 100, Shrinks: true, Draw: among(0, 10, 25)},
			{Name: "replace-after-ms", Help: "how long an instance is frozen before another takes its name; 0 is never",
				Min: 0, Max: 600_000, Shrinks: true, Draw: among(0, 1000, 3000)},
			{Name: "txn-version", Help: "the transaction version that the cluster offers",
				Min: 1, Max: 2, Draw: among(1, 2, 2)},
			{Name: "instance-faults", Help: "how many more faults a seed aims at the instances",
				Min: 0, Max: 1000, Draw: drawInstanceFaults},
			{Name: "call-faults", Help: "how many more faults a seed aims at calls outside Kafka",
				Min: 0, Max: 1000, Before: "0", Draw: a.drawCallFaults},
			{Name: "quiet-seconds", Help: "how long a result may be awaited in vain, once nothing else is left to do",
				Min: 1, Max: 86_400, Before: "1", Default: "120"},
			{Name: "request-timeout-ms", Help: "the clients' patience, which generated faults try to outlast",
				Min: 50, Max: 600_000, Draw: among(1000, 3000, 10_000)},
			{Name: "session-timeout-ms", Help: "the shortest session timeout that the cluster accepts",
				Min: 1, Max: 600_000, Default: "100"},
		},
		// Kafka's, where a seed would choose what no real cluster has.
		Defaults: workload.Values{
			"timestamp-limit":    "on",
			"producer-expiry-ms": "86400000", "txn-id-expiry-ms": "604800000", "first-epoch": "0",
			"heal-seconds": "300", "exam": "off",
		},
		Probes: probes(),
		New:    func(config workload.Config) workload.Workload { return &Run{Config: config, app: a} },
	}
}

func drawInstanceFaults(r *rand.Rand, v workload.Values) string {
	if wantsNoFaults(v) {
		return "0"
	}
	return workload.Between(2, 6)(r, v)
}

func wantsNoFaults(v workload.Values) bool {
	return v["fault-count"] == "0" || v["fault-kinds"] == "none"
}

// The probes that an instance reaches as the cluster acknowledges its writes.
const (
	ProbeSent        = "worker.sent"
	ProbeOffsetsSent = "worker.offsets-sent"
	ProbeCommitted   = "worker.committed"
	probeReplaced    = "worker.replaced"
)

// probes has those of the built-in workers, any of which a saved script may name.
func probes() []host.ProbeInfo { return append(builtin.Probes(), workload.Probes()...) }

// moments gives no weight to a probe that an instance never reaches.
func moments(bursts int) (list []faults.Moment) {
	for _, probe := range probes() {
		m := faults.Moment{Name: probe.Name, Role: faults.Client, Last: bursts * 3 / 4}
		switch probe.Name {
		case ProbeSent, ProbeOffsetsSent, ProbeCommitted:
			m.Weight = 6
		}
		list = append(list, m)
	}
	return list
}

// instanceFaults crashes, freezes and cuts off instances in the middle of their
// work. An application's timeouts are unknown, so the lengths range widely.
func instanceFaults(seed uint64, count, bursts int) []faults.Fault {
	streams := sim.NewStreams(seed)
	steps := []string{ProbeSent, ProbeSent, ProbeOffsetsSent, ProbeCommitted, ProbeCommitted}
	kinds := []faults.Kind{faults.Kill, faults.Kill, faults.Kill, faults.Pause, faults.Pause, faults.Isolate}
	seconds := []time.Duration{1, 2, 4, 4, 7, 7, 12, 12, 20, 70}
	var list []faults.Fault
	for i := range count {
		r := streams.Rand("instance fault " + strconv.Itoa(i))
		step := workload.Pick(r, steps)
		list = append(list, faults.Fault{
			Trigger: faults.Trigger{Kind: faults.OnProbe, Name: step, Count: 1 + r.Uint64N(uint64(1+bursts/2))},
			Kind:    workload.Pick(r, kinds), Target: faults.Target{Role: faults.Client},
			For: workload.Pick(r, seconds) * time.Second,
		})
		if r.IntN(3) == 0 {
			write := faults.Trigger{Kind: faults.OnRequest, Name: "Produce", Count: 1 + r.Uint64N(uint64(2*bursts))}
			list = append(list, faults.Fault{Trigger: write, Kind: faults.Drop, For: 8 * time.Second}, crashDuring(r, write))
		}
	}
	return list
}

// crashDuring crashes an instance while a write of its own is held up. If it did not wait
// for that write, it has by then committed the offset, perhaps by a client's own timer.
func crashDuring(r *rand.Rand, write faults.Trigger) faults.Fault {
	write.Time = workload.Pick(r, []time.Duration{1500, 6000, 6000}) * time.Millisecond
	return faults.Fault{Trigger: write, Kind: faults.Kill, Target: faults.Target{Role: faults.Client}, For: time.Second}
}

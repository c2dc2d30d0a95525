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

// Application is what to run, and what to expect of it.
type Application struct {
	model.Application
	Expect model.Reference
	Input  []model.Message
	// Topics are the inputs, and the outputs other than effects.
	Topics []string
	// Main is one life of one instance.
	Main func(context.Context, *Instance) error
	// Steer, if set, runs beside the instances. Healing waits for it.
	Steer func(*Run)
}

// mostBursts keeps a run short whatever the size of the input.
const mostBursts = 40

func (a *Application) burstSize() int { return (len(a.Input) + mostBursts - 1) / mostBursts }

// CheckInput refuses input whose bursts would not fit in a record batch.
func (a *Application) CheckInput() error {
	const mostBytes, perRecord = 1_000_000, 32
	first := 0
	for burst := range slices.Chunk(a.Input, a.burstSize()) {
		size := 0
		for _, m := range burst {
			size += perRecord + len(m.Key) + len(m.Value)
		}
		if size > mostBytes {
			return fmt.Errorf("the input comes in at most %d bursts of %d bytes, but Input[%d:%d] needs %d", mostBursts, mostBytes, first, first+len(burst), size)
		}
		first += len(burst)
	}
	return nil
}

// Scenario makes the application a scenario like any other.
func (a *Application) Scenario() workload.Scenario {
	bursts := (len(a.Input) + a.burstSize() - 1) / a.burstSize()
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
			{Name: "request-timeout-ms", Help: "the clients' patience, which generated faults try to outlast",
				Min: 50, Max: 600_000, Draw: among(1000, 3000, 10_000)},
			{Name: "session-timeout-ms", Help: "the shortest session timeout that the cluster accepts",
				Min: 1, Max: 600_000, Default: "100"},
		},
		// Kafka's, where a seed would choose what no real cluster has.
		Defaults: workload.Values{
			"producer-expiry-ms": "86400000", "txn-id-expiry-ms": "604800000", "first-epoch": "0",
			"heal-seconds": "300", "exam": "off",
		},
		Probes: probes(),
		New:    func(config workload.Config) workload.Workload { return &Run{Config: config, app: a} },
	}
}

func drawInstanceFaults(r *rand.Rand, v workload.Values) string {
	if v["fault-count"] == "0" || v["fault-kinds"] == "none" {
		return "0"
	}
	return workload.Between(1, 4)(r, v)
}

// The probes that an instance reaches as the cluster acknowledges its writes.
const (
	probeSent        = "worker.sent"
	probeOffsetsSent = "worker.offsets-sent"
	probeCommitted   = "worker.committed"
	probeReplaced    = "worker.replaced"
)

// probes has those of the built-in workers, any of which a saved script may name.
func probes() []host.ProbeInfo { return append(builtin.Probes(), workload.Probes()...) }

// moments gives no weight to a probe that an instance never reaches.
func moments(bursts int) (list []faults.Moment) {
	for _, probe := range probes() {
		m := faults.Moment{Name: probe.Name, Role: faults.Client, Last: bursts * 3 / 4}
		switch probe.Name {
		case probeSent, probeOffsetsSent, probeCommitted:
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
	steps := []string{probeSent, probeSent, probeOffsetsSent, probeCommitted}
	kinds := []faults.Kind{faults.Kill, faults.Kill, faults.Pause, faults.Pause, faults.Isolate}
	seconds := []time.Duration{1, 2, 4, 4, 7, 7, 12, 12, 20, 70}
	var list []faults.Fault
	for i := range count {
		r := streams.Rand("instance fault " + strconv.Itoa(i))
		list = append(list, faults.Fault{
			Trigger: faults.Trigger{Kind: faults.OnProbe, Name: workload.Pick(r, steps), Count: 1 + r.Uint64N(uint64(1+bursts/2))},
			Kind:    workload.Pick(r, kinds), Target: faults.Target{Role: faults.Client},
			For: workload.Pick(r, seconds) * time.Second,
		})
	}
	return list
}

// isEffect reports whether name is a kind of effect that the application declared.
func (a *Application) isEffect(name string) error {
	if !slices.Contains(a.Outputs, name) || slices.Contains(a.Topics, name) {
		return fmt.Errorf("an effect has Topic %q; expected one of the application's Effects", name)
	}
	return nil
}

// Package guest makes a workload of a user's own application: it feeds the
// input, keeps instances of the application running on goroutines, watches
// their connections and takes the final look. Its runs happen inside a
// testing/synctest bubble. It may import faults, model, sim and its siblings.
package guest

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/internal/workload"
	"github.com/oncesim/oncesim/sim"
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
	// Bubble calls simulate inside a new synctest bubble.
	Bubble func(seed uint64, simulate func() error) error
	// Steps counts events, for a watchdog outside the bubble.
	Steps *atomic.Uint64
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

// Scenario describes the application's settings.
func (a *Application) Scenario() workload.Scenario {
	bursts := (len(a.Input) + a.burstSize() - 1) / a.burstSize()
	number := func(name string, least, most int, help string, values ...int) workload.Setting {
		return workload.Setting{Name: name, Help: help, Min: least, Max: most}.Among(values...)
	}
	sizes := []workload.Setting{
		number("transactions", 1, bursts, "the bursts that the input comes in; fewer leave its end out", bursts),
		number("workers", 1, 64, "instances of the application", 2, 2, 3),
		number("partitions", 1, 64, "partitions of each topic", 2, 3, 3, 4),
		number("work-seconds", 1, 86_400, "the time over which the input is spread", 10, 12, 16),
		number("abort-percent", 0, 100, "the chance that a burst is first sent in a transaction that aborts", 0, 10, 25),
		number("replace-after-ms", 0, 600_000, "how long an instance is frozen before another takes its name; 0 is never", 0, 1000, 3000),
	}
	for i := range sizes {
		sizes[i].Shrinks = true
	}
	return workload.Scenario{Name: Name, Settings: append(sizes,
		number("txn-version", 1, 2, "the transaction version that the cluster offers", 1, 2, 2),
		number("instance-faults", 0, 1000, "how many more faults a seed aims at the instances", 1, 2, 3, 4),
		number("request-timeout-ms", 50, 600_000, "the clients' patience, which generated faults try to outlast", 1000, 3000, 10_000),
		number("session-timeout-ms", 1, 600_000, "the shortest session timeout that the cluster accepts", 100),
	)}
}

// Prepare names the scenario of a script. Unless the script says otherwise, it
// keeps Kafka's defaults where a seed would choose what no real cluster has.
func Prepare(script *faults.Script) *faults.Script {
	script = script.Clone()
	script.Scenario = Name
	defaults := []faults.Setting{
		{Name: "producer-expiry-ms", Value: "86400000"}, {Name: "txn-id-expiry-ms", Value: "604800000"},
		{Name: "first-epoch", Value: "0"}, {Name: "heal-seconds", Value: "300"},
	}
	count, _ := script.Get("fault-count")
	if kinds, _ := script.Get("fault-kinds"); count == "0" || kinds == "none" {
		defaults = append(defaults, faults.Setting{Name: "instance-faults", Value: "0"})
	}
	for _, s := range defaults {
		if _, given := script.Get(s.Name); !given {
			script.Set(s.Name, s.Value)
		}
	}
	return script
}

// The probes that an instance reaches as the cluster acknowledges its writes.
const (
	probeSent        = "worker.sent"
	probeOffsetsSent = "worker.offsets-sent"
	probeCommitted   = "worker.committed"
	probeReplaced    = "worker.replaced"
)

// InstanceFaults crashes, freezes and cuts off instances in the middle of their
// work. An application's timeouts are unknown, so the lengths range widely.
func InstanceFaults(seed uint64, count, bursts int) []faults.Fault {
	streams := sim.New(seed, sim.Config{})
	defer streams.Close()
	probes := []string{probeSent, probeSent, probeOffsetsSent, probeCommitted}
	kinds := []faults.Kind{faults.Kill, faults.Kill, faults.Pause, faults.Pause, faults.Isolate}
	seconds := []time.Duration{1, 2, 4, 4, 7, 7, 12, 12, 20, 70}
	var list []faults.Fault
	for i := range count {
		r := streams.Rand("instance fault " + strconv.Itoa(i))
		list = append(list, faults.Fault{
			Trigger: faults.Trigger{Kind: faults.OnProbe, Name: probes[r.IntN(len(probes))], Count: 1 + r.Uint64N(uint64(1+bursts/2))},
			Kind:    kinds[r.IntN(len(kinds))], Target: faults.Target{Role: faults.Client},
			For: seconds[r.IntN(len(seconds))] * time.Second,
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

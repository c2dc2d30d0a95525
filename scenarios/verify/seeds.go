package verify

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/cluster/remote"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim"
)

const (
	// seedBurstsPerSecond leaves a cluster room to catch up after a fault, so that later ones still find work.
	seedBurstsPerSecond = 4
	secondsPerFault     = 2
	leastFaults         = 4
	// secondsPerOutage rations the faults that go through a fault command: a broker takes that long to be back.
	secondsPerOutage = 10
)

// portable names the settings that a seed draws as in the simulator. The draws of
// others assume our broker, or its simulated speed, so they keep their defaults.
var portable = []string{
	"workers", "partitions", "readers", "codec", "fetch-sessions", "leader-hints", "garble-percent",
	"crash-percent", "stall-percent", "abort-percent", "hasty-aborts", "empty-aborts", "skew", "source",
	"admin-traffic", "odd-records", "leave-percent", "restore-stops", "assignor", "static-members", "txn-ids", "window",
}

// Generate expands a seed into a script for [Runner.Run], with faults that the cluster
// can take. The script depends on whether there is a way to kill a node, but not on the cluster.
func (v Runner) Generate(scenario string, seed uint64, o Options, given ...faults.Setting) (*faults.Script, error) {
	if _, err := v.connect(context.Background(), o); err != nil {
		return nil, err
	}
	script := &faults.Script{Scenario: scenario, Seed: seed}
	for _, s := range given {
		script.Set(s.Name, s.Value)
	}
	pinned, err := v.Suite.Prepare(script)
	if err != nil {
		return nil, err
	}
	values := workload.ValuesOf(pinned)
	seconds := values.Int(workload.Span)
	v.drawSettings(script, values)
	setIfMissing(script, workload.Size, min(seconds*seedBurstsPerSecond, v.mostBursts(scenario)))
	setIfMissing(script, faultCount, min(max(seconds/secondsPerFault, leastFaults), mostFaults))

	// The generator aims at nodes too, so many of its faults may be beyond this cluster.
	const surplus = 4
	count, bursts := workload.ValuesOf(script).Int(faultCount), workload.ValuesOf(script).Int(workload.Size)
	script.Set(faultCount, strconv.Itoa(min(count*surplus, mostFaults)))
	// Real timeouts are long, and much of the work is often left until after healing. So aim at its first half.
	script.Set(workload.Size, strconv.Itoa((bursts+1)/2))
	if script, err = v.Suite.Generate(scenario, seed, script.Settings...); err != nil {
		return nil, err
	}
	script.Faults = bearable(script.Faults, values.WorkTime(), o)
	if len(script.Faults) == 0 && count > 0 && values.Word(faultKinds) != "none" {
		if script.Faults, err = v.redrawFaults(script, o); err != nil {
			return nil, err
		}
	}
	script.Faults = script.Faults[:min(count, len(script.Faults))]
	script.Set(workload.Size, strconv.Itoa(bursts))
	script.Settings = slices.DeleteFunc(script.Settings, shapesSeeds)
	return script, nil
}

// redrawFaults is for a seed that drew only faults which the cluster cannot take, and so would pass untested.
func (v Runner) redrawFaults(script *faults.Script, o Options) ([]faults.Fault, error) {
	const attempts = 8
	values, seeds := workload.ValuesOf(script), sim.NewStreams(script.Seed).Rand("other faults")
	for range attempts {
		other, err := v.Suite.Generate(script.Scenario, seeds.Uint64(), script.Settings...)
		if err != nil {
			return nil, err
		}
		if list := bearable(other.Faults, values.WorkTime(), o); len(list) > 0 {
			return list, nil
		}
	}
	return nil, fmt.Errorf("seed %d draws no fault that this cluster can take from %s=%s; expected more kinds",
		script.Seed, faultKinds, values.Word(faultKinds))
}

// drawSettings sets those that the script leaves out, and that suit any cluster.
func (v Runner) drawSettings(script *faults.Script, values workload.Values) {
	scenario, streams := v.scenario(script.Scenario), sim.NewStreams(script.Seed)
	for _, s := range scenario.Settings {
		if s.Name == "request-timeout-ms" {
			s.Draw = workload.Among(1000, 2000, 5000) // short, so that held requests are retried
		} else if !slices.Contains(portable, s.Name) {
			continue
		}
		if _, given := script.Get(s.Name); !given && s.Draw != nil && !scenario.Defaults.Has(s.Name) {
			values[s.Name] = s.Draw(streams.Rand(script.Scenario+" setting "+s.Name), values)
			script.Set(s.Name, values[s.Name])
		}
	}
}

// bearable leaves out the faults that come too late, and on someone else's cluster
// those that would take many brokers down.
func bearable(list []faults.Fault, workTime time.Duration, o Options) []faults.Fault {
	outages := max(1, int(workTime.Seconds())/secondsPerOutage)
	return faults.Filter(list, func(f faults.Fault) bool {
		switch {
		case f.Trigger.Kind == faults.AtTime && f.Trigger.Time >= workTime:
			return false
		case len(o.Bootstrap) == 0 || !remote.StrikesBroker(f):
			return true
		case outages == 0 || f.Kind == faults.Roll || f.Target.Role == faults.All:
			return false
		}
		outages--
		return true
	})
}

func setIfMissing(script *faults.Script, name string, n int) {
	if _, given := script.Get(name); !given {
		script.Set(name, strconv.Itoa(n))
	}
}

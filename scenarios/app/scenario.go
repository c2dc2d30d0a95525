package app

import (
	"errors"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim/host"
)

// Name stands for every program in a script's "scenario" line.
const Name = "app"

const defaultSettleSeconds = 5

// The probes that an instance reaches as the cluster acknowledges its writes. The
// program has not had the answer yet.
const (
	probeSent        = "worker.sent"
	probeOffsetsSent = "worker.offsets-sent"
	probeCommitted   = "worker.committed"
)

// The kinds of fault that only a program has.
const (
	scaleUp faults.Kind = "scale-up"
	replace faults.Kind = "replace"
)

func (p *program) scenario(create func(workload.Config) workload.Workload) workload.Scenario {
	const usualParts, mostParts = 12, 200
	among := workload.Among[int]
	workers := workload.Setting{
		Name: "workers", Help: "instances of the program", Min: 1, Max: 16, Draw: among(1, 2, 2),
	}
	if p.Listen != "" {
		workers.Max, workers.Draw = 1, among(1)
	}
	return workload.Scenario{
		Name: Name,
		Settings: []workload.Setting{
			workers,
			{Name: workload.Size, Help: "the parts that the input comes in",
				Min: 1, Max: mostParts, Default: strconv.Itoa(min(usualParts, len(p.records)))},
			{Name: workload.Span, Help: "the least time over which the input is spread",
				Min: 1, Max: 3600, Default: "4"},
			{Name: "partitions", Help: "partitions of each topic", Min: 1, Max: 64, Default: "3"},
			{Name: "guarantee", Help: "what the program is expected to deliver",
				Choices: []string{"exactly-once", "at-least-once"}, Default: "exactly-once"},
			{Name: "abort-percent", Help: "the chance that a burst is first sent in a transaction that aborts",
				Min: 0, Max: 100, Draw: drawAborts},
			{Name: "txn-version", Help: "the transaction version that the cluster offers",
				Min: 1, Max: 2, Draw: among(1, 2, 2)},
			{Name: "standbys", Help: "standbys of each task in a Streams group, where the broker decides that",
				Min: 0, Max: 2, Draw: among(0, 1)},
			{Name: "instance-faults", Help: "how many more faults a seed aims at the instances",
				Min: 0, Max: 100, Default: "1"},
			{Name: "evict-after-ms", Help: "when a dead or frozen instance leaves its groups; 0 is after its session",
				Min: 0, Max: 600_000, Draw: among(300, 1000, 2000)},
			{Name: "keepalive-ms", Help: "when an instance's connection to a node without power is reset; 0 is never",
				Min: 0, Max: 600_000, Default: "2000"},
			{Name: "settle-seconds", Help: "the least time that the output must hold still to count as complete",
				Min: 1, Max: 3600, Default: strconv.Itoa(defaultSettleSeconds)},
			{Name: "patience-seconds", Help: "how long the program may take to start, or go without progress",
				Min: 1, Max: 3600, Default: "120"},
		},
		// Kafka's, where a seed would choose what no real cluster has. Nothing is cleaned
		// up, since the input's timestamps may lie any time in the past.
		Defaults: workload.Values{
			"producer-expiry-ms": "86400000", "txn-id-expiry-ms": "604800000", "first-epoch": "0",
			"cleanup-interval-ms": "86400000", "late-requests": "off", "lagging-brokers": "off",
			"nodes": "3", "tick-ms": "100", "election-ticks": "5", "work-slice-bytes": "262144",
			"exam": "off", "heal-seconds": "86400", "fault-count": "8",
		},
		Probes: []host.ProbeInfo{
			{Name: probeSent, Help: "an instance's records are acknowledged", Stalls: true},
			{Name: probeOffsetsSent, Help: "an instance's offsets are acknowledged", Stalls: true},
			{Name: probeCommitted, Help: "an instance's commit is acknowledged"},
		},
		New: create,
	}
}

// drawAborts catches a program that reads uncommitted input, which only exactly-once forbids.
func drawAborts(_ *rand.Rand, v workload.Values) string {
	if v.Word("guarantee") == string(model.AtLeastOnce) {
		return "0"
	}
	return "25"
}

func ownFaults() []faults.Spec {
	return []faults.Spec{{
		Kind: scaleUp, Shape: faults.MayLast,
		Help: "start one more instance, and afterwards stop it cleanly",
		Draw: func(d faults.Dice, f *faults.Fault) { f.For = d.Between(8*time.Second, 15*time.Second) },
		Do:   func(s *faults.Strike) (func(), error) { return s.Workload.(*run).scaleUp() },
	}, {
		Kind: replace, Shape: faults.HasTarget | faults.HasFor,
		Help: "freeze an instance, and give its name to a new one with an empty folder",
		Draw: func(d faults.Dice, f *faults.Fault) {
			f.Target, f.For = faults.Target{Role: faults.Client}, d.Between(4*time.Second, 8*time.Second)
		},
		Check: func(f faults.Fault) error {
			if f.Target.Role != faults.Client {
				return errors.New(`expected the target "client", or one such as "client worker-1"`)
			}
			return nil
		},
		Do: func(s *faults.Strike) (func(), error) {
			return nil, s.Workload.(*run).replace(s.Targets[0], s.Fault.For)
		},
	}}
}

// addsInstance is true of a fault that a program with a fixed address cannot have.
func addsInstance(f faults.Fault) bool { return f.Kind == scaleUp || f.Kind == replace }

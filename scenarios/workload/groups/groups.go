// Package groups is the built-in scenario that holds the group coordinator to an exact model.
//
// One process, the director, plays every member of one group after another. It sends a request at a time and keeps
// clear of every deadline, so it always knows the group's whole state, and each request has one right answer. The
// model includes choices that Kafka makes otherwise, so the scenario runs only on the simulated broker.
package groups

import (
	"fmt"
	"strconv"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim/host"
)

const probeScenePassed = "director.scene-passed"

// Scenario returns the scenario.
func Scenario() workload.Scenario {
	day := strconv.FormatInt(workload.Day.Milliseconds(), 10)
	return workload.Build(workload.Scenario{
		// It alone reaches most of the coordinator, which is over a third of the code that mutation draws from.
		Name: "groups", NeedsNodes: true, Turns: 2,
		Help: "one process plays all members of groups of every protocol, and knows the right answer to each request",
		Settings: []workload.Setting{
			workload.Bursts(4, 8),
			{Name: workload.Span, Help: "the time over which the work is spread",
				Min: 1, Max: 86_400, Default: "2", Shrinks: true},
			{Name: "director-steps", Help: "steps that the director takes, and judges, once the cluster has healed",
				Min: 1, Max: 100_000, Default: "1000", Shrinks: true},
			{Name: "offsets-expire", Help: "whether unused offsets are kept for about a session, and not for a week",
				Choices: workload.OnOff(), Default: "off", Simplest: "off", Draw: workload.Among("on", "on", "off", "off", "off")},
			{Name: "standby-replicas", Help: "standbys of each task with state in a Streams group",
				Min: 0, Max: 8, Default: "1", Shrinks: true, Draw: workload.Among(0, 1, 1, 2)},
		},
		// The director's timeouts are multiples of the world's delays, so a fast world makes a short run.
		Defaults: workload.Values{
			"net-latency-us": "100", "disk-latency-us": "100", "net-spikes-per-mille": "0", "net-splits-per-mille": "0",
			"internal-partitions": "1", "txn-id-expiry-ms": day, "producer-expiry-ms": day, "first-epoch": "0",
			"exam": "off", "tick-ms": "50", "cleanup-interval-ms": "5000", "fault-count": "6",
			"reserve-bytes": "32768",
		},
		Probes: []host.ProbeInfo{{Name: probeScenePassed, Help: "a group gave the right answers from start to end"}},
	}, plan)
}

func plan(b *workload.Builder) {
	t := timingOf(b.Values)
	b.Plan.Traffic.Groups = true
	b.Plan.LaterTopics = []string{"scene-*"}
	needs := &b.Plan.Needs
	needs.MinSessionTimeout, needs.InitialRebalanceDelay = t.shortestSession(), t.initialDelay()
	needs.GroupSessionTimeout, needs.GroupHeartbeatInterval = t.session(), t.heartbeatInterval()
	needs.OffsetsRetention, needs.StandbyReplicas = t.retention, b.Values.Int("standby-replicas")
	needs.GroupBytes = groupBytes
	names := 0
	b.Add(&workload.Process{Name: "director", Main: func(s *workload.Session) {
		newDirector(s, t, &names).direct()
	}})
	addNeighbour(b)
}

// addNeighbour plans a producer whose transactions must outlast the director's failovers.
func addNeighbour(b *workload.Builder) {
	p := client.Partition{Topic: b.AddTopicOf(1, model.Topic{Name: "neighbour"})}
	left := b.Values.Int(workload.Size)
	b.Add(&workload.Process{Name: "neighbour", Main: func(s *workload.Session) {
		w := s.NewWriter(b.Values.ProducerConfig(b.Prefix + "neighbour"))
		for ; left > 0 && !s.Over(); left-- {
			w.Ready()
			w.Put(p, nil, fmt.Append(nil, left))
			w.CommitOrAbort()
			s.Idle(b.Values.Pace(b.Values.Int(workload.Size)))
		}
	}})
}

// timing has the timeouts of a run.
type timing struct {
	// unit is ample time for a request that writes.
	unit time.Duration
	// retention is 0 where offsets do not expire.
	retention time.Duration
}

func timingOf(v workload.Values) timing {
	micros := 20*v.Int("net-latency-us") + 10*v.Int("disk-latency-us")
	t := timing{unit: (time.Duration(micros) * time.Microsecond).Truncate(time.Millisecond)}
	t.unit = max(t.unit, 3*time.Millisecond)
	if v.Int("net-spikes-per-mille") > 0 {
		t.unit += 200 * time.Millisecond
	}
	if v.On("offsets-expire") {
		t.retention = 130 * t.unit
	}
	return t
}

// margin is the time that one step may take.
func (t timing) margin() time.Duration            { return 5 * t.unit }
func (t timing) initialDelay() time.Duration      { return 23 * t.unit }
func (t timing) heartbeatInterval() time.Duration { return 30 * t.unit }
func (t timing) shortestSession() time.Duration   { return 70 * t.unit }
func (t timing) session() time.Duration           { return 150 * t.unit }

// millis is a number of units as a request has it.
func (t timing) millis(units int) int32 { return int32(units) * int32(t.unit.Milliseconds()) }

func duration(millis int32) time.Duration { return time.Duration(millis) * time.Millisecond }

package cluster

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// examiner is the driver's session during the exam.
type examiner struct {
	*workload.Session
	cluster *Simulated
}

func sitsExam(v workload.Values) bool { return v.On("exam") && isOrdinary(v) }

// examProducer is the workload's producer, but garbles too few batches to be slowed by it.
func examProducer(v workload.Values, transactionalID string) client.ProducerConfig {
	config := v.ProducerConfig(transactionalID)
	config.GarblePercent = min(config.GarblePercent, 5)
	return config
}

// isOrdinary is false of a cluster that is set to be slower or more hurried than
// any seed makes it, for which the limits of an exam or a drill would be unfair.
func isOrdinary(v workload.Values) bool {
	if !v.On("fsync") || promptWrite(v) > 200*time.Millisecond {
		return false
	}
	const unbounded = math.MaxInt32
	for _, fair := range []struct {
		setting     string
		least, most int
	}{
		// Compaction must finish before the deadline.
		{"cleanup-interval-ms", 0, 5000}, {"compaction-keys", 2, unbounded}, {"heal-seconds", 120, unbounded},
		// The exam's segments must each fit a file.
		{"segment-file-bytes", datedSegmentBytes, unbounded},
		// A change of coordinator must fit well inside a session.
		{"tick-ms", 0, 200}, {"session-timeout-ms", 1000, 10_000},
		// No request of the exam's may time out for ordinary reasons.
		{"request-timeout-ms", 300, unbounded}, {"delivery-timeout-ms", 1500, unbounded}, {"txn-timeout-ms", 2000, unbounded},
		{"net-spikes-per-mille", 0, 20},
	} {
		if value := v.IntOr(fair.setting, fair.least); value < fair.least || value > fair.most {
			return false
		}
	}
	return true
}

// examine asks a healed cluster things that have only one right answer. Under
// faults a client must put up with delays, evictions and fencing, so a broker
// that caused them for nothing would pass. Here it does not. None of this is in
// the history.
func (c *Simulated) examine(h host.Host) error {
	var s *examiner
	for _, subject := range []struct {
		name string
		test func(s *examiner, name string) error
	}{
		{"in-sync replicas", (*examiner).examineInSync},
		{"min.insync.replicas", (*examiner).examineMinInSync},
		{"a client that hangs up", (*examiner).examineHangUp},
		{"prompt answers", (*examiner).examinePromptness},
		{"handovers", (*examiner).examineHandovers},
		{"offsets by time", (*examiner).examineTimes},
		{"producer epochs", (*examiner).examineEpochs},
		{"segments", (*examiner).examineSegments},
		{"groups", (*examiner).examineGroup},
		{"transactions and compaction", (*examiner).examineLog},
	} {
		// A node may still be catching up, or an election be under way.
		const attempts, pause = 8, 2 * time.Second
		c.env.Runner.RenewDeadline() // a subject may wait for passes of compaction
		for attempt := 1; ; attempt++ {
			s = &examiner{Session: c.env.Drive(h, "the exam of "+subject.name), cluster: c}
			err := subject.test(s, fmt.Sprintf("%sexam-%d", c.env.Prefix, attempt))
			if err == nil {
				break
			}
			if attempt == attempts {
				return fmt.Errorf("%s: %w", subject.name, err)
			}
			h.Trace("exam-retry", "subject", subject.name, "cause", err.Error())
			h.Sleep(pause)
		}
	}
	s.Client.Close()
	h.Probe(probeExamined)
	return nil
}

// steps runs each in turn, up to the first that fails.
func steps(all ...func() error) error {
	for _, step := range all {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func expect[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s is %v, expected %v", what, got, want)
	}
	return nil
}

func (s *examiner) examineInSync(string) error {
	resp, err := client.TryAny[*kmsg.MetadataResponse](s.Client, &kmsg.MetadataRequest{Version: 12})
	if err != nil {
		return err
	}
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			err = cmp.Or(err, expect("the number in sync", len(p.ISR), len(p.Replicas)))
		}
	}
	return err
}

// examineHangUp gives up on a poll that would wait for an hour. The node must let go of the connection.
func (s *examiner) examineHangUp(name string) error {
	const hourMillis, patienceTicks = 3_600_000, 10
	// A fault may have kept the end of an earlier connection from its node.
	earlier := s.Env.World.LastConn()
	p := client.Partition{Topic: name + "-hang-up"}
	if err := s.createAndAwait(p, nil); err != nil {
		return err
	}
	poll := &kmsg.FetchRequest{Version: 11, ReplicaID: -1, SessionEpoch: -1, MaxWaitMillis: hourMillis, MinBytes: 1}
	poll.Topics = []kmsg.FetchRequestTopic{
		{Topic: p.Topic, Partitions: []kmsg.FetchRequestTopicPartition{{CurrentLeaderEpoch: -1}}},
	}
	_ = client.TryAtLeader(s.Client, p, poll, func(*kmsg.FetchResponse) error { return nil }) // it times out
	s.Client.Close()
	driver := s.Env.World.Machine("driver")
	holds := func(m *sim.Machine) bool { return m.Up() && m.Process().ConnsWith(driver, earlier) > 0 }
	for waited := 0; slices.ContainsFunc(s.cluster.nodes, holds); waited++ {
		if waited == patienceTicks {
			return fmt.Errorf("a node still serves a connection %v after it was closed", patienceTicks*s.tick())
		}
		s.sleepTicks(1)
	}
	return s.Client.DeleteTopics(p.Topic)
}

// examineHandovers moves a partition to the first node, and then to the last.
func (s *examiner) examineHandovers(name string) error {
	c, p := s.cluster, client.Partition{Topic: name + "-handed-over"}
	if err := s.createAndAwait(p, nil); err != nil {
		return err
	}
	for _, i := range []int{0, len(c.nodes) - 1} {
		s.await("a partition to be handed to "+c.nodes[i].Name(), func() bool {
			for _, from := range c.nodes {
				c.handOver([]broker.TopicPartition{{Topic: p.Topic}}, from, c.nodes[i])
			}
			isOurs := func(led broker.PartitionStatus) bool { return led.Topic == p.Topic }
			return slices.ContainsFunc(c.view().led(i), isOurs)
		})
	}
	return s.Client.DeleteTopics(p.Topic)
}

// createAndAwait creates a topic of one partition, and waits for its leader.
func (s *examiner) createAndAwait(p client.Partition, configs map[string]string) error {
	err := s.Client.CreateTopics(client.Topic{Name: p.Topic, Partitions: 1, Configs: configs})
	if err == nil {
		_, err = s.Client.ListOffset(p, client.LogStart)
	}
	return err
}

func (s *examiner) tick() time.Duration { return s.cluster.config.Tick }

func (s *examiner) sleepTicks(ticks int) { s.Host.Sleep(time.Duration(ticks) * s.tick()) }

// await looks at each tick, for as long as the run's deadline lets it.
func (s *examiner) await(what string, done func() bool) {
	for s.Env.Awaiting = what; !done(); s.Env.Awaiting = what {
		s.sleepTicks(1)
	}
}

package cluster

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim/host"
)

// examiner is the driver's session during the exam.
type examiner struct {
	*workload.Session
	cluster *Simulated
}

// sitsExam is false of a cluster that is set to be slower or more hurried than
// any seed makes it, for which the exam's limits would be unfair.
func sitsExam(v workload.Values) bool {
	if !v.On("exam") || !v.On("fsync") || promptWrite(v) > 200*time.Millisecond {
		return false
	}
	const unbounded = math.MaxInt32
	for _, fair := range []struct {
		setting     string
		least, most int
	}{
		// Compaction must finish before the deadline.
		{"cleanup-interval-ms", 0, 5000}, {"compaction-keys", 2, unbounded}, {"heal-seconds", 120, unbounded},
		// A change of coordinator must fit well inside a session.
		{"tick-ms", 0, 200}, {"session-timeout-ms", 1000, 10_000},
		// No request of the exam's may time out for ordinary reasons.
		{"request-timeout-ms", 300, unbounded}, {"delivery-timeout-ms", 1500, unbounded}, {"txn-timeout-ms", 2000, unbounded},
		{"garble-percent", 0, 10}, {"net-spikes-per-mille", 0, 20},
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
		{"offsets by time", (*examiner).examineTimes},
		{"groups", (*examiner).examineGroup},
		{"transactions and compaction", (*examiner).examineLog},
	} {
		// A node may still be catching up, or an election be under way.
		const attempts, pause = 8, 2 * time.Second
		for attempt := 1; ; attempt++ {
			s = &examiner{Session: c.env.Drive(h, "the exam of "+subject.name), cluster: c}
			err := subject.test(s, fmt.Sprintf("%sexam-%d", c.env.Prefix, attempt))
			if err == nil {
				break
			}
			if attempt == attempts {
				return fmt.Errorf("%s: %w", subject.name, err)
			}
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

// examineTimes looks records up by time.
func (s *examiner) examineTimes(string) error {
	const lookups, newest = 4, -3
	if len(s.Env.Plan.Topics) == 0 {
		return nil
	}
	p := workload.Pick(s.Host.Rand(), s.Env.Plan.Partitions())
	stored, whole, err := s.Client.TryDump(p)
	if err != nil || !whole || len(stored) == 0 {
		return err
	}
	lookUp := func(asked, from int64) error {
		want := int64(-1)
		if i := slices.IndexFunc(stored, func(r client.Stored) bool { return r.Timestamp >= from }); i >= 0 {
			want = stored[i].Offset
		}
		got, err := s.Client.TryOffsetForTime(p, asked)
		return cmp.Or(err, expect(fmt.Sprintf("the offset of %s for time %d", p, asked), got, want))
	}
	err = lookUp(newest, slices.MaxFunc(stored, func(a, b client.Stored) int { return cmp.Compare(a.Timestamp, b.Timestamp) }).Timestamp)
	for range lookups {
		at := workload.Pick(s.Host.Rand(), stored).Timestamp + s.Host.Rand().Int64N(2)
		err = cmp.Or(err, lookUp(at, at))
	}
	return err
}

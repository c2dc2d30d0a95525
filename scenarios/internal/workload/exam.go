package workload

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/sim/host"
)

// Examine asks a healed cluster things that have only one right answer. Under
// faults a client must put up with delays, evictions and fencing, so a broker
// that caused them for nothing would pass. Here it does not, unless the setting
// is off. None of this is in the history.
func (r *Run) Examine(h host.Host) error {
	if !r.env.Values.on("exam") {
		return nil
	}
	for _, subject := range []struct {
		name string
		test func(s *session, name string) error
	}{
		{"in-sync replicas", (*session).examineInSync},
		{"offsets by time", (*session).examineTimes},
		{"groups", (*session).examineGroup},
		{"transactions and compaction", (*session).examineLog},
	} {
		// A node may still be catching up, or an election be under way.
		const attempts, pause = 8, 2 * time.Second
		for attempt := 1; ; attempt++ {
			s := r.drive(h, "the exam of "+subject.name)
			err := subject.test(s, fmt.Sprintf("%sexam-%d", r.env.Prefix, attempt))
			if err == nil {
				break
			} else if attempt == attempts {
				return fmt.Errorf("%s: %w", subject.name, err)
			}
			h.Sleep(pause)
		}
	}
	r.driver.client.Close()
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

func (s *session) examineInSync(string) error {
	resp, err := client.TryAny[*kmsg.MetadataResponse](s.client, &kmsg.MetadataRequest{Version: 12})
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

// examineTimes looks records up by time. Those of one of our batches share theirs.
func (s *session) examineTimes(string) error {
	const lookups, newest = 4, -3
	p := pick(s.h.Rand(), s.allPartitions())
	stored, whole, err := s.client.TryDump(p)
	if err != nil || !whole || len(stored) == 0 {
		return err
	}
	lookUp := func(asked, from int64) error {
		want := int64(-1)
		if i := slices.IndexFunc(stored, func(r client.Stored) bool { return r.Timestamp >= from }); i >= 0 {
			want = stored[i].Offset
		}
		got, err := s.client.TryOffsetForTime(p, asked)
		return cmp.Or(err, expect(fmt.Sprintf("the offset of %s for time %d", p, asked), got, want))
	}
	err = lookUp(newest, slices.MaxFunc(stored, func(a, b client.Stored) int { return cmp.Compare(a.Timestamp, b.Timestamp) }).Timestamp)
	for range lookups {
		at := pick(s.h.Rand(), stored).Timestamp + s.h.Rand().Int64N(2)
		err = cmp.Or(err, lookUp(at, at))
	}
	return err
}

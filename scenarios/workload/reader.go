package workload

import (
	"fmt"
	"time"

	"github.com/oncesim/oncesim/scenarios/client"
)

// AddReaders plans processes that watch some topics on their own account, so
// that the checker sees what a consumer would. The first tails them, and the
// others lag or go back and read again.
func (b *Builder) AddReaders(topics ...string) {
	partitions := b.Plan.Partitions(topics...)
	for i := range b.Values.Int("readers") {
		b.Add(&Process{Name: fmt.Sprintf("reader-%d", i+1), Follows: true, Main: func(s *Session) {
			if i == 0 {
				s.Host.Go("audit", func() { s.audit(partitions) })
				s.tail(partitions)
			} else {
				s.browse(partitions)
			}
		}})
	}
}

// tail keeps a long poll waiting at every leader.
func (s *Session) tail(partitions []client.Partition) {
	cfg := client.ConsumerConfig{MaxWait: 2 * time.Second, MinBytes: Pick(s.Host.Rand(), []int32{1, 1, 300})}
	consumer := s.NewConsumer(cfg, partitions...)
	for s.Env.Phase < Resting {
		s.Poll(consumer, Glance)
	}
}

// browse reads slowly and in small pieces, and often starts again from the
// beginning or from the middle of a transaction.
func (s *Session) browse(partitions []client.Partition) {
	random := s.Host.Rand()
	cfg := client.ConsumerConfig{MaxWait: time.Second, PartitionBytes: Pick(random, []int32{1, 300, 1000, 8000})}
	consumer := s.NewConsumer(cfg, partitions...)
	for s.Working() {
		for _, f := range s.Poll(consumer, Glance) {
			switch {
			case f.Err != nil || f.From == f.Next:
			case s.Chance(10):
				consumer.Seek(f.Partition, 0)
			case s.Chance(20):
				consumer.Seek(f.Partition, random.Int64N(max(f.Next, f.LastStable)))
			}
		}
		s.Idle(800 * time.Millisecond)
	}
}

// audit looks at high watermarks and stable offsets, once each and now and then.
func (s *Session) audit(partitions []client.Partition) {
	const period = 600 * time.Millisecond
	group, random := s.Env.Group(), s.Host.Rand()
	inputs := s.Env.Plan.Inputs(group)
	for s.Idle(period); s.Working(); s.Idle(period) {
		var err error
		if len(inputs) > 0 && s.Chance(50) {
			_, err = s.tryStableOffsets(group, []client.Partition{Pick(random, inputs)}, false)
		} else {
			for _, i := range random.Perm(len(partitions)) {
				if _, err = s.tryEndOffset(partitions[i]); err != nil {
					break
				}
			}
		}
		if err != nil && !client.Retriable(err) {
			s.Complain(err)
		}
	}
}

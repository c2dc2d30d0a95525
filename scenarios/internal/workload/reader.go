package workload

import (
	"fmt"
	"time"

	"github.com/oncesim/oncesim/scenarios/client"
)

// addReaders plans processes that watch some topics on their own account. The
// first tails them, and the others lag or go back and read again.
func (r *Run) addReaders(topics ...string) {
	partitions := r.partitionsOf(topics...)
	for i := range r.number("readers") {
		r.add(&process{name: fmt.Sprintf("reader-%d", i+1), follows: true, main: func(s *session) {
			if i == 0 {
				s.h.Go("audit", func() { s.audit(partitions) })
				s.tail(partitions)
			} else {
				s.browse(partitions)
			}
		}})
	}
}

func (s *session) newReader(cfg client.ConsumerConfig, partitions []client.Partition) *client.Consumer {
	cfg.ReadUncommitted = s.readsUncommitted()
	consumer := s.client.NewConsumer(cfg)
	for _, p := range partitions {
		consumer.Seek(p, 0)
	}
	return consumer
}

// tail keeps a long poll waiting at every leader.
func (s *session) tail(partitions []client.Partition) {
	cfg := client.ConsumerConfig{MaxWait: 2 * time.Second, MinBytes: pick(s.h.Rand(), []int32{1, 1, 300})}
	for consumer := s.newReader(cfg, partitions); s.phase < resting; {
		s.poll(consumer, glance)
	}
}

// browse reads slowly and in small pieces, and often starts again from the
// beginning or from the middle of a transaction.
func (s *session) browse(partitions []client.Partition) {
	random := s.h.Rand()
	cfg := client.ConsumerConfig{MaxWait: time.Second, PartitionBytes: pick(random, []int32{1, 300, 1000, 8000})}
	for consumer := s.newReader(cfg, partitions); s.phase == working; s.idle(800 * time.Millisecond) {
		for _, f := range s.poll(consumer, glance) {
			switch {
			case f.Err != nil || f.From == f.Next:
			case s.chance(10):
				consumer.Seek(f.Partition, 0)
			case s.chance(20):
				consumer.Seek(f.Partition, random.Int64N(max(f.Next, f.LastStable)))
			}
		}
	}
}

// audit looks at high watermarks and stable offsets, once each and now and then.
func (s *session) audit(partitions []client.Partition) {
	inputs := s.inputs()
	for s.idle(600 * time.Millisecond); s.phase == working; s.idle(600 * time.Millisecond) {
		var err error
		if len(inputs) > 0 && s.chance(50) {
			_, err = s.tryStableOffsets([]client.Partition{pick(s.h.Rand(), inputs)}, false)
		} else {
			for _, i := range s.h.Rand().Perm(len(partitions)) {
				if _, err = s.tryEndOffset(partitions[i]); err != nil {
					break
				}
			}
		}
		if err != nil && !client.Retriable(err) {
			s.complain(err)
		}
	}
}

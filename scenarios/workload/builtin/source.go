package builtin

import (
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// burst is one go of a source: a few records, mostly for one partition.
type burst struct {
	*rand.Rand
	// number counts bursts from 0, and due is when this one is planned for.
	number int
	due    time.Duration
	// size is how many records would be usual, and partition where they would go.
	size      int
	partition int32

	batches []*client.Batch
}

func (b *burst) add(topic string, key, value []byte) { b.addTo(topic, b.partition, key, value) }

func (b *burst) addTo(topic string, partition int32, key, value []byte) {
	p := client.Partition{Topic: topic, Index: partition}
	b.batches = workload.AddToBatch(b.batches, p, model.Record{Key: key, Value: value})
}

// addSource plans the process that writes the input, in as many bursts as there
// are to be transactions. It never sends a burst twice.
func addSource(b *workload.Builder, fill func(*burst)) {
	v, id := b.Values, ""
	if v.Word("source") == "transactional" {
		id = b.Prefix + "source"
	}
	bursts, next := v.Int(workload.Size), 0
	pace := v.Pace(bursts)
	b.Add(&workload.Process{Name: "source", Main: func(s *workload.Session) {
		w := s.NewWriter(v.ProducerConfig(id))
		for next < bursts && !s.Over() {
			w.Ready()
			in := newBurst(s, next)
			fill(in)
			w.Send(in.batches...)
			next++
			if w.Transactional() && in.number > 0 && s.Chance(v.Int("abort-percent")/2) {
				s.Tolerate(w.Flush())
				w.Abort()
			} else {
				w.CommitOrAbort()
			}
			// After an outage it catches up at twice the pace.
			if s.Env.World.Now()-s.Env.Started > in.due+pace {
				s.Idle(pace / 2)
			} else {
				s.Idle(pace)
			}
		}
		// The last life may have left a transaction open.
		w.Ready()
	}})
}

func newBurst(s *workload.Session, number int) *burst {
	v, random := s.Values, s.Host.Rand()
	bursts, partitions := v.Int(workload.Size), v.Int("partitions")
	b := &burst{Rand: random, number: number, due: time.Duration(number) * v.Pace(bursts)}
	b.size = cmp.Or(v.Int("txn-records"), 1+random.IntN(3))
	b.partition = random.Int32N(int32(partitions))
	if v.On("skew") {
		b.partition = warm(b.partition, partitions, number, bursts)
	}
	return b
}

// warm steers a burst past the partition that is cold in its third of the run.
// What was last written there, and for it, grows old and is compacted.
func warm(partition int32, partitions, burst, bursts int) int32 {
	if cold := 3 * burst / bursts % partitions; int(partition) == cold {
		return int32((cold + 1) % partitions)
	}
	return partition
}

package workload

import (
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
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
	b.batches = batchFor(b.batches, client.Partition{Topic: topic, Index: partition}, model.Record{Key: key, Value: value})
}

// addSource plans the process that writes the input, in as many bursts as there
// are to be transactions. It never sends a burst twice.
func (r *Run) addSource(fill func(*burst)) {
	bursts, next := r.number("transactions"), 0
	pace := r.pace(bursts)
	r.add(&process{name: "source", main: func(s *session) {
		w := &writer{session: s}
		if r.env.Values["source"] == "transactional" {
			w.id = r.env.Prefix + "source"
		}
		for next < bursts && r.phase != over {
			w.ready()
			b := &burst{
				Rand: s.h.Rand(), number: next, due: time.Duration(next) * pace,
				size: cmp.Or(r.number("txn-records"), 1+s.h.Rand().IntN(3)), partition: s.h.Rand().Int32N(int32(r.number("partitions"))),
			}
			if r.env.Values.on("skew") {
				b.partition = warm(b.partition, r.number("partitions"), next, bursts)
			}
			fill(b)
			w.send(b.batches...)
			next++
			if w.id != "" && b.number > 0 && s.chance(r.number("abort-percent")/2) {
				w.tolerate(w.flush())
				w.abort()
			} else if err := w.commit(); err != nil {
				w.tolerate(err)
				w.abort()
			}
			// After an outage it catches up at twice the pace.
			if r.env.Clock()-r.started > b.due+pace {
				s.idle(pace / 2)
			} else {
				s.idle(pace)
			}
		}
		// The last life may have left a transaction open.
		w.ready()
	}})
}

// warm steers a burst past the partition that is cold in its third of the run.
// What was last written there, and for it, grows old and is compacted.
func warm(partition int32, partitions, burst, bursts int) int32 {
	if cold := 3 * burst / bursts % partitions; int(partition) == cold {
		return int32((cold + 1) % partitions)
	}
	return partition
}

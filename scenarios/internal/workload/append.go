package workload

import (
	"fmt"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
)

func planAppend(r *Run) {
	kept := r.addTopic(model.Topic{Name: "events"})
	expiring := r.addTopicOf(1, model.Topic{
		Name: "metrics", RetentionMs: int64(r.number("retention-ms")), RetentionBytes: int64(r.number("retention-bytes")),
	})
	partitions := r.allPartitions()
	bursts, workers := r.number("transactions"), r.number("workers")
	for i := range workers {
		left := (bursts + i) / workers
		pace := r.pace(left)
		r.add(&process{name: fmt.Sprintf("worker-%d", i+1), main: func(s *session) {
			w := &writer{session: s}
			for ; left > 0 && r.phase != over; left-- {
				w.ready()
				w.appendBurst(pick(s.h.Rand(), partitions), pace)
				s.idle(pace / 2)
			}
			w.ready()
			w.tolerate(w.flush())
		}})
	}
	r.addReaders(kept, expiring)
}

// appendBurst sends several batches to a partition without waiting for any:
// some back to back, and some spread out so that faults fall between them.
func (w *writer) appendBurst(p client.Partition, pace time.Duration) {
	random := w.h.Rand()
	batches := 1 + random.IntN(7)
	gap := pick(random, []time.Duration{0, time.Millisecond, pace / time.Duration(batches)})
	for range batches {
		records := make([]model.Record, 1+random.IntN(3))
		for i := range records {
			records[i].Value = fmt.Appendf(nil, "%s-%d", w.name, w.tags+int64(i))
		}
		w.send(&client.Batch{Partition: p, Records: records})
		w.idle(gap)
	}
	if w.phase == working && w.chance(w.number("crash-percent")) {
		w.crash(false)
	}
	w.producer.Flush(10)
	if w.failure != nil {
		w.tolerate(w.failure)
		w.abort()
	}
	// A partition treats the first batches of a new producer id apart, so have many.
	if w.chance(25) {
		w.tolerate(w.flush())
		w.abort()
		w.discard()
	}
}

package builtin

import (
	"fmt"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
)

func planAppend(b *workload.Builder) {
	v := b.Values
	b.Plan.Traffic.Transactions = false
	kept := b.AddTopic(model.Topic{Name: "events"})
	expiring := b.AddTopicOf(1, model.Topic{
		Name: "metrics", RetentionMs: int64(v.Int("retention-ms")), RetentionBytes: int64(v.Int("retention-bytes")),
	})
	partitions := b.Plan.Partitions()
	bursts, workers := v.Int(workload.Size), v.Int("workers")
	written := 0
	for i := range workers {
		left := (bursts + i) / workers
		pace := v.Pace(left)
		b.Add(&workload.Process{Name: fmt.Sprintf("worker-%d", i+1), Main: func(s *workload.Session) {
			a := appender{s: s, writer: s.NewWriter(v.ProducerConfig("")), written: &written}
			for ; left > 0 && !s.Over(); left-- {
				a.writer.Ready()
				a.burst(workload.Pick(s.Host.Rand(), partitions), pace)
				s.Idle(pace / 2)
			}
			a.writer.Ready()
			s.Tolerate(a.writer.Flush())
		}})
	}
	b.AddReaders(kept, expiring)
}

// appender is one life of an idempotent producer.
type appender struct {
	s      *workload.Session
	writer *workload.Writer
	// written counts the records of all appenders.
	written *int
}

// burst sends several batches to a partition without waiting for any: some back
// to back, and some spread out so that faults fall between them.
func (a appender) burst(p client.Partition, pace time.Duration) {
	s, w, random := a.s, a.writer, a.s.Host.Rand()
	batches := 1 + random.IntN(7)
	gap := workload.Pick(random, []time.Duration{0, time.Millisecond, pace / time.Duration(batches)})
	for range batches {
		records := make([]model.Record, 1+random.IntN(3))
		for i := range records {
			records[i].Value = fmt.Appendf(nil, "%s-%d", s.Name, *a.written)
			*a.written++
		}
		w.Send(&client.Batch{Partition: p, Records: records})
		s.Idle(gap)
	}
	if s.Working() && s.Chance(s.Values.Int("crash-percent")) {
		s.Crash(false)
	}
	w.Producer.Flush(10)
	if err := w.Failure(); err != nil {
		s.Tolerate(err)
		w.Abort()
	}
	// A partition treats the first batches of a new producer id apart, so have many.
	if s.Chance(25) {
		s.Tolerate(w.Flush())
		w.Abort()
		w.Discard()
	}
}

package guest

import (
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim/host"
)

// feed writes each input record exactly once, in bursts that fill the work's time.
func (r *Run) feed(h host.Host) {
	const abortTimeout = 5 * time.Second
	v := r.Values
	source, s := r.newSource(h, "source", client.ProducerConfig{DeliveryTimeout: workload.Day})
	aborter, _ := r.newSource(h, "aborting-source", client.ProducerConfig{
		TransactionalID: "oncesim-source", TransactionTimeout: abortTimeout, DeliveryTimeout: abortTimeout,
		TransactionVersion: v.Int("txn-version"),
	})
	source.Ready()
	bursts, size := v.Int(workload.Size), r.app.burstSize()
	for i := range bursts {
		// This leaves records that only a reader at read_uncommitted gets.
		if s.Chance(v.Int("abort-percent")) {
			aborter.Ready()
			aborter.Send(r.batches(i*size, size)...)
			s.Tolerate(aborter.Flush())
			aborter.Abort()
		}
		batches := r.batches(i*size, size)
		source.Send(batches...)
		if err := source.Flush(); err != nil {
			s.Complain(fmt.Errorf("writing the input: %w", err))
			return
		}
		for _, b := range batches {
			r.fedTo[b.Partition] = max(r.fedTo[b.Partition], b.Offset+int64(len(b.Records)))
		}
		h.Sleep(s.Around(v.Pace(bursts)))
	}
	r.fed = true
}

func (r *Run) newSource(h host.Host, name string, config client.ProducerConfig) (*workload.Writer, *workload.Session) {
	s := r.env.Connect(h, &workload.Process{Name: name})
	s.Client.Watch(r.app.Topics...)
	w := s.NewWriter(config)
	w.Untagged = true // the application must get its input as the test wrote it
	return w, s
}

// batches shares some of the input among the partitions, by key if there is one.
func (r *Run) batches(first, count int) []*client.Batch {
	var batches []*client.Batch
	for i := first; i < min(first+count, len(r.app.Input)); i++ {
		m, hash := r.app.Input[i], uint64(i)
		if m.Key != nil {
			hash = xxhash.Sum64(m.Key)
		}
		p := client.Partition{Topic: m.Topic, Index: int32(hash % uint64(r.Values.Int("partitions")))}
		batches = workload.AddToBatch(batches, p, model.Record{Key: m.Key, Value: m.Value})
	}
	return batches
}

package guest

import (
	"cmp"
	"fmt"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim/host"
)

// feed writes each input record exactly once, in bursts that fill the work's time.
func (r *Run) feed(h host.Host) {
	const abortTimeout = 5 * time.Second
	if len(r.app.Input) == 0 {
		r.fed = true
		return
	}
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
			aborter.Send(r.batches(i*size, size, h.UnixMilli())...)
			s.Tolerate(aborter.Flush())
			aborter.Abort()
		}
		source.Send(r.batches(i*size, size, h.UnixMilli())...)
		if err := source.Flush(); err != nil {
			s.Complain(fmt.Errorf("writing the input: %w", err))
			return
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
func (r *Run) batches(first, count int, now int64) []*client.Batch {
	var batches []*client.Batch
	partitions := r.Values.Int("partitions")
	for i := first; i < min(first+count, len(r.app.Input)); i++ {
		m := r.app.Input[i]
		p := client.Partition{Topic: m.Topic, Index: int32(i % partitions)}
		if m.Key != nil {
			p.Index = client.PartitionOf(m.Key, partitions)
		}
		batches = workload.AddToBatch(batches, p, model.Record{
			Key: m.Key, Value: m.Value, Headers: m.Details.Headers, Timestamp: cmp.Or(m.Details.Timestamp, now),
		})
	}
	return batches
}

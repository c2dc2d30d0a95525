// Package feeder writes the input of a user's program. It may import workload and client.
package feeder

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim/host"
)

// Record is one record of input. Its timestamp is sent as it is, even if that is zero.
type Record struct {
	model.Record
	Topic string
}

// Feeder writes each record exactly once. It needs the settings partitions, abort-percent and txn-version.
type Feeder struct {
	*workload.Session
	values          workload.Values
	source, aborter *workload.Writer
	written         int
	// aborts has a stream of its own, so that a script aborts the same bursts however its run is timed.
	aborts *rand.Rand
}

// New waits until the feeder can write to the topics.
func New(env *workload.Env, h host.Host, values workload.Values, topics []string) *Feeder {
	const abortTimeout = 5 * time.Second
	connect := func(name string, config client.ProducerConfig) (*workload.Writer, *workload.Session) {
		s := env.Connect(h, &workload.Process{Name: name})
		s.Client.Watch(topics...)
		config.ZeroIsATime = true
		w := s.NewWriter(config)
		w.Untagged = true // the program must get its input as the user wrote it
		return w, s
	}
	f := &Feeder{values: values, aborts: env.World.Rand("feeder")}
	f.source, f.Session = connect("source", client.ProducerConfig{DeliveryTimeout: workload.Day})
	f.aborter, _ = connect("aborting-source", client.ProducerConfig{
		TransactionalID: "oncesim-source", TransactionTimeout: abortTimeout, DeliveryTimeout: abortTimeout,
		TransactionVersion: values.Int("txn-version"),
	})
	f.source.Ready()
	return f
}

// Write returns the batches as they were acknowledged. If it cannot write them, it complains and returns false.
func (f *Feeder) Write(burst []Record) ([]*client.Batch, bool) {
	// This leaves records that only a reader at read_uncommitted gets.
	if f.aborts.IntN(100) < f.values.Int("abort-percent") {
		f.aborter.Ready()
		f.aborter.Send(f.batches(burst)...)
		f.Tolerate(f.aborter.Flush())
		f.aborter.Abort()
	}
	batches := f.batches(burst)
	f.written += len(burst)
	f.source.Send(batches...)
	if err := f.source.Flush(); err != nil {
		f.Complain(fmt.Errorf("writing the input: %w", err))
		return nil, false
	}
	return batches, true
}

// batches partitions by key as Java does, and otherwise by a record's place in the input.
func (f *Feeder) batches(burst []Record) (batches []*client.Batch) {
	const mostBytes = 512 << 10 // half of what a broker takes in one batch
	partitions := f.values.Int("partitions")
	var filling []*client.Batch
	size := 0
	for i, record := range burst {
		p := client.Partition{Topic: record.Topic, Index: int32((f.written + i) % partitions)}
		if record.Key != nil {
			p.Index = client.PartitionOf(record.Key, partitions)
		}
		bytes := sizeOf(record.Record)
		if size+bytes > mostBytes {
			batches = append(batches, filling...)
			filling, size = nil, 0
		}
		filling = workload.AddToBatch(filling, p, record.Record)
		size += bytes
	}
	return append(batches, filling...)
}

func sizeOf(r model.Record) int {
	const framing = 32
	size := framing + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return size
}

package guest

import (
	"fmt"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
)

// source is a producer of input, whose calls are recorded.
type source struct {
	*client.Producer
	run  *Run
	name string
	// txn numbers its transactions, and stays 0 if it has none.
	txn int64
}

// feed writes each input record exactly once, in bursts that fill the work's time.
func (r *Run) feed() {
	const never = 24 * time.Hour
	v, h := r.stage.Values, r.host
	c := r.connect(h, "source")
	defer c.Close()
	s := &source{run: r, name: "source", Producer: c.NewProducer(client.ProducerConfig{DeliveryTimeout: never})}
	defer s.Close()
	decoy := &source{run: r, name: "aborting-source"}
	if r.complaint = s.Init().Err; r.complaint != nil {
		return
	}
	bursts, size := v.Int("transactions"), r.app.burstSize()
	pace := time.Duration(v.Int("work-seconds")) * time.Second / time.Duration(bursts)
	for i := range bursts {
		if h.Rand().IntN(100) < v.Int("abort-percent") {
			decoy.sendAndAbort(c, r.batches(i*size, size))
		}
		for _, b := range s.send(r.batches(i*size, size)) {
			if b.Err != nil {
				r.complaint = fmt.Errorf("writing the input to %s: %w", b.Partition, b.Err)
				return
			}
			r.fedTo[b.Partition] = max(r.fedTo[b.Partition], b.Offset+int64(len(b.Records)))
		}
		h.Sleep(pace/2 + time.Duration(h.Rand().Int64N(int64(pace)+1)))
	}
	r.fed = true
}

// batches shares some of the input among the partitions, by key if there is one.
func (r *Run) batches(first, count int) []*client.Batch {
	var batches []*client.Batch
	for i := first; i < min(first+count, len(r.app.Input)); i++ {
		m, hash := r.app.Input[i], uint64(i)
		if m.Key != nil {
			hash = xxhash.Sum64(m.Key)
		}
		p := client.Partition{Topic: m.Topic, Index: int32(hash % uint64(r.stage.Values.Int("partitions")))}
		at := slices.IndexFunc(batches, func(b *client.Batch) bool { return b.Partition == p })
		if at < 0 {
			at, batches = len(batches), append(batches, &client.Batch{Partition: p})
		}
		batches[at].Records = append(batches[at].Records, model.Record{Key: m.Key, Value: m.Value})
	}
	return batches
}

func (s *source) send(batches []*client.Batch) []*client.Batch {
	for _, b := range batches {
		op := s.run.recorder.Call(model.Op{Kind: model.Send, Client: s.name, Txn: s.txn, Topic: b.Partition.Topic, Partition: b.Partition.Index, Records: b.Records})
		b.OnDone = func(b *client.Batch) {
			op.Offset = b.Offset
			s.finish(op, b.Result)
		}
	}
	s.Send(batches...)
	s.Flush(0)
	return batches
}

// sendAndAbort leaves records that only a reader at read_uncommitted gets. It
// never commits, so no error matters.
func (s *source) sendAndAbort(c *client.Client, batches []*client.Batch) {
	const timeout = 5 * time.Second
	if s.Producer == nil {
		s.Producer = c.NewProducer(client.ProducerConfig{
			TransactionalID: "oncesim-source", TransactionTimeout: timeout, DeliveryTimeout: timeout,
			TransactionVersion: s.run.stage.Values.Int("txn-version"),
		})
		if s.Init().Err != nil {
			s.discard()
			return
		}
	}
	s.txn++
	s.send(batches)
	op := s.run.recorder.Call(model.Op{Kind: model.Abort, Client: s.name, Txn: s.txn})
	s.finish(op, s.Abort())
	if op.Outcome != model.OK || s.NeedsInit() {
		s.discard()
	}
}

func (s *source) discard() {
	s.Close()
	s.Producer = nil
}

func (s *source) finish(op *model.Op, result client.Result) {
	outcome := model.OK
	if result.Err != nil {
		outcome = model.Unknown
	}
	s.run.recorder.Return(op, outcome, result.Err)
}

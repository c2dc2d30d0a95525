package workload

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
)

// writer is a producer whose calls are recorded. Without a transactional id it
// is only idempotent: its offsets are committed at once, and nothing aborts.
type writer struct {
	*session
	id       string
	producer *client.Producer
	// open is true from the first write until the commit or abort.
	open bool
	// failure is that of a batch since the last commit or abort.
	failure error
}

// expected reports whether a correct cluster may end a transaction with err.
func expected(err error) bool {
	return client.IsAny(err, client.ErrDeliveryTimeout,
		kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidProducerIDMapping, kerr.InvalidTxnState,
		kerr.TransactionAbortable, kerr.OutOfOrderSequenceNumber, kerr.UnknownProducerID,
		kerr.UnknownMemberID, kerr.IllegalGeneration, kerr.FencedInstanceID, kerr.RebalanceInProgress)
}

// tolerate complains of an error unless it is expected.
func (s *session) tolerate(err error) {
	// Only a partition that has forgotten the producer can lose its place in the sequence.
	misplaced := s.env.ProducerExpiry >= day && client.IsAny(err, kerr.OutOfOrderSequenceNumber)
	if err != nil && !expected(err) || misplaced {
		s.complain(err)
	}
}

func (s *session) producerConfig(transactionalID string) client.ProducerConfig {
	v := s.env.Values
	return client.ProducerConfig{
		TransactionalID:    transactionalID,
		TransactionTimeout: s.txnTimeout(),
		TransactionVersion: v.number("txn-version"),
		DeliveryTimeout:    v.millis("delivery-timeout-ms"),
		Codec:              client.Codec(slices.Index(codecNames(), v["codec"])),
		GarblePercent:      v.number("garble-percent"),
		FirstSequence:      int32(v.number("first-sequence")),
	}
}

// codecNames is in the order of client.Codec.
func codecNames() []string { return []string{"none", "gzip", "snappy", "lz4", "zstd", "mixed"} }

func (r *Run) txnTimeout() time.Duration {
	if timeout := r.env.Values.millis("txn-timeout-ms"); timeout > 0 {
		return timeout
	}
	return 5 * time.Second
}

// ready gives the writer a producer that can write, and fences any other with its id.
func (w *writer) ready() {
	for w.producer == nil || w.producer.NeedsInit() {
		if w.producer == nil {
			w.producer = w.client.NewProducer(w.producerConfig(w.id))
		}
		if err := w.init(); err != nil {
			w.tolerate(err)
			w.discard()
			w.h.Sleep(glance)
		}
	}
}

func (w *writer) init() error {
	if w.id == "" {
		return w.producer.Init().Err
	}
	return w.record(model.Op{Kind: model.Init, TransactionalID: w.id}, func(op *model.Op) client.Result {
		result := w.producer.Init()
		op.TxnVersion = int32(w.producer.TransactionVersion())
		return result
	})
}

func (w *writer) discard() {
	w.producer.Close()
	w.producer = nil
}

// begin returns the number of the open transaction, or 0 if there are none.
func (w *writer) begin() int64 {
	if w.id != "" && !w.open {
		w.txn++
	}
	w.open = true
	return w.txn
}

// send queues batches, and does not wait for their acknowledgement.
func (w *writer) send(batches ...*client.Batch) {
	for _, b := range batches {
		w.tag(b.Records)
		op := w.recorder.Call(model.Op{
			Kind: model.Send, Client: w.name, Txn: w.begin(), Topic: b.Partition.Topic, Partition: b.Partition.Index, Records: b.Records,
		})
		b.OnDone = func(b *client.Batch) {
			op.Offset = b.Offset
			w.recorder.Return(op, outcome(b.Result), b.Err)
			if w.failure == nil {
				w.failure = b.Err
			}
		}
	}
	w.producer.Send(batches...)
}

// flush waits for every batch, and returns the first failure.
func (w *writer) flush() error {
	w.producer.Flush(0)
	return w.failure
}

func (w *writer) sendOffsets(by client.Membership, offsets []client.Offset) error {
	op := model.Op{Kind: model.CommitOffsets, Txn: w.begin(), Group: by.Group, Offsets: positions(offsets)}
	return w.record(op, func(*model.Op) client.Result {
		if w.id == "" {
			return w.client.CommitOffsets(by, offsets)
		}
		return w.producer.SendOffsets(by, offsets)
	})
}

// commit ends the transaction. After an error, abort is next.
func (w *writer) commit() error {
	err := w.flush()
	if err == nil && w.open && w.id != "" {
		err = w.record(model.Op{Kind: model.Commit, Txn: w.txn}, func(*model.Op) client.Result { return w.producer.Commit() })
	}
	if err == nil {
		w.open = false
	}
	return err
}

// abort ends the transaction as well as it can, and reports whether the
// producer was fenced or otherwise lost. Call ready before writing again.
func (w *writer) abort() (lost bool) {
	switch {
	case w.id == "":
		w.producer.Flush(0)
	case w.open && !w.producer.Fatal():
		w.tolerate(w.record(model.Op{Kind: model.Abort, Txn: w.txn}, func(*model.Op) client.Result { return w.producer.Abort() }))
	}
	if lost = w.producer.Fatal(); lost {
		w.discard()
	}
	w.open, w.failure = false, nil
	return lost
}

// batchFor adds a record to the batch of its partition.
func batchFor(batches []*client.Batch, p client.Partition, record model.Record) []*client.Batch {
	for _, b := range batches {
		if b.Partition == p {
			b.Records = append(b.Records, record)
			return batches
		}
	}
	return append(batches, &client.Batch{Partition: p, Records: []model.Record{record}})
}

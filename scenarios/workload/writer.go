package workload

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
)

// Writer is a producer whose calls are recorded. A transaction is Ready, some
// Sends, and Commit; after any error, Abort. Without a transactional id it is
// only idempotent: its offsets are committed at once, and nothing aborts.
type Writer struct {
	// Producer is nil until Ready, and again once it has been lost or discarded.
	Producer *client.Producer
	// Untagged sends records as they are. Otherwise each gets a header by which
	// the checker tells it from equal ones.
	Untagged bool

	s      *Session
	config client.ProducerConfig
	open   bool
	// txn is the session's number for its latest transaction, and stays 0 without a transactional id.
	txn int64
	// failure is that of a batch since the last commit or abort.
	failure error
}

// NewWriter does not connect yet. [Values.ProducerConfig] gives the usual config.
func (s *Session) NewWriter(config client.ProducerConfig) *Writer {
	return &Writer{s: s, config: config}
}

// Transactional reports whether the writer has a transactional id.
func (w *Writer) Transactional() bool { return w.config.TransactionalID != "" }

// Open is true from the first write until the commit or abort.
func (w *Writer) Open() bool { return w.open }

// Failure is the error of a batch since the last commit or abort, if any has failed.
func (w *Writer) Failure() error { return w.failure }

// expected reports whether a correct cluster may end a transaction with err.
func expected(err error) bool {
	return client.IsAny(err, client.ErrDeliveryTimeout,
		kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidProducerIDMapping, kerr.InvalidTxnState,
		kerr.TransactionAbortable, kerr.OutOfOrderSequenceNumber, kerr.UnknownProducerID,
		kerr.UnknownMemberID, kerr.IllegalGeneration, kerr.StaleMemberEpoch, kerr.FencedInstanceID, kerr.RebalanceInProgress)
}

// Tolerate complains of an error, unless a correct cluster may give it under faults.
func (s *Session) Tolerate(err error) {
	// Only a partition that has forgotten the producer can lose its place in the sequence.
	remembers := s.Env.Plan.Header.ProducerExpiryMs >= Day.Milliseconds()
	misplaced := remembers && client.IsAny(err, kerr.OutOfOrderSequenceNumber)
	if err != nil && !expected(err) || misplaced {
		s.Complain(err)
	}
}

// Ready waits until the writer has a producer that can write, which fences any
// other with its id.
func (w *Writer) Ready() {
	for w.Producer == nil || w.Producer.NeedsInit() {
		if w.Producer == nil {
			w.Producer = w.s.Client.NewProducer(w.config)
		}
		if err := w.init(); err != nil {
			w.s.Tolerate(err)
			w.Discard()
			w.s.Host.Sleep(Glance)
		}
	}
}

func (w *Writer) init() error {
	if !w.Transactional() {
		return w.Producer.Init().Err
	}
	op := model.Op{Kind: model.Init, TransactionalID: w.config.TransactionalID}
	return w.s.Record(op, func(op *model.Op) client.Result {
		result := w.Producer.Init()
		op.TxnVersion = int32(w.Producer.TransactionVersion())
		return result
	})
}

// Discard closes the producer, so that Ready makes another.
func (w *Writer) Discard() {
	w.Producer.Close()
	w.Producer = nil
}

// begin returns the number of the open transaction, or 0 if there are none.
func (w *Writer) begin() int64 {
	if w.Transactional() && !w.open {
		w.s.txn++
		w.txn = w.s.txn
	}
	w.open = true
	return w.txn
}

// Put sends one record, and does not wait for its acknowledgement.
func (w *Writer) Put(p client.Partition, key, value []byte) {
	w.Send(&client.Batch{Partition: p, Records: []model.Record{{Key: key, Value: value}}})
}

// Send queues batches, and does not wait for their acknowledgement.
func (w *Writer) Send(batches ...*client.Batch) {
	recorder := w.s.Env.Recorder
	for _, b := range batches {
		if !w.Untagged {
			w.s.Tag(b.Records)
		}
		op := recorder.Call(model.Op{
			Kind: model.Send, Client: w.s.Name, Txn: w.begin(),
			Topic: b.Partition.Topic, Partition: b.Partition.Index, Records: b.Records,
		})
		b.OnDone = func(b *client.Batch) {
			op.Offset = b.Offset
			recorder.Return(op, outcome(b.Result), b.Err)
			if w.failure == nil {
				w.failure = b.Err
			}
		}
	}
	w.Producer.Send(batches...)
}

// Flush waits for every batch, and returns the first failure.
func (w *Writer) Flush() error {
	w.Producer.Flush(0)
	return w.failure
}

// SendOffsets adds a group's offsets to the transaction.
func (w *Writer) SendOffsets(by client.Membership, offsets []client.Offset) error {
	op := model.Op{Kind: model.CommitOffsets, Txn: w.begin(), Group: by.Group, Offsets: positions(offsets)}
	return w.s.Record(op, func(*model.Op) client.Result {
		if !w.Transactional() {
			return w.s.Client.CommitOffsets(by, offsets)
		}
		return w.Producer.SendOffsets(by, offsets)
	})
}

// Commit ends the transaction. After an error, Abort is next.
func (w *Writer) Commit() error {
	err := w.Flush()
	if err == nil && w.open && w.Transactional() {
		op := model.Op{Kind: model.Commit, Txn: w.txn}
		err = w.s.Record(op, func(*model.Op) client.Result { return w.Producer.Commit() })
	}
	if err == nil {
		w.open = false
	}
	return err
}

// Abort ends the transaction as well as it can, and reports whether the
// producer was fenced or otherwise lost. Call Ready before writing again.
func (w *Writer) Abort() (lost bool) {
	switch {
	case !w.Transactional():
		w.Producer.Flush(0)
	case w.open && !w.Producer.Fatal():
		op := model.Op{Kind: model.Abort, Txn: w.txn}
		w.s.Tolerate(w.s.Record(op, func(*model.Op) client.Result { return w.Producer.Abort() }))
	}
	lost = w.Producer.Fatal()
	if lost {
		w.Discard()
	}
	w.open, w.failure = false, nil
	return lost
}

// CommitOrAbort commits, and if that fails aborts. An error that no correct
// cluster gives becomes a complaint. False does not mean that the transaction
// aborted: its commit may have been applied, and only the answer lost.
func (w *Writer) CommitOrAbort() (acknowledged bool) {
	err := w.Commit()
	if err != nil {
		w.s.Tolerate(err)
		w.Abort()
	}
	return err == nil
}

// AddToBatch adds a record to the batch of its partition.
func AddToBatch(batches []*client.Batch, p client.Partition, record model.Record) []*client.Batch {
	for _, b := range batches {
		if b.Partition == p {
			b.Records = append(b.Records, record)
			return batches
		}
	}
	return append(batches, &client.Batch{Partition: p, Records: []model.Record{record}})
}

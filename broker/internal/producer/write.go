package producer

import (
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncesim/oncesim/broker/internal/batch"
)

// Origin is how a data batch reached the partition.
type Origin struct {
	// TV2 is true of a request in transaction version 2.
	TV2 bool
	// FromCoordinator exempts the batch from the rules on sequences.
	FromCoordinator bool
	// CheckedAt is the log's end when the leader began to check the transaction.
	CheckedAt int64
	// FirstSequence is where sequences start at each new id or epoch.
	FirstSequence int32
	// NotResuming says that the leader did not take the producer for one that may have
	// expired, and so did not see to it that this is its oldest batch.
	NotResuming bool
}

// Check decides on a data batch. It returns the original if the batch is a
// retry, or a refusal, or neither if the batch is to be appended.
func (t *Table) Check(b batch.Batch, from Origin) (original *Written, refusal *kerr.Error) {
	if b.ProducerID() < 0 {
		return nil, nil
	}
	e := t.entries[b.ProducerID()]
	if e != nil && !from.FromCoordinator {
		if original := e.findRetried(b); original != nil {
			t.probe(probeDuplicate)
			return original, nil
		}
	}
	switch {
	case e != nil && b.ProducerEpoch() < e.epoch:
		t.probe(probeStaleEpoch)
		return nil, kerr.InvalidProducerEpoch
	case b.IsTransactional() && t.checkVoided(e, b, from):
		t.probe(probeCheckVoided)
		return nil, kerr.InvalidTxnState
	case !from.FromCoordinator && !t.inSequence(e, b, from):
		t.probe(probeOutOfOrder)
		return nil, kerr.OutOfOrderSequenceNumber
	case from.NotResuming && t.MayHaveForgotten(b.ProducerID()) && b.BaseSequence() != from.FirstSequence:
		return nil, kerr.NotEnoughReplicas // an expiry came between; producers retry this one
	case e != nil && e.inTransaction() && !b.IsTransactional():
		return nil, kerr.InvalidTxnState
	}
	return nil, nil
}

func (e *entry) findRetried(b batch.Batch) *Written {
	if b.ProducerEpoch() != e.epoch {
		return nil
	}
	for i, w := range e.batches {
		if w.FirstSequence == b.BaseSequence() && w.LastSequence == b.LastSequence() {
			return &e.batches[i]
		}
	}
	return nil
}

// checkVoided reports whether a marker may have ended the transaction that the
// coordinator vouched for. The write would then open one that nobody ends.
func (t *Table) checkVoided(e *entry, b batch.Batch, from Origin) bool {
	if e == nil || e.markerOffset < 0 {
		return t.mayHaveExpired(b.ProducerID()) && t.expiredMarker >= from.CheckedAt
	}
	// In version 2, a marker at the writer's own epoch ended its previous transaction.
	endedPrevious := from.TV2 && e.markerTV2 && e.markerEpoch == b.ProducerEpoch()
	return e.markerOffset >= from.CheckedAt && !endedPrevious
}

func (t *Table) mayHaveExpired(id int64) bool { return id <= t.highestExpired }

func (t *Table) inSequence(e *entry, b batch.Batch, from Origin) bool {
	if e != nil && e.epoch == b.ProducerEpoch() && len(e.batches) > 0 {
		return b.BaseSequence() == (e.batches[len(e.batches)-1].LastSequence+1)&math.MaxInt32
	}
	// A forgotten producer may be anywhere in its sequence, except that in
	// version 2 each transaction starts again. A new one may not skip ahead, or
	// its second batch could get in while its first is being retried.
	startsAfresh := from.TV2 && b.IsTransactional()
	if e == nil && !startsAfresh && t.mayHaveExpired(b.ProducerID()) {
		return true
	}
	return b.BaseSequence() == from.FirstSequence
}

// Record notes a batch that passed Check and now has its place in the log.
func (t *Table) Record(b batch.Batch, from Origin, now int64) {
	if b.ProducerID() < 0 {
		return
	}
	t.assertMayRecord(b, from)
	e := t.enter(b.ProducerID(), b.ProducerEpoch())
	e.lastData, e.lastTimestamp, e.lastWrite = b.LastOffset(), b.MaxTimestamp(), now
	if b.IsTransactional() && !e.inTransaction() {
		e.firstOffset = b.BaseOffset()
		t.open = append(t.open, e)
	}
	if !from.FromCoordinator {
		t.remember(e, b)
	}
	e.assertRecorded(b, from, now)
}

func (t *Table) remember(e *entry, b batch.Batch) {
	if b.LastSequence() < b.BaseSequence() || b.LastSequence() == math.MaxInt32 {
		t.probe(probeWrapped)
	}
	if len(e.batches) == remembered {
		e.batches = slices.Delete(e.batches, 0, 1)
	}
	e.batches = append(e.batches, Written{b.BaseSequence(), b.LastSequence(), b.BaseOffset(), b.MaxTimestamp()})
}

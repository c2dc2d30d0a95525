package producer

import (
	"math"

	"github.com/oncesim/oncesim/broker/internal/assert"
	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/observe"
)

// assertMayRecord is Check's counterpart, for a batch that is in the log by now.
func (t *Table) assertMayRecord(b batch.Batch, from Origin) {
	e := t.entries[b.ProducerID()]
	if e == nil {
		return
	}
	assert.That(b.ProducerEpoch() >= e.epoch, "a fenced epoch writes nothing")
	assert.That(b.BaseOffset() > max(e.lastData, e.markerOffset), "a producer's offsets rise")
	assert.That(b.IsTransactional() || !e.inTransaction(), "an open transaction takes all that its producer writes")
	if b.IsTransactional() && e.markerOffset >= from.CheckedAt {
		assert.That(e.markerTV2 && e.markerEpoch == b.ProducerEpoch(), "no write follows its transaction's marker")
	}
	if n := len(e.batches); n > 0 && b.ProducerEpoch() == e.epoch && !from.FromCoordinator {
		assert.That(follows(b.BaseSequence(), e.batches[n-1].LastSequence), "sequences have no gap and no repeat")
	}
}

// assertRecorded checks what is remembered of the batch that was stored last.
func (e *entry) assertRecorded(b batch.Batch, from Origin, now int64) {
	assert.That(e.epoch == b.ProducerEpoch() && e.lastData == b.LastOffset(), "a producer's last batch is known")
	assert.That(e.lastWrite == now && len(e.batches) <= remembered, "a producer's memory is recent, and bounded")
	if !from.FromCoordinator {
		assert.That(e.findRetried(b) != nil, "a retry of the last batch would be recognised")
	}
}

// assertForgotten checks what is left of a producer that has expired.
func (t *Table) assertForgotten(e *entry) {
	assert.That(t.MayHaveForgotten(e.id), "an expired producer may resume")
	assert.That(t.expiredMarker >= e.markerOffset, "an expired producer's last marker still voids a check")
}

func follows(sequence, last int32) bool {
	return last == math.MaxInt32 && sequence == 0 || int64(sequence) == int64(last)+1
}

// assertMayMark is CheckMarker's counterpart.
func (t *Table) assertMayMark(m Marker, offset int64) {
	e := t.entries[m.ProducerID]
	if e == nil {
		return
	}
	assert.That(m.Epoch >= e.epoch, "a fenced epoch ends nothing")
	assert.That(m.CoordinatorEpoch >= e.coordinatorEpoch, "a deposed coordinator ends nothing")
	assert.That(offset > max(e.lastData, e.markerOffset, e.firstOffset), "a marker follows its data")
	if m.TV2 && e.inTransaction() {
		assert.That(m.Epoch > e.epoch || m.Epoch == math.MaxInt16, "version 2 ends a transaction at a higher epoch")
	}
}

func (e *entry) assertMarked(m Marker, offset int64) {
	assert.That(e.epoch == m.Epoch && e.coordinatorEpoch == m.CoordinatorEpoch, "a marker fences older epochs")
	assert.That(e.markerOffset == offset && !e.inTransaction(), "a marker ends its producer's transaction")
}

// assertOpenInOrder checks the list from which the last stable offset is read.
func (t *Table) assertOpenInOrder() {
	last := int64(-1)
	for _, e := range t.open {
		assert.That(t.entries[e.id] == e, "a producer with an open transaction is remembered")
		assert.That(e.firstOffset > last, "open transactions are listed oldest first")
		last = e.firstOffset
	}
}

// Digest is a hash of the table. It does not go through Encode, so that it can
// tell when an image leaves something out.
func (t *Table) Digest() uint64 {
	digest := observe.Mix(0, t.highestExpired, t.expiredMarker)
	for _, e := range t.open {
		digest = observe.Mix(digest, e.id)
	}
	for _, e := range t.entries { // A sum is the same in any order.
		own := observe.Mix(0, e.id, int64(e.epoch), int64(e.coordinatorEpoch), e.firstOffset, e.lastData,
			e.lastTimestamp, e.lastWrite, e.markerOffset, int64(e.markerEpoch))
		if e.markerTV2 {
			own++
		}
		for _, w := range e.batches {
			own = observe.Mix(own, int64(w.FirstSequence), int64(w.LastSequence), w.BaseOffset, w.Timestamp)
		}
		digest += own
	}
	return digest
}

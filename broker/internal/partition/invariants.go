package partition

import (
	"github.com/oncesim/oncesim/broker/internal/assert"
	"github.com/oncesim/oncesim/broker/internal/observe"
	"github.com/oncesim/oncesim/broker/internal/partlog"
)

// bounds are the offsets that clients are told.
type bounds struct{ start, stable, end int64 }

func (p *Partition) bounds() bounds { return bounds{p.log.Start(), p.LastStableOffset(), p.log.End()} }

// assertApplied holds a command's result to what the command did to the log.
func (p *Partition) assertApplied(before bounds, result Result) {
	after := p.bounds()
	assert.That(after.start <= after.stable && after.stable <= after.end, "the last stable offset is within the log")
	assert.That(after.start >= before.start && after.stable >= before.stable, "a partition's offsets never fall")
	assert.That(result.Err == nil || after == before, "a refusal changes nothing")
	b := result.Appended
	if b == nil {
		assert.That(after.end == before.end, "the log grows only by what is reported as appended")
		assert.That(result.BaseOffset <= after.end, "an acknowledged offset is in the log")
		return
	}
	assert.That(result.BaseOffset == before.end && b.BaseOffset() == before.end, "a batch goes to the end of the log")
	assert.That(after.end == b.LastOffset()+1, "the log ends with its last batch")
	assert.That(p.EpochAt(b.BaseOffset()) == b.LeaderEpoch(), "a batch lies in its leader's epoch")
	if b.IsTransactional() {
		open := p.producers.HasOpenTransaction(b.ProducerID(), b.ProducerEpoch())
		assert.That(open != b.IsControl(), "a transaction is open from its first batch to its marker")
		assert.That(!open || after.stable <= b.BaseOffset(), "undecided data is not stable")
	}
}

// assertDecided checks the end of what a committed-only reader is given.
func (p *Partition) assertDecided(next int64) {
	first, open := p.producers.FirstOpenOffset()
	assert.That(next <= p.log.End() && (!open || next <= first), "a committed-only read stops at an open transaction")
}

// assertFound checks a search by time against the bounds at its start.
func (b bounds) assertFound(found partlog.Found, timestamp int64, committedOnly bool) {
	if found.Offset >= 0 {
		assert.That(b.start <= found.Offset && found.Offset < b.end, "a search by time stays within the log")
		assert.That(!committedOnly || found.Offset < b.stable, "a committed-only search finds a stable record")
		assert.That(found.Timestamp >= timestamp, "a search by time finds nothing earlier than was asked")
	}
}

// Digest is a hash of all in which replicas must agree. Segments are not part of that.
func (p *Partition) Digest() uint64 {
	digest := observe.Mix(p.producers.Digest(), p.log.Start(), p.log.End())
	for _, start := range p.epochs {
		digest = observe.Mix(digest, int64(start.epoch), start.offset)
	}
	return digest
}

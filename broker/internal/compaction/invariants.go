package compaction

import (
	"github.com/oncesim/oncesim/broker/internal/assert"
	"github.com/oncesim/oncesim/broker/internal/batch"
)

// assertDecided holds from a pass's plan to its last swap.
func (p *pass) assertDecided() {
	first, open := p.Producers.FirstOpenOffset()
	assert.That(p.end <= p.Log.End() && (!open || p.end <= first), "compaction stops at an open transaction")
}

// assertDue checks a new pass. One that reads the whole log must have enough to gain.
func (p *pass) assertDue(policy Policy, now int64) {
	if p.expiryOnly {
		return
	}
	var all, dirty int64
	overdue := false
	for _, s := range p.Log.Sealed()[:p.Log.Find(p.end)] {
		all += s.Bytes
		if s.Next > p.CleanedTo {
			dirty += s.Bytes
			overdue = overdue || policy.MaxLag > 0 && now-s.Created >= policy.MaxLag
			assert.That(s.Base < policy.OpenFrom, "compaction leaves the open segment alone")
			assert.That(policy.MinLag <= 0 || now-s.Newest() >= policy.MinLag, "compaction leaves young segments alone")
		}
	}
	assert.That(overdue || float64(dirty) > policy.MinDirtyRatio*float64(all), "a pass begins only when it is due")
}

// assertGrouped checks the sealed segments in [from, to), which are to become one.
func (p *pass) assertGrouped(from, to int) {
	segments, size := p.Log.Sealed(), int64(0)
	for _, s := range segments[from:to] {
		size += s.Bytes
	}
	assert.That(to == from+1 || size <= p.policy.SegmentBytes, "segments are merged only up to their size")
	if to < len(segments) && segments[to].Base < p.end {
		assert.That(size+segments[to].Bytes > p.policy.SegmentBytes, "neighbours that fit one segment are merged")
	}
}

// assertWorked checks a part of a step, without which StepBytes would bound nothing.
func (p *pass) assertWorked(before int64, done bool) {
	assert.That(done || p.work > before, "each part of a step counts as work")
}

// assertCleaned holds what stays of a batch, which may be nil, to the table in docs/storage.md.
func (f *filter) assertCleaned(b, kept batch.Batch, aborted bool) {
	same := len(kept) == len(b) && &kept[0] == &b[0]
	assert.That(same || f.changed, "a segment is rewritten if any of it has changed")
	if b.BaseOffset() >= f.end {
		assert.That(same, "what lies beyond a pass stays as it is")
		return
	}
	if kept == nil || kept.Count() == 0 {
		epoch, lastData, known := f.Producers.LastWrite(b.ProducerID())
		lastTrace := lastData == b.LastOffset() || lastData < 0 && b.IsControl() && b.ProducerEpoch() == epoch
		needed := known && lastTrace || b.LastOffset()+1 >= f.end
		assert.That(needed == (kept != nil), "an empty batch stays just if it ends the range, or its producer's writes")
		return
	}
	assert.That(!aborted || b.IsControl(), "aborted data is removed")
	if horizon, stamped := kept.DeleteHorizon(); stamped && b.IsControl() {
		assert.That(f.left.Due <= horizon, "compaction comes back for a marker that is to expire")
	}
}

// assertReturnsFor checks that compaction will come back to the tombstones that stay in a batch.
func (f *filter) assertReturnsFor(b batch.Batch, tombstones bool, stamp int64) {
	if !tombstones || b.LastOffset() >= f.end {
		assert.That(stamp == batch.NoHorizon, "only tombstones that the pass has mapped start to expire")
		return
	}
	switch horizon, stamped := b.DeleteHorizon(); {
	case stamped:
		assert.That(stamp == batch.NoHorizon && f.left.Due <= horizon, "a horizon stands, and is waited for")
	case stamp == batch.NoHorizon:
		assert.That(f.left.Waiting <= b.LastOffset(), "compaction comes back for a tombstone that is held")
	default:
		assert.That(b.LastOffset() < f.HoldFrom, "a tombstone expires only once every replica has cleaned past it")
		assert.That(f.left.Due <= stamp, "compaction comes back for a tombstone that is to expire")
	}
}

// assertLeft checks that the segment which holds an offset, if any stays, is noted for what is left in it.
func (f *filter) assertLeft(offset, next int64) {
	segments := f.Log.Segments()
	if i := f.Log.Find(offset); i < len(segments) && segments[i].Base < next {
		assert.That(segments[i].Leftovers == f.left, "a cleaned segment knows what is left to do in it")
	}
}

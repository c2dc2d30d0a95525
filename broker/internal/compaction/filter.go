package compaction

import (
	"github.com/oncesim/oncesim/broker/internal/assert"
	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/partlog"
)

// filter applies the rules of compaction to the batches of one group of segments.
type filter struct {
	*pass
	changed bool
	left    partlog.Leftovers
}

// clean returns what is to stay of a batch, or nil.
func (f *filter) clean(b batch.Batch, aborted bool) (batch.Batch, error) {
	switch {
	case b.BaseOffset() >= f.end:
		return b, nil
	case b.IsControl():
		return f.cleanMarker(b)
	}
	if b.IsTransactional() && !f.expiryOnly {
		f.hasData[b.ProducerID()] = true
	}
	if b.Count() == 0 {
		return f.remove(b), nil
	}
	if aborted {
		f.Probe(probeAbortedRemoved)
		return f.remove(b), nil
	}
	return f.cleanRecords(b)
}

func (f *filter) cleanMarker(b batch.Batch) (batch.Batch, error) {
	hasData := f.hasData[b.ProducerID()]
	delete(f.hasData, b.ProducerID())
	horizon, stamped := b.DeleteHorizon()
	assert.That(!stamped || !hasData, "a marker starts to expire only after its data is gone")
	switch {
	case b.Count() == 0:
		return f.remove(b), nil
	case stamped && horizon <= f.now:
		f.Probe(probeMarkerRemoved)
		return f.remove(b), nil
	case stamped:
		f.left.Due = min(f.left.Due, horizon)
		return b, nil
	case hasData, f.expiryOnly: // A pass that skips segments cannot know that the data is gone.
		return b, nil
	}
	f.changed = true
	return f.rewrite(b, f.newHorizon(), func(batch.Record) bool { return true })
}

func (f *filter) cleanRecords(b batch.Batch) (batch.Batch, error) {
	horizon, stamped := b.DeleteHorizon()
	expired := stamped && horizon <= f.now
	var anySuperseded, anyExpired bool
	keep := func(r batch.Record) bool {
		switch {
		case r.Offset >= f.end:
			return true
		case r.Key == nil:
			return false
		case len(f.latest) > 0 && f.latest[hashKey(r.Key)] > r.Offset:
			anySuperseded = true
			return false
		case r.Value == nil && expired:
			anyExpired = true
			return false
		}
		return true
	}
	kept, tombstones := 0, false
	err := f.each(b, func(r batch.Record) {
		if keep(r) {
			kept, tombstones = kept+1, tombstones || r.Value == nil
		}
	})
	if err != nil {
		return nil, err
	}
	if anySuperseded {
		f.Probe(probeSuperseded)
	}
	if anyExpired {
		f.Probe(probeTombstoneRemoved)
	}

	stamp := batch.NoHorizon
	switch {
	case kept == 0:
		return f.remove(b), nil
	case !tombstones, b.LastOffset() >= f.end: // A later pass maps the rest of such a batch.
	case stamped:
		f.left.Due = min(f.left.Due, horizon)
	case b.LastOffset() >= f.HoldFrom:
		f.left.Waiting = min(f.left.Waiting, b.LastOffset())
	default:
		stamp = f.newHorizon()
	}
	f.assertReturnsFor(b, tombstones, stamp)
	if kept == b.Count() && stamp == batch.NoHorizon {
		return b, nil
	}
	f.changed = true
	return f.rewrite(b, stamp, keep)
}

// newHorizon is the horizon for a batch that is stamped now.
func (f *filter) newHorizon() int64 {
	const farthest = 1 << 61 // Records store their distance from the horizon.
	horizon := f.now + min(max(0, f.policy.DeleteRetention), farthest)
	f.left.Due = min(f.left.Due, horizon)
	return horizon
}

// remove drops a batch's records, and its header too unless that is still needed.
func (f *filter) remove(b batch.Batch) batch.Batch {
	if !f.needsHeader(b) {
		f.changed = true
		return nil
	}
	if b.Count() == 0 {
		return b
	}
	f.changed = true
	f.Probe(probeEmptied)
	return b.Emptied()
}

// needsHeader is true of the last batch of the range, which carries consumers
// over the gap before it, and of the last trace of a producer that is still known.
func (f *filter) needsHeader(b batch.Batch) bool {
	if b.LastOffset()+1 >= f.end {
		return true
	}
	epoch, lastData, known := f.Producers.LastWrite(b.ProducerID())
	if lastData >= 0 {
		return known && b.LastOffset() == lastData
	}
	return b.IsControl() && b.ProducerEpoch() == epoch
}

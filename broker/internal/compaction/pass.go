package compaction

import (
	"crypto/sha256"
	"errors"
	"slices"

	"github.com/oncesim/oncesim/broker/internal/assert"
	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/partlog"
)

// errOvertaken ends a pass that was cancelled, or whose segments were trimmed,
// while it waited. The next one starts again.
var errOvertaken = errors.New("the log changed under a pass of compaction")

// keyHash stands for a key, so that memory does not depend on the keys' size. A
// short key stands for itself, and the first byte is its length or says that it is long.
type keyHash [24]byte

func hashKey(key []byte) (h keyHash) {
	h[0] = byte(min(len(key), len(h)))
	if len(key) >= len(h) {
		sum := sha256.Sum256(key)
		key = sum[:]
	}
	copy(h[1:], key)
	return h
}

// pass first maps the keys of the dirty records below end, and then cleans the
// log from its start. It goes from front to back, so that wherever it stops, a
// tombstone has outlived the values that it deletes, and a marker its data.
type pass struct {
	*Cleaner
	end      int64 // Records from here on are left alone.
	mappedTo int64
	cursor   int64 // Where cleaning goes on.
	// expiryOnly passes visit just the segments with a horizon to reach or set.
	expiryOnly bool

	latest  map[keyHash]int64 // Offset of each key's last dirty record that was not aborted.
	hasData map[int64]bool    // Producers whose data has been met since their last marker.

	// These belong to the current step.
	policy Policy
	now    int64
	work   int64
}

// advance maps one segment or cleans one group of them.
func (p *pass) advance() (done bool, err error) {
	segments := p.Log.Sealed()
	if p.mappedTo < p.end {
		if i := p.Log.Find(p.mappedTo); i < len(segments) && segments[i].Base < p.end {
			return false, p.mapKeys(segments[i])
		}
		p.mappedTo = p.end
	}
	from := p.Log.Find(p.cursor)
	for p.expiryOnly && from < len(segments) && !p.hasExpiring(segments[from], p.now) {
		from++
	}
	if from >= len(segments) || segments[from].Base >= p.end {
		return true, nil
	}
	to, size := from+1, segments[from].Bytes
	for ; to < len(segments) && segments[to].Base < p.end; to++ {
		if size += segments[to].Bytes; size > p.policy.SegmentBytes {
			break
		}
	}
	p.assertGrouped(from, to)
	return false, p.cleanGroup(from, to)
}

// mapKeys adds a segment's keys to the map. If that fills up, the pass ends early.
func (p *pass) mapKeys(s *partlog.Segment) error {
	from := p.mappedTo
	p.mappedTo, p.work = s.Next, p.work+s.Bytes
	aborted, err := p.Log.AbortedSet(from, s.Next)
	if err != nil {
		return err
	}
	return p.walk(from, s.Next, func(b batch.Batch) (bool, error) {
		// A marker's key is no record's key, even if their bytes are equal.
		if _, isAborted := aborted.Find(b); isAborted || b.IsControl() {
			return true, nil
		}
		err := p.each(b, func(r batch.Record) {
			if r.Key == nil || r.Offset < from || r.Offset >= p.end {
				return
			}
			key := hashKey(r.Key)
			if _, known := p.latest[key]; known || len(p.latest) < max(1, p.policy.MaxKeys) {
				p.latest[key] = r.Offset
			} else {
				p.end = r.Offset
			}
		})
		return b.LastOffset() < p.end, err
	})
}

// walk visits batches at the node's pace, until the pass is cancelled.
func (p *pass) walk(from, to int64, visit partlog.Visitor) error {
	marked := false
	return p.Log.Walk(from, to, func(b batch.Batch) (bool, error) {
		more, err := visit(b)
		if !marked {
			marked = true
			p.policy.Work.Mark(probeCleaning)
		}
		p.policy.Work.Spend(batch.HeaderSize)
		p.policy.Work.Pause()
		if p.pass != p {
			return false, errOvertaken
		}
		return more, err
	})
}

// each visits a batch's records, and counts what decompression adds to the work.
// visit may run beside the node's tasks, so it uses nothing but the pass.
func (p *pass) each(b batch.Batch, visit func(batch.Record)) error {
	return p.policy.Work.Open(b, p.policy.MaxDecompressedBytes, func(o batch.Opened) error {
		if b.Codec() != batch.None {
			p.work += int64(o.Size())
		}
		return o.Each(visit)
	})
}

// rewrite is Opened.Rewrite, and keep is bound as each's visit is.
func (p *pass) rewrite(b batch.Batch, horizon int64, keep func(batch.Record) bool) (kept batch.Batch, err error) {
	err = p.policy.Work.Open(b, p.policy.MaxDecompressedBytes, func(o batch.Opened) (err error) {
		kept, err = o.Rewrite(horizon, keep)
		return err
	})
	return kept, err
}

// cleanGroup replaces the segments in [from, to) with one, unless it would be a copy.
func (p *pass) cleanGroup(from, to int) error {
	assert.That(p.mappedTo >= p.end, "a pass maps all of its keys before it cleans")
	group := p.Log.Sealed()[from:to]
	first, next := group[0], group[len(group)-1].Next
	p.cursor = next
	for _, s := range group {
		p.work += s.Bytes
	}
	aborted, err := p.Log.AbortedSet(first.Base, next)
	if err != nil {
		return err
	}
	f := filter{pass: p, left: partlog.Leftovers{Due: partlog.Never, Waiting: partlog.Never}}
	draft := p.Log.NewDraft()
	err = p.walk(first.Base, next, func(b batch.Batch) (bool, error) {
		transaction, isAborted := aborted.Find(b)
		kept, err := f.clean(b, isAborted)
		if err == nil {
			f.assertCleaned(b, kept, isAborted)
		}
		if kept != nil {
			draft.Add(kept)
			// A consumer drops a listed producer's data until it meets the marker,
			// so the entry must go when the marker does.
			if isAborted && kept.IsControl() && kept.Count() > 0 {
				draft.AddAborted(transaction)
			}
		}
		return true, err
	})
	if err != nil {
		return err
	}
	// Trimming takes segments from the front, so if the first is left, all are.
	from = slices.Index(p.Log.Sealed(), first)
	if from < 0 {
		return errOvertaken
	}
	if !f.changed && len(group) == 1 {
		first.Leftovers = f.left
		f.assertLeft(first.Base, next)
		return nil
	}
	p.assertDecided()
	if err := p.Log.Replace(from, from+len(group), draft, f.left); err != nil {
		return err
	}
	f.assertLeft(first.Base, next)
	if observe := p.policy.Observe; observe != nil {
		observe(max(first.Base, p.Log.Start()), next, draft.Batches)
	}
	p.Probe(probeSwapped)
	return nil
}

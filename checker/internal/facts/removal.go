package facts

import (
	"math"
	"slices"
	"sort"
	"time"

	"github.com/oncesim/oncesim/model"
)

// This file says what compaction, retention and purges can have removed, and so which misses have an excuse.

// Absent reports whether a read lacked s although nothing can have removed it.
func (f *Facts) Absent(s *Slot) bool { return s.absent }

// MustRemain reports whether nothing can have removed s by the time that op returned.
func (f *Facts) MustRemain(s *Slot, op *model.Op) bool { return !f.excuses(s, BelowStart, op.Return) }

// weighMisses decides, for each slot, whether it is absent.
func (f *Facts) weighMisses(p *Partition) {
	f.findSuperseded(p)
	for _, s := range p.Slots {
		s.Missed, s.absent = nil, false
		for _, how := range [...]MissKind{BeyondEnd, PassedOver, BelowStart} {
			if op := s.misses[how]; op != nil && !s.absent {
				s.Missed, s.Miss = op, how
				s.absent = !f.excuses(s, how, op.Return)
			}
		}
	}
}

func (f *Facts) excuses(s *Slot, how MissKind, at time.Duration) bool {
	p, sent := s.Partition, f.sentAt(s)
	expired := s.Value == nil && f.Outlasts(sent, at, p.Config.DeleteRetentionMs)
	switch {
	case how == BeyondEnd:
		return false
	case p.Config.Compact && (s.SupersededAt <= at || expired):
		return true
	}
	return how == BelowStart && f.deletable(p, s.Offset, sent, at)
}

// sentAt is no later than the time that the record was appended.
func (f *Facts) sentAt(s *Slot) time.Duration {
	if s.Owner == nil {
		return f.began
	}
	return s.Owner.Send.Call
}

// deletable reports whether the start of the log can by then have passed the record at an offset.
func (f *Facts) deletable(p *Partition, offset int64, sent, at time.Duration) bool {
	config := p.Config
	if config.RetentionMs == 1 || config.RetentionMs > 0 && f.Outlasts(sent, at, config.RetentionMs) {
		return true
	}
	// Retention by size never leaves less than its limit.
	if config.RetentionBytes > 0 && p.mostBytesAfter(offset) >= config.RetentionBytes {
		return true
	}
	look := p.WholeLook()
	for _, purge := range slices.Backward(p.deletes) {
		// A purge reaches no further than the end that the log has then, and one that asks for more is refused.
		overBefore := purge.Outcome == model.OK && purge.Return < sent
		asksTooMuch := look != nil && purge.Offset > look.End
		covers := purge.Offset > offset || purge.Offset == -1
		if purge.Call <= at && covers && !overBefore && !asksTooMuch {
			return true
		}
	}
	return false
}

// CutOff returns a record that nobody saw and that can lie just below where a read starts, unless the start of the log
// can have passed that offset by right.
func (f *Facts) CutOff(p *Partition, read *model.Op) *Sent {
	offset := read.From - 1
	if offset < 0 || p.Config.Compact || p.gapFrom(offset) != offset || p.unreadFrom(offset) != offset {
		return nil
	}
	var found *Sent
	for _, r := range p.unplaced {
		switch {
		case r.Send.Fate() == Aborted || r.Send.Call > read.Return:
		case f.deletable(p, offset, r.Send.Call, read.Return):
			return nil
		case r.Send.Outcome == model.Unknown:
			found = r
		}
	}
	return found
}

// recordOverhead bounds what a record takes on disk beyond its key, value and tag: a batch of its own, its framing,
// and headers that a history does not hold. It also bounds a marker.
const recordOverhead = 256

// headerOverhead bounds the two lengths of a header.
const headerOverhead = 10

// sizes bound the bytes of a log from above.
type sizes struct {
	// from[i] is the bytes of Slots[i:], and unplaced those of the records without a slot.
	from              []int64
	unplaced, largest int64
}

func (p *Partition) measure() *sizes {
	z := &sizes{from: make([]int64, len(p.Slots)+1), largest: recordOverhead}
	size := func(r *model.Record) int64 {
		n := int64(recordOverhead + len(r.Key) + len(r.Value) + len(r.Tag))
		for _, h := range r.Headers {
			n += int64(headerOverhead + len(h.Key) + len(h.Value))
		}
		z.largest = max(z.largest, n)
		return n
	}
	for i, s := range slices.Backward(p.Slots) {
		z.from[i] = z.from[i+1] + size(s.Record)
	}
	for _, r := range p.unplaced {
		z.unplaced += size(r.Record)
	}
	return z
}

// mostBytesAfter bounds the bytes that the log ever held beyond an offset.
func (p *Partition) mostBytesAfter(offset int64) int64 {
	look := p.WholeLook()
	if look == nil {
		return math.MaxInt64
	}
	if p.sizes == nil {
		p.sizes = p.measure()
	}
	// An offset without a slot holds a marker, or a record that nobody saw.
	gaps := max(0, look.End-offset-1-int64(len(p.Between(offset+1, look.End))))
	if gaps > math.MaxInt32 || gaps > 0 && !p.Recorded {
		return math.MaxInt64
	}
	return p.sizes.from[len(p.Slots)-len(p.From(offset+1))] + p.sizes.unplaced + gaps*p.sizes.largest
}

// A keyEnd is how the records of one key of a compacted partition can end.
type keyEnd struct {
	// last is the offset of the last one that is not aborted, or 0.
	last int64
	// deletedUnseen says that a tombstone which nobody saw can have come and expired.
	deletedUnseen bool
	unplaced      []*Sent
	// visibleFrom is the earliest commit among the slots that findSuperseded has passed.
	visibleFrom time.Duration
}

func (p *Partition) key(key []byte) *keyEnd {
	k := p.keys[string(key)]
	if k == nil {
		k = &keyEnd{visibleFrom: Never}
		p.keys[string(key)] = k
	}
	return k
}

// findSuperseded works out when compaction became free to drop each record.
func (f *Facts) findSuperseded(p *Partition) {
	if !p.Config.Compact {
		return
	}
	p.keys = map[string]*keyEnd{}
	look := p.WholeLook()
	expires := func(sent time.Duration) bool {
		return look == nil || f.Outlasts(sent, look.Last.Return, p.Config.DeleteRetentionMs)
	}
	for _, r := range p.unplaced {
		if r.Send.Fate() != Aborted {
			k := p.key(r.Key)
			k.unplaced = append(k.unplaced, r)
			k.deletedUnseen = k.deletedUnseen || r.Value == nil && expires(r.Send.Call)
		}
	}
	for _, s := range slices.Backward(p.Slots) {
		k := p.key(s.Key)
		s.SupersededAt = k.visibleFrom
		// A writer that records nothing may have sent anything, as long as it too is gone by the final look.
		if !p.Recorded && (k.last > 0 || expires(f.began) || look.Reads[0].From > s.Offset) {
			s.SupersededAt = f.began
		}
		for _, r := range k.unplaced {
			if r.Send.Call >= s.SupersededAt {
				break
			}
			if r.Send.landedBy() >= f.sentAt(s) && f.mayLieUnseen(r, s.Offset+1) {
				s.SupersededAt = min(s.SupersededAt, r.Send.VisibleFrom())
			}
		}
		if s.Fate() != Aborted {
			k.last = max(k.last, s.Offset)
			k.visibleFrom = min(k.visibleFrom, f.visibleFrom(s))
		}
	}
}

func (f *Facts) visibleFrom(s *Slot) time.Duration {
	if s.Owner == nil {
		return f.began
	}
	return s.Owner.Send.VisibleFrom()
}

// landedBy is the latest time at which the batch can have been appended and still count, or Never.
func (s *Send) landedBy() time.Duration {
	if s.Txn != nil && s.Txn.Commit != nil && s.Return == Never {
		return s.Txn.Commit.Return
	}
	return s.Return
}

// mayLieUnseen reports whether a record without a slot can have been committed at floor or beyond all the same.
func (f *Facts) mayLieUnseen(r *Sent, floor int64) bool {
	snd, p := r.Send, r.Send.Partition
	look := p.WholeLook()
	switch {
	case snd.Fate() == Aborted:
		return false
	case look == nil, p.ambiguous[content(r.Record)], snd.Outcome == model.OK && snd.Return >= look.Last.Call:
		return true
	}
	// It lies beyond all that was known to be there before it was sent.
	known := sort.Search(len(p.Slots), func(i int) bool { return p.Slots[i].KnownBy.Return >= snd.Call })
	if known > 0 {
		floor = max(floor, p.Slots[known-1].Offset+1)
	}
	offset := p.gapFrom(floor)
	deletable := func() bool { return f.deletable(p, offset, snd.Call, look.Last.Return) }
	if !p.Config.Compact {
		offset = p.unreadFrom(offset)
		return offset < look.End && deletable()
	}
	k := p.key(r.Key)
	return offset < k.last || offset < look.End && k.deletedUnseen || offset < look.Reads[0].From && deletable()
}

// gapFrom returns the first offset without a slot, from the given one on.
func (p *Partition) gapFrom(offset int64) int64 {
	slots := p.From(offset)
	return offset + int64(sort.Search(len(slots), func(i int) bool { return slots[i].Offset > offset+int64(i) }))
}

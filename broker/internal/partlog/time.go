package partlog

import (
	"cmp"
	"slices"

	"github.com/oncesim/oncesim/broker/internal/batch"
)

// Found is the record that a search by time found. Its fields are -1 for none.
type Found struct {
	Offset, Timestamp int64
	LeaderEpoch       int32
}

// Search is the few batches among which a search by time ends. Headers tell
// which they are. They are copies, so the log may change while they are opened.
type Search struct {
	start, to int64
	batches   []batch.Batch
	// least is the timestamp to reach, unless latest asks for the greatest.
	least  int64
	latest bool
}

// FirstAtOrAfter looks for the first record before offset to whose timestamp is
// at least the given one.
func (l *Log) FirstAtOrAfter(timestamp, to int64) (*Search, error) {
	s := &Search{start: l.start, to: to, least: timestamp}
	return s, l.collect(s, timestamp)
}

// Latest looks for the first record before offset to that has the greatest timestamp.
func (l *Log) Latest(to int64) (*Search, error) {
	s := &Search{start: l.start, to: to, latest: true}
	greatest := int64(-1)
	beats := func(t int64) bool { return t > greatest }
	err := l.search(to, true, beats, func(b batch.Batch) {
		if s.covers(b) {
			greatest = b.MaxTimestamp()
		} else {
			s.add(b)
		}
	})
	if err != nil {
		return nil, err
	}
	return s, l.collect(s, max(0, greatest))
}

// collect adds the batches whose headers reach a timestamp, up to the first
// that is sure to hold such a record.
func (l *Log) collect(s *Search, timestamp int64) error {
	sure := false
	reaches := func(t int64) bool { return !sure && t >= timestamp }
	return l.search(s.to, false, reaches, func(b batch.Batch) {
		s.add(b)
		sure = s.covers(b)
	})
}

// covers is false of the batches at the two ends, if some of their records do not count.
func (s *Search) covers(b batch.Batch) bool {
	return s.start <= b.BaseOffset() && b.LastOffset() < s.to
}

func (s *Search) add(b batch.Batch) {
	place, known := slices.BinarySearchFunc(s.batches, b, func(x, y batch.Batch) int {
		return cmp.Compare(x.BaseOffset(), y.BaseOffset())
	})
	if !known {
		s.batches = slices.Insert(s.batches, place, slices.Clone(b))
	}
}

// Finish finds the record. limit bounds the size of a batch's records.
func (s *Search) Finish(open batch.Opener, limit int) (Found, error) {
	s.assertFew()
	found := Found{-1, -1, -1}
	for _, b := range s.batches {
		consider := func(r batch.Record) {
			counts := s.start <= r.Offset && r.Offset < s.to && r.Timestamp >= s.least
			better := found.Offset < 0 || s.latest && r.Timestamp > found.Timestamp
			if counts && better {
				found = Found{r.Offset, r.Timestamp, b.LeaderEpoch()}
			}
		}
		if err := open(b, limit, func(o batch.Opened) error { return o.Each(consider) }); err != nil {
			return Found{-1, -1, -1}, err
		}
	}
	return found, nil
}

// search reports the batches with records whose greatest timestamp is wanted,
// and skips each segment and chunk whose greatest is not. It goes by offset, or
// else by falling timestamp, which soon rules out the rest.
func (l *Log) search(to int64, newestFirst bool, wanted func(int64) bool, report func(batch.Batch)) error {
	visit := func(b batch.Batch) (bool, error) {
		if b.Count() > 0 && wanted(b.MaxTimestamp()) {
			report(b)
		}
		return true, nil
	}
	for _, s := range inOrder(l.segments, newestFirst, func(s *Segment) int64 { return s.MaxTimestamp }) {
		if s.Base >= to || !wanted(s.MaxTimestamp) {
			continue
		}
		f, err := l.footerOf(s)
		if err != nil {
			return err
		}
		for _, c := range inOrder(f.chunks, newestFirst, func(c chunk) int64 { return c.maxTimestamp }) {
			if c.offset >= to || !wanted(c.maxTimestamp) {
				continue
			}
			if _, err := l.visitChunks(s, f.chunks[f.find(c.offset):], 1, l.start, to, visit); err != nil {
				return err
			}
		}
	}
	return nil
}

func inOrder[T any](items []T, newestFirst bool, timestamp func(T) int64) []T {
	if !newestFirst {
		return items
	}
	falling := func(x, y T) int { return cmp.Compare(timestamp(y), timestamp(x)) }
	return slices.SortedStableFunc(slices.Values(items), falling)
}

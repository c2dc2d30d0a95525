package partlog

import (
	"slices"

	"github.com/oncesim/oncesim/broker/internal/batch"
)

// Found is the record that a search by time found. Its fields are -1 for none.
type Found struct {
	Offset, Timestamp int64
	LeaderEpoch       int32
}

// FirstAtOrAfter finds the first record before offset to whose timestamp is at
// least the given one. limit bounds the size of a batch's records.
func (l *Log) FirstAtOrAfter(timestamp, to int64, limit int) (Found, error) {
	found := Found{-1, -1, -1}
	wanted := func(t int64) bool { return found.Offset < 0 && t >= timestamp }
	err := l.search(to, limit, false, wanted, func(f Found) { found = f })
	return found, err
}

// Latest finds the first record before offset to that has the greatest timestamp.
func (l *Log) Latest(to int64, limit int) (Found, error) {
	// Timestamps mostly rise, so a search from the end soon rules out the rest.
	greatest := int64(-1)
	wanted := func(t int64) bool { return t > greatest }
	err := l.search(to, limit, true, wanted, func(f Found) { greatest = f.Timestamp })
	if err != nil || greatest < 0 {
		return Found{-1, -1, -1}, err
	}
	return l.FirstAtOrAfter(greatest, to, limit)
}

// search reports records whose timestamp is wanted. It skips each segment,
// chunk and batch whose greatest timestamp is not.
func (l *Log) search(to int64, limit int, backward bool, wanted func(int64) bool, report func(Found)) error {
	visit := func(b batch.Batch) (bool, error) {
		if !wanted(b.MaxTimestamp()) {
			return true, nil
		}
		return true, b.Each(limit, func(r batch.Record) {
			if l.start <= r.Offset && r.Offset < to && wanted(r.Timestamp) {
				report(Found{r.Offset, r.Timestamp, b.LeaderEpoch()})
			}
		})
	}
	segments, chunks := slices.All[[]*Segment], slices.All[[]chunk]
	if backward {
		segments, chunks = slices.Backward[[]*Segment], slices.Backward[[]chunk]
	}
	for _, s := range segments(l.segments) {
		if s.Base >= to || !wanted(s.MaxTimestamp) {
			continue
		}
		f, err := l.footerOf(s)
		if err != nil {
			return err
		}
		for i, c := range chunks(f.chunks) {
			if c.offset >= to || !wanted(c.maxTimestamp) {
				continue
			}
			if _, err := l.visitChunks(s, f.chunks[i:], 1, l.start, to, visit); err != nil {
				return err
			}
		}
	}
	return nil
}

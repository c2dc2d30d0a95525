package producer

import (
	"cmp"
	"slices"

	"github.com/oncesim/oncesim/broker/internal/codec"
)

// Encode writes the table's share of an image. Equal tables give equal bytes.
func (t *Table) Encode(w *codec.Writer) {
	t.assertOpenInOrder()
	w.Int(t.highestExpired)
	w.Int(t.expiredMarker)
	w.Count(len(t.entries))
	for _, id := range t.ids() {
		e := t.entries[id]
		w.Int(e.id)
		w.Int(int64(e.epoch))
		w.Int(int64(e.coordinatorEpoch))
		w.Int(e.firstOffset)
		w.Int(e.lastData)
		w.Int(e.lastTimestamp)
		w.Int(e.lastWrite)
		w.Int(e.markerOffset)
		w.Int(int64(e.markerEpoch))
		w.Bool(e.markerTV2)
		w.Count(len(e.batches))
		for _, b := range e.batches {
			w.Int(int64(b.FirstSequence))
			w.Int(int64(b.LastSequence))
			w.Int(b.BaseOffset)
			w.Int(b.Timestamp)
		}
	}
}

// Decode reads what Encode wrote. The caller checks the reader for failure.
func Decode(r *codec.Reader, probe func(name string)) *Table {
	t := NewTable(probe)
	t.highestExpired, t.expiredMarker = r.Int(), r.Int()
	for range r.Count() {
		e := &entry{
			id:               r.Int(),
			epoch:            int16(r.Int()),
			coordinatorEpoch: int32(r.Int()),
			firstOffset:      r.Int(),
			lastData:         r.Int(),
			lastTimestamp:    r.Int(),
			lastWrite:        r.Int(),
			markerOffset:     r.Int(),
			markerEpoch:      int16(r.Int()),
			markerTV2:        r.Bool(),
		}
		for range r.Count() {
			e.batches = append(e.batches, Written{int32(r.Int()), int32(r.Int()), r.Int(), r.Int()})
		}
		t.entries[e.id] = e
		if e.inTransaction() {
			t.open = append(t.open, e)
		}
	}
	slices.SortFunc(t.open, func(a, b *entry) int { return cmp.Compare(a.firstOffset, b.firstOffset) })
	return t
}

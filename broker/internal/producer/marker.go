package producer

import (
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Marker is the part of a transaction marker that the rules look at.
type Marker struct {
	ProducerID       int64
	Epoch            int16
	CoordinatorEpoch int32
	TV2              bool
}

// CheckMarker returns the reason to refuse a marker, if there is one.
func (t *Table) CheckMarker(m Marker) *kerr.Error {
	e := t.entries[m.ProducerID]
	switch {
	case e == nil:
		return nil
	case m.Epoch < e.epoch:
		return kerr.InvalidProducerEpoch
	case m.TV2 && m.Epoch == e.epoch && e.inTransaction() && m.Epoch != math.MaxInt16:
		// Version 2 ends a transaction at a higher epoch, so this is a late copy
		// of the previous one's marker. With none open, a copy does no harm, and
		// its sender needs to hear of success.
		return kerr.InvalidProducerEpoch
	case m.CoordinatorEpoch < e.coordinatorEpoch:
		return kerr.TransactionCoordinatorFenced
	}
	return nil
}

// RecordMarker notes a marker that passed CheckMarker and was written at
// offset. It returns the first offset of the transaction that it ended, if any.
func (t *Table) RecordMarker(m Marker, offset, now int64) (firstOffset int64, ended bool) {
	t.assertMayMark(m, offset)
	e := t.enter(m.ProducerID, m.Epoch)
	if m.TV2 && e.markerOffset >= 0 && e.markerEpoch == m.Epoch {
		t.probe(probeMarkerResent)
	}
	firstOffset, ended = e.firstOffset, e.inTransaction()
	if ended {
		i := slices.Index(t.open, e)
		t.open = slices.Delete(t.open, i, i+1)
	}
	e.firstOffset, e.coordinatorEpoch, e.lastTimestamp, e.lastWrite = -1, m.CoordinatorEpoch, now, now
	e.markerOffset, e.markerEpoch, e.markerTV2 = offset, m.Epoch, m.TV2
	e.assertMarked(m, offset)
	t.assertOpenInOrder()
	return firstOffset, ended
}

// Package producer owns what a partition remembers of its producers, and the
// rules on epochs, sequences and markers that follow from it. It does no I/O
// and reads no clock. It imports batch, codec, host, assert and observe.
package producer

import (
	"slices"

	"github.com/oncesim/oncesim/sim/host"
)

// remembered is how many batches of a producer a retry is recognised against.
const remembered = 5

const (
	probeDuplicate    = "producer.duplicate"
	probeOutOfOrder   = "producer.out-of-order"
	probeStaleEpoch   = "producer.stale-epoch"
	probeCheckVoided  = "producer.check-voided"
	probeWrapped      = "producer.sequence-wrapped"
	probeMarkerResent = "producer.marker-resent"
	probeExpired      = "producer.expired"
)

// Probes lists the package's probes.
func Probes() []host.ProbeInfo {
	return []host.ProbeInfo{
		{Name: probeDuplicate, Help: "a partition recognised a retried batch"},
		{Name: probeOutOfOrder, Help: "a partition refused a batch for its sequence number"},
		{Name: probeStaleEpoch, Help: "a partition refused a batch from an old producer epoch"},
		{Name: probeCheckVoided, Help: "a marker landed between a transaction's check and its write"},
		{Name: probeWrapped, Help: "a producer's sequence numbers wrapped to 0"},
		{Name: probeMarkerResent, Help: "a partition accepted a marker that it already had"},
		{Name: probeExpired, Help: "a partition forgot an idle producer"},
	}
}

// Table is the producers of one partition.
type Table struct {
	probe   func(name string)
	entries map[int64]*entry
	open    []*entry // Those with an open transaction, by its first offset.

	// What is left of expired producers: their highest id and their latest marker.
	highestExpired, expiredMarker int64
}

type entry struct {
	id               int64
	epoch            int16
	coordinatorEpoch int32
	batches          []Written // Of this epoch, oldest first.
	firstOffset      int64     // Of the open transaction, or -1.
	lastData         int64     // Last offset of this epoch's last data batch, or -1.
	lastTimestamp    int64
	lastWrite        int64 // By the leader's clock, which a producer cannot choose.

	markerOffset int64 // Of the latest marker, or -1.
	markerEpoch  int16
	markerTV2    bool
}

// Written is a remembered batch.
type Written struct {
	FirstSequence, LastSequence int32
	BaseOffset, Timestamp       int64
}

// NewTable returns an empty table.
func NewTable(probe func(name string)) *Table {
	return &Table{probe: probe, entries: map[int64]*entry{}, highestExpired: -1, expiredMarker: -1}
}

// enter returns a producer's entry, moved to the given epoch.
func (t *Table) enter(id int64, epoch int16) *entry {
	e := t.entries[id]
	if e == nil {
		e = &entry{id: id, epoch: epoch, coordinatorEpoch: -1, firstOffset: -1, lastData: -1, markerOffset: -1}
		t.entries[id] = e
	}
	if e.epoch != epoch {
		e.epoch, e.batches, e.lastData = epoch, e.batches[:0], -1
	}
	return e
}

func (e *entry) inTransaction() bool { return e.firstOffset >= 0 }

// FirstOpenOffset is where the oldest open transaction began.
func (t *Table) FirstOpenOffset() (int64, bool) {
	if len(t.open) == 0 {
		return 0, false
	}
	return t.open[0].firstOffset, true
}

// HasOpenTransaction reports whether a producer has one, at that epoch.
func (t *Table) HasOpenTransaction(id int64, epoch int16) bool {
	e := t.entries[id]
	return e != nil && e.epoch == epoch && e.inTransaction()
}

// MayHaveForgotten reports whether a producer is unknown, and may have expired.
func (t *Table) MayHaveForgotten(id int64) bool {
	return id >= 0 && t.mayHaveExpired(id) && t.entries[id] == nil
}

// LastWrite returns a producer's epoch, and the last offset of its data in that epoch or -1.
func (t *Table) LastWrite(id int64) (epoch int16, lastData int64, known bool) {
	if e := t.entries[id]; e != nil {
		return e.epoch, e.lastData, true
	}
	return 0, 0, false
}

func (e *entry) idle(since int64) bool { return !e.inTransaction() && e.lastWrite < since }

// HasIdle reports whether Expire would forget anyone.
func (t *Table) HasIdle(since int64) bool {
	for _, e := range t.entries {
		if e.idle(since) {
			return true
		}
	}
	return false
}

// Expire forgets the producers with no open transaction that last wrote before since.
func (t *Table) Expire(since int64) {
	before := len(t.entries)
	for id, e := range t.entries { // The outcome is the same in any order.
		if e.idle(since) {
			t.highestExpired = max(t.highestExpired, id)
			t.expiredMarker = max(t.expiredMarker, e.markerOffset)
			delete(t.entries, id)
			t.assertForgotten(e)
		}
	}
	t.assertOpenInOrder()
	if len(t.entries) < before {
		t.probe(probeExpired)
	}
}

// Info is a producer as DescribeProducers shows it. Fields with no value are -1.
type Info struct {
	ID               int64
	Epoch            int16
	LastSequence     int32
	LastTimestamp    int64
	CoordinatorEpoch int32
	// TransactionStart is the first offset of the open transaction.
	TransactionStart int64
}

// List describes the producers in order of id.
func (t *Table) List() []Info {
	list := make([]Info, 0, len(t.entries))
	for _, id := range t.ids() {
		e := t.entries[id]
		info := Info{id, e.epoch, -1, e.lastTimestamp, e.coordinatorEpoch, e.firstOffset}
		if n := len(e.batches); n > 0 {
			info.LastSequence = e.batches[n-1].LastSequence
		}
		list = append(list, info)
	}
	return list
}

func (t *Table) ids() []int64 {
	ids := make([]int64, 0, len(t.entries))
	for id := range t.entries {
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return ids
}

package producer

import (
	"fmt"
	"math"
	"testing"

	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/codec"
)

const (
	ok         = "appended"
	staleEpoch = "INVALID_PRODUCER_EPOCH"
	outOfOrder = "OUT_OF_ORDER_SEQUENCE_NUMBER"
	badState   = "INVALID_TXN_STATE"
)

// world is a table, and the little of a partition that it needs.
type world struct {
	*Table
	end, now  int64
	checkedAt int64 // Or -1 to check just before each write.
}

// A step returns what happened, and a story pairs each with what should have.
type (
	step  interface{ run(*world) string }
	story []struct {
		step
		want string
	}
)

type write struct {
	id                    int64
	epoch                 int16
	sequence, first       int32
	extra                 int // Records beyond one.
	txn, tv2, coordinator bool
	notResuming           bool
}

func (s write) run(w *world) string {
	b := batch.Build(batch.Producer{ID: s.id, Epoch: s.epoch, Transactional: s.txn || s.tv2}, 1, make([]batch.Record, 1+s.extra))
	b.SetSequence(s.sequence)
	from := Origin{TV2: s.tv2, FromCoordinator: s.coordinator, CheckedAt: w.end, FirstSequence: s.first}
	from.NotResuming = s.notResuming
	if w.checkedAt >= 0 {
		from.CheckedAt, w.checkedAt = w.checkedAt, -1
	}
	if original, refusal := w.Check(b, from); refusal != nil {
		return refusal.Message
	} else if original != nil {
		return fmt.Sprint("duplicate of ", original.BaseOffset)
	}
	b.Place(w.end, 0)
	w.Record(b, from, w.now)
	w.end = b.LastOffset() + 1
	return ok
}

type marker Marker

func (s marker) run(w *world) string {
	if refusal := w.CheckMarker(Marker(s)); refusal != nil {
		return refusal.Message
	}
	w.end++
	if first, ended := w.RecordMarker(Marker(s), w.end-1, w.now); ended {
		return fmt.Sprint("ends ", first)
	}
	return ok
}

type beginCheck struct{}

func (beginCheck) run(w *world) string { w.checkedAt = w.end; return "" }

type expire struct{}

func (expire) run(w *world) string {
	w.now++
	idle := w.HasIdle(w.now)
	w.Expire(w.now)
	return fmt.Sprintf("idle %v, %d left", idle, len(w.List()))
}

type firstOpen struct{}

func (firstOpen) run(w *world) string {
	if offset, open := w.FirstOpenOffset(); open {
		return fmt.Sprint(offset)
	}
	return "none"
}

func TestRules(t *testing.T) {
	const last = math.MaxInt32
	for name, steps := range map[string]story{
		"the last five batches are recognised (redpanda#3039)": {
			{write{sequence: 0}, ok}, {write{sequence: 1, extra: 1}, ok}, {write{sequence: 3}, ok},
			{write{sequence: 4}, ok}, {write{sequence: 5}, ok},
			{write{sequence: 0}, "duplicate of 0"},
			{write{sequence: 6}, ok},
			{write{sequence: 0}, outOfOrder},
			{write{sequence: 1, extra: 1}, "duplicate of 1"},
			{write{sequence: 1}, outOfOrder},
			{write{sequence: 8}, outOfOrder},
		},
		"an expiry lets in no batch that the leader had admitted before it": {
			{write{id: 2}, ok}, {expire{}, "idle true, 0 left"},
			{write{id: 1, sequence: 1, notResuming: true}, "NOT_ENOUGH_REPLICAS"},
			{write{id: 1, notResuming: true}, ok},
			{write{id: 2, sequence: 1}, ok},
		},
		"a higher epoch starts again and fences the lower": {
			{write{}, ok},
			{write{epoch: 1, sequence: 1}, outOfOrder},
			{write{epoch: 1}, ok},
			{write{}, staleEpoch},
			{write{epoch: 1}, "duplicate of 1"},
		},
		"a batch that spans the wrap is recognised (KAFKA-7692)": {
			{write{first: last - 1, sequence: last - 1, extra: 3}, ok},
			{write{first: last - 1, sequence: last - 1, extra: 3}, "duplicate of 0"},
			{write{first: last - 1, sequence: 2}, ok},
		},
		"0 follows the greatest sequence, and starts nothing unless it is the first": {
			{write{first: last}, outOfOrder},
			{write{first: last, sequence: last}, ok},
			{write{first: last}, ok},
			{write{first: last, epoch: 1}, outOfOrder},
		},
		"a second batch cannot get in ahead of the first (KAFKA-15591)": {
			{write{sequence: 1}, outOfOrder}, {write{}, ok}, {write{sequence: 1}, ok},
		},
		"only a producer that may have expired starts anywhere, and not in version 2": {
			{write{id: 5}, ok},
			{expire{}, "idle true, 0 left"},
			{write{id: 6, sequence: 1}, outOfOrder},
			{write{id: 5, sequence: 1, tv2: true}, outOfOrder},
			{write{id: 5, sequence: 1}, ok},
		},
		"an open transaction admits nothing else, and does not expire": {
			{write{txn: true}, ok},
			{write{sequence: 1}, badState},
			{expire{}, "idle false, 1 left"},
			{marker{}, "ends 0"},
			{expire{}, "idle true, 0 left"},
		},
		"the oldest open transaction holds the stable offset": {
			{write{id: 2, txn: true}, ok}, {write{id: 1, txn: true}, ok}, {write{id: 2, txn: true, sequence: 1}, ok},
			{firstOpen{}, "0"},
			{marker{ProducerID: 2}, "ends 0"}, {firstOpen{}, "1"},
			{marker{ProducerID: 1}, "ends 1"}, {firstOpen{}, "none"},
		},
		"sequences continue across version 1 transactions": {
			{write{txn: true}, ok}, {marker{}, "ends 0"},
			{write{txn: true}, "duplicate of 0"},
			{firstOpen{}, "none"},
			{write{txn: true, sequence: 1}, ok},
		},
		"a marker fences older producers and coordinators, even with nothing open": {
			{marker{Epoch: 2, CoordinatorEpoch: 5}, ok},
			{write{epoch: 1, txn: true}, staleEpoch},
			{write{epoch: 2, txn: true, sequence: 1}, outOfOrder},
			{marker{Epoch: 1, CoordinatorEpoch: 5}, staleEpoch},
			{marker{Epoch: 3, CoordinatorEpoch: 4}, "TRANSACTION_COORDINATOR_FENCED"},
		},
		"a version 2 marker may be resent (KAFKA-19999) but not end the next transaction (KAFKA-19446)": {
			{write{tv2: true}, ok},
			{marker{Epoch: 1, TV2: true}, "ends 0"},
			{marker{Epoch: 1, TV2: true}, ok},
			{write{epoch: 1, tv2: true}, ok},
			{marker{Epoch: 1, TV2: true}, staleEpoch},
			{marker{Epoch: 2, TV2: true}, "ends 3"},
		},
		"the last epoch has no higher one to end it": {
			{write{epoch: math.MaxInt16, tv2: true}, ok},
			{marker{Epoch: math.MaxInt16, TV2: true}, "ends 0"},
		},
		"a marker between check and append voids the check (KAFKA-14884)": {
			{beginCheck{}, ""}, {marker{}, ok}, {write{txn: true}, badState},
			{beginCheck{}, ""}, {marker{Epoch: 1}, ok}, {write{txn: true}, staleEpoch},
			{beginCheck{}, ""}, {marker{Epoch: 1}, ok}, {write{epoch: 1, txn: true, coordinator: true}, badState},
			{beginCheck{}, ""}, {marker{ProducerID: 9}, ok}, {write{epoch: 1, txn: true}, ok},
		},
		"expiry does not hide that marker": {
			{beginCheck{}, ""}, {marker{Epoch: 1}, ok}, {expire{}, "idle true, 0 left"}, {write{txn: true}, badState},
		},
		"the previous version 2 transaction's marker voids nothing": {
			{write{tv2: true}, ok},
			{beginCheck{}, ""}, {marker{Epoch: 1, TV2: true}, "ends 0"}, {write{epoch: 1, tv2: true}, ok},
		},
		"a coordinator's writes have epochs but no sequences": {
			{write{epoch: 1, sequence: -1, txn: true, coordinator: true}, ok},
			{write{epoch: 1, sequence: -1, txn: true, coordinator: true}, ok},
			{write{sequence: -1, txn: true, coordinator: true}, staleEpoch},
			{marker{Epoch: 1}, "ends 0"},
		},
		"a batch with no producer is never a duplicate": {
			{write{id: -1}, ok}, {write{id: -1}, ok}, {expire{}, "idle false, 0 left"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			probe := func(string) {}
			w := &world{Table: NewTable(probe), checkedAt: -1}
			for i, s := range steps {
				if got := s.run(w); got != s.want {
					t.Fatalf("step %d, %#v: got %q, want %q", i+1, s.step, got, s.want)
				}
				// Every rule must hold across a restart.
				var image codec.Writer
				w.Encode(&image)
				r := codec.Reader{Buf: image.Buf}
				if w.Table = Decode(&r, probe); r.Err() != nil || r.More() {
					t.Fatalf("the image after step %d does not decode", i+1)
				}
			}
		})
	}
}

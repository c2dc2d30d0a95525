package facts

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/model"
)

// A PartitionID names a partition.
type PartitionID struct {
	Topic string
	Index int32
}

func (p PartitionID) String() string { return fmt.Sprintf("%s/%d", p.Topic, p.Index) }

func (p PartitionID) At(offset int64) model.Position {
	return model.Position{Topic: p.Topic, Partition: p.Index, Offset: offset}
}

// A Partition is all that clients learned about one log. Its lists of
// operations are in order of call.
type Partition struct {
	PartitionID
	Config model.Topic

	Sends      []*Send
	Acks       []ack
	Reads      []*model.Op
	Restores   []*model.Op
	Watermarks []*model.Op
	deletes    []*model.Op

	// Slots holds each record known to have had an offset, in offset order.
	Slots []*Slot
	Looks []*FinalLook
	// Recorded is true if the history has a send to its topic. Any other topic is written by somebody else.
	Recorded bool

	// covered holds the ranges of offsets that committed reads account for, in order and apart.
	covered []offsetRange
	// unplaced holds the records that were not refused, and have no slot.
	unplaced []*Sent
	// ambiguous holds the contents of the slots that are Ambiguous.
	ambiguous map[model.Digest]bool
	keys      map[string]*keyEnd
	sizes     *sizes
}

// An ack is an attempt at a send that returned an offset.
type ack struct {
	op   *model.Op
	send *Send
}

// A Slot is a record at an offset.
type Slot struct {
	*model.Record
	Partition *Partition
	Offset    int64
	// Owner is the sent record that it came from, or nil.
	Owner *Sent
	// Ambiguous says that it has no Owner only because several equal records could be it.
	Ambiguous bool
	// Copy is the next slot with the same owner.
	Copy *Slot
	// Usurper is a different record that later had this offset.
	Usurper *Slot
	// ImpliedBy is set if nobody saw this record. It is one of the same batch that was seen, which fixes its offset.
	ImpliedBy *Slot

	Ack       *model.Op
	FirstRead *model.Op // at either isolation level
	// Shown and LastShown are the first and last committed reads of it.
	Shown, LastShown *model.Op
	// Details is set if some read has the record's headers and timestamp.
	Details *Details
	// Deliveries counts the reads that had it, apart from the final ones.
	Deliveries int
	// KnownBy is the first operation to return that shows the log reaching this far.
	KnownBy *model.Op

	// Missed is a read that should have had it, were it committed and still there, and did not. If several did, it is
	// the one that is hardest to excuse.
	Missed *model.Op
	Miss   MissKind
	// misses has the first such read of each kind, and absent is true if one of them has no excuse.
	misses [BeyondEnd + 1]*model.Op
	absent bool
	// SupersededAt is the earliest that compaction can have dropped it for a later record with its key.
	SupersededAt time.Duration
}

func (s *Slot) Position() model.Position { return s.Partition.At(s.Offset) }

func (s *Slot) String() string { return show.Pair(s.Key, s.Value) + " at " + show.Place(s.Position()) }

// Witness is the first operation to return that shows the record at its offset.
func (s *Slot) Witness() *model.Op {
	if s.ImpliedBy != nil {
		return s.ImpliedBy.Witness()
	}
	if s.Ack == nil || s.FirstRead != nil && s.FirstRead.Return < s.Ack.Return {
		return s.FirstRead
	}
	return s.Ack
}

// Txn returns the transaction that wrote the record, or nil.
func (s *Slot) Txn() *Txn {
	if s.Owner == nil {
		return nil
	}
	return s.Owner.Send.Txn
}

// Fate says whether the record counts.
func (s *Slot) Fate() Fate {
	switch {
	case s.Owner != nil:
		return s.Owner.Send.Fate()
	case s.Shown != nil:
		return Committed
	}
	return Open
}

// sendOf finds the send that an action belongs to. It is a recent one.
func (p *Partition) sendOf(a *Action) *Send {
	for _, s := range slices.Backward(p.Sends) {
		if &s.Action == a {
			return s
		}
	}
	panic("checker: an acknowledged send was not filed")
}

// SameBytes tells null from empty.
func SameBytes(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }

// SameRecord reports whether a and b can be one record. A missing tag matches any.
// Headers and timestamps do not tell records apart: a record in which they change is the same one, altered.
func SameRecord(a, b *model.Record) bool {
	return SameBytes(a.Key, b.Key) && SameBytes(a.Value, b.Value) && (a.Tag == b.Tag || a.Tag == "" || b.Tag == "")
}

// From returns the slots at or beyond offset.
func (p *Partition) From(offset int64) []*Slot {
	i := sort.Search(len(p.Slots), func(i int) bool { return p.Slots[i].Offset >= offset })
	return p.Slots[i:]
}

// Between returns the slots in [from, next).
func (p *Partition) Between(from, next int64) []*Slot {
	slots := p.From(from)
	return slots[:max(0, len(slots)-len(p.From(next)))]
}

// place makes a slot for every record that was acknowledged or read.
func (p *Partition) place() {
	byOffset := make(map[int64]*Slot, len(p.Acks))
	p.Slots = make([]*Slot, 0, len(p.Acks))
	// find returns the slot at offset that matches, or else a new one.
	find := func(offset int64, r *model.Record, matches func(*Slot) bool) *Slot {
		var last *Slot
		for s := byOffset[offset]; s != nil; last, s = s, s.Usurper {
			if matches(s) {
				return s
			}
		}
		s := &Slot{Record: r, Partition: p, Offset: offset, SupersededAt: Never}
		if last == nil {
			byOffset[offset] = s
		} else {
			last.Usurper = s
		}
		p.Slots = append(p.Slots, s)
		return s
	}
	for _, a := range p.Acks {
		for i := range a.send.Records {
			r := &a.send.Records[i]
			s := find(a.op.Offset+int64(i), r.Record, func(s *Slot) bool { return s.Owner == r })
			if s.Owner == nil {
				s.Ack = a.op
				r.own(s)
			}
		}
	}
	for _, op := range p.Reads {
		for i := range op.Records {
			r := &op.Records[i]
			s := find(r.Offset, r, func(s *Slot) bool { return SameRecord(s.Record, r) })
			s.readBy(op)
			s.compareDetails(op, r)
		}
	}
	slices.SortStableFunc(p.Slots, func(a, b *Slot) int {
		if a.Offset != b.Offset {
			return cmp.Compare(a.Offset, b.Offset)
		}
		return cmp.Compare(a.Witness().Return, b.Witness().Return)
	})
	// Rivals for an offset were chained as they were met; now by age.
	for i, s := range p.Slots {
		s.Usurper = nil
		if i > 0 && p.Slots[i-1].Offset == s.Offset {
			p.Slots[i-1].Usurper = s
		}
	}
}

// date finds out when the log was first known to reach each slot.
func (p *Partition) date() {
	marks := slices.SortedStableFunc(slices.Values(p.Watermarks), func(a, b *model.Op) int {
		return cmp.Compare(b.Offset, a.Offset)
	})
	var first *model.Op
	for _, s := range slices.Backward(p.Slots) {
		for ; len(marks) > 0 && marks[0].Offset > s.Offset; marks = marks[1:] {
			first = firstToReturn(first, marks[0])
		}
		first = firstToReturn(first, s.Witness())
		s.KnownBy = first
	}
}

// firstToReturn passes over nil.
func firstToReturn(a, b *model.Op) *model.Op {
	if a == nil || b != nil && b.Return < a.Return {
		return b
	}
	return a
}

func (r *Sent) own(s *Slot) {
	s.Owner, s.Ambiguous = r, false
	link := &r.Slot
	for *link != nil && (*link).Offset < s.Offset {
		link = &(*link).Copy
	}
	s.Copy, *link = *link, s
}

func (s *Slot) readBy(op *model.Op) {
	s.FirstRead = firstToReturn(s.FirstRead, op)
	if !op.Final {
		s.Deliveries++
	}
	if !op.Uncommitted {
		s.Shown, s.LastShown = firstToReturn(s.Shown, op), op
	}
}

// SlotOf returns the slot of a record that was read.
func (p *Partition) SlotOf(r *model.Record) *Slot {
	s := p.From(r.Offset)[0]
	for s.Usurper != nil && !SameRecord(s.Record, r) {
		s = s.Usurper
	}
	return s
}

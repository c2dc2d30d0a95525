package facts

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/model"
)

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
	// Owner is the send that it came from. It is guessed if several untagged
	// sends could have been.
	Owner   *Sent
	Guessed bool
	// Copy is the next slot with the same owner.
	Copy *Slot
	// Usurper is a different record that later had this offset.
	Usurper *Slot

	Ack       *model.Op
	FirstRead *model.Op // at either isolation level
	// Shown and lastShown are the first and last committed reads of it.
	Shown, LastShown *model.Op
	// Missed is the first committed read that should have had it, were it
	// committed and still there, and did not.
	Missed *model.Op
	Miss   MissKind

	// knownAt is when it, or any record beyond, was first known to be there.
	knownAt time.Duration
	// SupersededAt is the earliest that compaction can have dropped it for a
	// later record with its key.
	SupersededAt time.Duration
}

type MissKind int8

const (
	PassedOver MissKind = iota
	BelowStart
	BeyondEnd
)

// A FinalLook is one client's final reads of a partition.
type FinalLook struct {
	Reads     []*model.Op // by From
	Last      *model.Op
	Next, End int64
}

func (s *Slot) Position() model.Position { return s.Partition.At(s.Offset) }

func (s *Slot) String() string { return show.Pair(s.Key, s.Value) + " at " + show.Place(s.Position()) }

func (s *Slot) Witness() *model.Op {
	if s.Ack == nil || s.FirstRead != nil && s.FirstRead.Return < s.Ack.Return {
		return s.FirstRead
	}
	return s.Ack
}

func (s *Slot) Txn() *Txn {
	if s.Owner == nil {
		return nil
	}
	return s.Owner.Send.Txn
}

func (s *Slot) Fate() Fate {
	switch {
	case s.Owner != nil && !s.Guessed:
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

func SameBytes(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }

func SameRecord(a, b *model.Record) bool {
	return SameBytes(a.Key, b.Key) && SameBytes(a.Value, b.Value) && (a.Tag == b.Tag || a.Tag == "" || b.Tag == "")
}

// From returns the slots at or beyond offset.
func (p *Partition) From(offset int64) []*Slot {
	i, _ := slices.BinarySearchFunc(p.Slots, offset, func(s *Slot, offset int64) int { return cmp.Compare(s.Offset, offset) })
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
			if s := find(a.op.Offset+int64(i), r.Record, func(s *Slot) bool { return s.Owner == r }); s.Owner == nil {
				s.Ack = a.op
				r.own(s)
			}
		}
	}
	for _, op := range p.Reads {
		for i := range op.Records {
			r := &op.Records[i]
			find(r.Offset, r, func(s *Slot) bool { return SameRecord(s.Record, r) }).readBy(op)
		}
	}
	slices.SortStableFunc(p.Slots, func(a, b *Slot) int {
		if a.Offset != b.Offset {
			return cmp.Compare(a.Offset, b.Offset)
		}
		return cmp.Compare(a.Witness().Return, b.Witness().Return)
	})
	// Rivals for an offset were chained as they were met; now by age.
	known := Never
	var above *Slot
	for _, s := range slices.Backward(p.Slots) {
		known = min(known, s.Witness().Return)
		s.knownAt, s.Usurper = known, nil
		if above != nil && above.Offset == s.Offset {
			s.Usurper = above
		}
		above = s
	}
}

func (r *Sent) own(s *Slot) {
	s.Owner = r
	link := &r.Slot
	for *link != nil && (*link).Offset < s.Offset {
		link = &(*link).Copy
	}
	s.Copy, *link = *link, s
}

func (s *Slot) readBy(op *model.Op) {
	if s.FirstRead == nil || op.Return < s.FirstRead.Return {
		s.FirstRead = op
	}
	if op.Uncommitted {
		return
	}
	if s.Shown == nil || op.Return < s.Shown.Return {
		s.Shown = op
	}
	s.LastShown = op
}

func (s *Slot) missedBy(op *model.Op, how MissKind) {
	if s.Missed == nil || op.Return < s.Missed.Return {
		s.Missed, s.Miss = op, how
	}
}

// findMisses notes, for each slot, the first committed read that lacked it.
func (p *Partition) findMisses() {
	for _, op := range p.Reads {
		if op.Uncommitted {
			continue
		}
		records := op.Records
		if !slices.IsSortedFunc(records, byRecordOffset) {
			records = slices.SortedFunc(slices.Values(records), byRecordOffset)
		}
		for _, s := range p.Between(op.From, op.Next) {
			for len(records) > 0 && records[0].Offset < s.Offset {
				records = records[1:]
			}
			replaced := func() bool { return s.Ack != nil && s.Ack.Return < op.Call && !SameRecord(&records[0], s.Record) }
			if len(records) == 0 || records[0].Offset != s.Offset || replaced() {
				s.missedBy(op, PassedOver)
			}
		}
		if op.Final {
			p.addFinal(op)
		}
	}
	for _, op := range p.Restores {
		for _, s := range p.Between(0, op.From) {
			s.missedBy(op, BelowStart)
		}
	}
	for _, look := range p.Looks {
		slices.SortStableFunc(look.Reads, func(a, b *model.Op) int { return cmp.Compare(a.From, b.From) })
		for _, op := range look.Reads {
			for _, s := range p.Between(look.Next, op.From) {
				s.missedBy(op, BelowStart)
			}
			look.Next, look.End = max(look.Next, op.From, op.Next), max(look.End, op.From, op.Next, op.End)
		}
		for _, s := range p.From(look.End) {
			if s.Witness().Return < look.Last.Call {
				s.missedBy(look.Last, BeyondEnd)
			}
		}
	}
}

func byRecordOffset(a, b model.Record) int { return cmp.Compare(a.Offset, b.Offset) }

func (p *Partition) addFinal(op *model.Op) {
	i := slices.IndexFunc(p.Looks, func(l *FinalLook) bool { return l.Last.Client == op.Client })
	if i < 0 {
		i, p.Looks = len(p.Looks), append(p.Looks, &FinalLook{})
	}
	p.Looks[i].Reads, p.Looks[i].Last = append(p.Looks[i].Reads, op), op
}

// SlotOf returns the slot of a record that was read.
func (p *Partition) SlotOf(r *model.Record) *Slot {
	s := p.From(r.Offset)[0]
	for s.Usurper != nil && !SameRecord(s.Record, r) {
		s = s.Usurper
	}
	return s
}

// MissesFinalReads reports whether snd must be in the log, but began too late
// for any final look to show that it is.
func (p *Partition) MissesFinalReads(snd *Send) bool {
	return snd.Outcome == model.OK && snd.Fate() == Committed &&
		!slices.ContainsFunc(p.Looks, func(l *FinalLook) bool { return snd.Call <= l.Last.Return })
}

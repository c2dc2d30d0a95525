package checker

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/oncesim/oncesim/model"
)

type partitionID struct {
	topic string
	index int32
}

func (p partitionID) String() string { return fmt.Sprintf("%s/%d", p.topic, p.index) }

func (p partitionID) at(offset int64) model.Position {
	return model.Position{Topic: p.topic, Partition: p.index, Offset: offset}
}

// A partition is all that clients learned about one log. Its lists of
// operations are in order of call.
type partition struct {
	partitionID
	config model.Topic

	sends      []*send
	acks       []ack
	reads      []*model.Op
	restores   []*model.Op
	watermarks []*model.Op
	deletes    []*model.Op

	// slots holds each record known to have had an offset, in offset order.
	slots []*slot
	looks []*finalLook
}

// An ack is an attempt at a send that returned an offset.
type ack struct {
	op   *model.Op
	send *send
}

// A slot is a record at an offset.
type slot struct {
	*model.Record
	partition *partition
	offset    int64
	// owner is the send that it came from. It is guessed if several untagged
	// sends could have been.
	owner   *sent
	guessed bool
	// copy is the next slot with the same owner.
	copy *slot
	// usurper is a different record that later had this offset.
	usurper *slot

	ack       *model.Op
	firstRead *model.Op // at either isolation level
	// shown and lastShown are the first and last committed reads of it.
	shown, lastShown *model.Op
	// missed is the first committed read that should have had it, were it
	// committed and still there, and did not.
	missed *model.Op
	miss   missKind

	// knownAt is when it, or any record beyond, was first known to be there.
	knownAt time.Duration
	// supersededAt is the earliest that compaction can have dropped it for a
	// later record with its key.
	supersededAt time.Duration
}

type missKind int8

const (
	passedOver missKind = iota
	belowStart
	beyondEnd
)

// A finalLook is one client's final reads of a partition.
type finalLook struct {
	reads     []*model.Op // by From
	last      *model.Op
	next, end int64
}

func (s *slot) position() model.Position { return s.partition.at(s.offset) }

func (s *slot) String() string { return pair(s.Key, s.Value) + " at " + place(s.position()) }

func (s *slot) witness() *model.Op {
	if s.ack == nil || s.firstRead != nil && s.firstRead.Return < s.ack.Return {
		return s.firstRead
	}
	return s.ack
}

func (s *slot) txn() *txn {
	if s.owner == nil {
		return nil
	}
	return s.owner.send.txn
}

func (s *slot) fate() fate {
	switch {
	case s.owner != nil && !s.guessed:
		return s.owner.send.fate()
	case s.shown != nil:
		return committed
	}
	return open
}

// sendOf finds the send that an action belongs to. It is a recent one.
func (p *partition) sendOf(a *action) *send {
	for _, s := range slices.Backward(p.sends) {
		if &s.action == a {
			return s
		}
	}
	panic("checker: an acknowledged send was not filed")
}

func sameBytes(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }

func sameRecord(a, b *model.Record) bool {
	return sameBytes(a.Key, b.Key) && sameBytes(a.Value, b.Value) && (a.Tag == b.Tag || a.Tag == "" || b.Tag == "")
}

// from returns the slots at or beyond offset.
func (p *partition) from(offset int64) []*slot {
	i, _ := slices.BinarySearchFunc(p.slots, offset, func(s *slot, offset int64) int { return cmp.Compare(s.offset, offset) })
	return p.slots[i:]
}

// between returns the slots in [from, next).
func (p *partition) between(from, next int64) []*slot {
	slots := p.from(from)
	return slots[:max(0, len(slots)-len(p.from(next)))]
}

// place makes a slot for every record that was acknowledged or read.
func (p *partition) place() {
	byOffset := make(map[int64]*slot, len(p.acks))
	// find returns the slot at offset that matches, or else a new one.
	find := func(offset int64, r *model.Record, matches func(*slot) bool) *slot {
		var last *slot
		for s := byOffset[offset]; s != nil; last, s = s, s.usurper {
			if matches(s) {
				return s
			}
		}
		s := &slot{Record: r, partition: p, offset: offset, supersededAt: never}
		if last == nil {
			byOffset[offset] = s
		} else {
			last.usurper = s
		}
		p.slots = append(p.slots, s)
		return s
	}
	for _, a := range p.acks {
		for i := range a.send.records {
			r := &a.send.records[i]
			if s := find(a.op.Offset+int64(i), r.Record, func(s *slot) bool { return s.owner == r }); s.owner == nil {
				s.ack = a.op
				r.own(s)
			}
		}
	}
	for _, op := range p.reads {
		for i := range op.Records {
			r := &op.Records[i]
			find(r.Offset, r, func(s *slot) bool { return sameRecord(s.Record, r) }).readBy(op)
		}
	}
	slices.SortStableFunc(p.slots, func(a, b *slot) int {
		if a.offset != b.offset {
			return cmp.Compare(a.offset, b.offset)
		}
		return cmp.Compare(a.witness().Return, b.witness().Return)
	})
	// Rivals for an offset were chained as they were met; now by age.
	known := never
	var above *slot
	for _, s := range slices.Backward(p.slots) {
		known = min(known, s.witness().Return)
		s.knownAt, s.usurper = known, nil
		if above != nil && above.offset == s.offset {
			s.usurper = above
		}
		above = s
	}
}

func (r *sent) own(s *slot) {
	s.owner = r
	link := &r.slot
	for *link != nil && (*link).offset < s.offset {
		link = &(*link).copy
	}
	s.copy, *link = *link, s
}

func (s *slot) readBy(op *model.Op) {
	if s.firstRead == nil || op.Return < s.firstRead.Return {
		s.firstRead = op
	}
	if op.Uncommitted {
		return
	}
	if s.shown == nil || op.Return < s.shown.Return {
		s.shown = op
	}
	s.lastShown = op
}

func (s *slot) missedBy(op *model.Op, how missKind) {
	if s.missed == nil || op.Return < s.missed.Return {
		s.missed, s.miss = op, how
	}
}

// findMisses notes, for each slot, the first committed read that lacked it.
func (p *partition) findMisses() {
	for _, op := range p.reads {
		if op.Uncommitted {
			continue
		}
		records := op.Records
		if !slices.IsSortedFunc(records, byRecordOffset) {
			records = slices.SortedFunc(slices.Values(records), byRecordOffset)
		}
		for _, s := range p.between(op.From, op.Next) {
			for len(records) > 0 && records[0].Offset < s.offset {
				records = records[1:]
			}
			replaced := func() bool { return s.ack != nil && s.ack.Return < op.Call && !sameRecord(&records[0], s.Record) }
			if len(records) == 0 || records[0].Offset != s.offset || replaced() {
				s.missedBy(op, passedOver)
			}
		}
		if op.Final {
			p.addFinal(op)
		}
	}
	for _, op := range p.restores {
		for _, s := range p.between(0, op.From) {
			s.missedBy(op, belowStart)
		}
	}
	for _, look := range p.looks {
		slices.SortStableFunc(look.reads, func(a, b *model.Op) int { return cmp.Compare(a.From, b.From) })
		for _, op := range look.reads {
			for _, s := range p.between(look.next, op.From) {
				s.missedBy(op, belowStart)
			}
			look.next, look.end = max(look.next, op.From, op.Next), max(look.end, op.From, op.Next, op.End)
		}
		for _, s := range p.from(look.end) {
			if s.witness().Return < look.last.Call {
				s.missedBy(look.last, beyondEnd)
			}
		}
	}
}

func byRecordOffset(a, b model.Record) int { return cmp.Compare(a.Offset, b.Offset) }

func (p *partition) addFinal(op *model.Op) {
	i := slices.IndexFunc(p.looks, func(l *finalLook) bool { return l.last.Client == op.Client })
	if i < 0 {
		i, p.looks = len(p.looks), append(p.looks, &finalLook{})
	}
	p.looks[i].reads, p.looks[i].last = append(p.looks[i].reads, op), op
}

package facts

import (
	"cmp"
	"iter"
	"slices"
	"sort"

	"github.com/oncesim/oncesim/model"
)

// A MissKind says how a read came to lack a record.
type MissKind int8

// A record was missed within the range that was read, below the start of the log, or beyond its end.
const (
	PassedOver MissKind = iota
	BelowStart
	BeyondEnd
)

// A FinalLook is one client's final reads of a partition.
type FinalLook struct {
	Reads []*model.Op // by From
	// First and Last are by call.
	First, Last *model.Op
	// Next is how far it got, and End is the high watermark.
	Next, End int64
}

type offsetRange struct{ from, next int64 }

// WholeLook returns a final look that got to the end of the log, or nil.
func (p *Partition) WholeLook() *FinalLook {
	for _, look := range p.Looks {
		if look.Next == look.End {
			return look
		}
	}
	return nil
}

// WhollyRead reports whether committed reads account for every offset that the log ever had.
func (p *Partition) WhollyRead() bool {
	look := p.WholeLook()
	return look != nil && p.unreadFrom(0) >= look.End
}

// unreadFrom returns the first offset, from the given one on, that no committed read accounts for.
func (p *Partition) unreadFrom(offset int64) int64 {
	i := sort.Search(len(p.covered), func(i int) bool { return p.covered[i].next > offset })
	if i < len(p.covered) && p.covered[i].from <= offset {
		return p.covered[i].next
	}
	return offset
}

// joinReads finds the final looks, and the ranges that committed reads cover.
func (p *Partition) joinReads() {
	ranges := make([]offsetRange, 0, len(p.Reads))
	for _, op := range p.Reads {
		if op.Uncommitted {
			continue
		}
		if op.From < op.Next {
			ranges = append(ranges, offsetRange{op.From, op.Next})
		}
		if op.Final {
			p.addFinal(op)
		}
	}
	for _, look := range p.Looks {
		slices.SortStableFunc(look.Reads, func(a, b *model.Op) int { return cmp.Compare(a.From, b.From) })
	}
	slices.SortFunc(ranges, func(a, b offsetRange) int { return cmp.Compare(a.from, b.from) })
	for _, r := range ranges {
		if last := len(p.covered) - 1; last >= 0 && r.from <= p.covered[last].next {
			p.covered[last].next = max(p.covered[last].next, r.next)
		} else {
			p.covered = append(p.covered, r)
		}
	}
}

func (p *Partition) addFinal(op *model.Op) {
	i := slices.IndexFunc(p.Looks, func(l *FinalLook) bool { return l.Last.Client == op.Client })
	if i < 0 {
		i = len(p.Looks)
		p.Looks = append(p.Looks, &FinalLook{First: op})
	}
	look := p.Looks[i]
	look.Reads = append(look.Reads, op)
	look.Last = op
	look.Next = max(look.Next, op.From, op.Next)
	look.End = max(look.End, look.Next, op.End)
}

// findMisses notes, for each slot, the first reads that lacked it.
func (p *Partition) findMisses() {
	for _, op := range p.Reads {
		// Until fates are settled, only a committed read says anything by lacking a record.
		if !op.Uncommitted {
			for s := range p.passedOver(op) {
				s.missedBy(op, PassedOver)
			}
		}
	}
	for _, op := range p.Restores {
		for _, s := range p.Between(0, op.From) {
			s.missedBy(op, BelowStart)
		}
	}
	for _, look := range p.Looks {
		var next int64
		for _, op := range look.Reads {
			for _, s := range p.Between(next, op.From) {
				s.missedBy(op, BelowStart)
			}
			next = max(next, op.From, op.Next)
		}
		for _, s := range p.From(look.End) {
			splitsBatch := s.ImpliedBy != nil && s.ImpliedBy.Offset < look.End
			if splitsBatch || s.Witness().Return < look.Last.Call {
				s.missedBy(look.Last, BeyondEnd)
			}
		}
	}
}

// passedOver yields the slots within the range of a read that it lacks.
func (p *Partition) passedOver(op *model.Op) iter.Seq[*Slot] {
	byOffset := func(a, b model.Record) int { return cmp.Compare(a.Offset, b.Offset) }
	return func(yield func(*Slot) bool) {
		records := op.Records
		if !slices.IsSortedFunc(records, byOffset) {
			records = slices.SortedFunc(slices.Values(records), byOffset)
		}
		for _, s := range p.Between(op.From, op.Next) {
			for len(records) > 0 && records[0].Offset < s.Offset {
				records = records[1:]
			}
			has := len(records) > 0 && records[0].Offset == s.Offset
			replaced := has && s.Ack != nil && s.Ack.Return < op.Call && !SameRecord(&records[0], s.Record)
			if (!has || replaced) && !yield(s) {
				return
			}
		}
	}
}

func (s *Slot) missedBy(op *model.Op, how MissKind) { s.misses[how] = firstToReturn(s.misses[how], op) }

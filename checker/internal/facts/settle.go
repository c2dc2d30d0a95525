package facts

import (
	"slices"

	"github.com/oncesim/oncesim/model"
)

// settle decides how each transaction ended: by its client's word, or else by what readers saw. Left open, unknown
// outcomes would swamp Porcupine. It runs again when more records have found their sends, and keeps what it decided.
func (f *Facts) settle() {
	for _, p := range f.Partitions {
		p.date()
		p.findMisses()
		p.findUnplaced()
		for _, s := range p.Slots {
			if t := s.Txn(); t != nil {
				t.Shown = firstToReturn(t.Shown, s.Shown)
			}
		}
	}
	for _, t := range f.Txns {
		switch {
		case t.Fate != Open:
		case t.Refused():
			t.Fate = Aborted
		case t.Acknowledged() || t.Shown != nil:
			t.Fate = Committed
		}
	}
	// An abort takes away an excuse for the records that it would have superseded, whose absence may then prove
	// another abort.
	for f.findAborts() {
	}
	for _, cur := range f.Cursors {
		cur.settle()
	}
	for _, p := range f.Partitions {
		f.weighUncommittedReads(p)
	}
}

func (p *Partition) findUnplaced() {
	p.unplaced, p.sizes = nil, nil
	for _, snd := range p.Sends {
		for i := range snd.Records {
			if r := &snd.Records[i]; r.Slot == nil && snd.Outcome != model.Failed {
				p.unplaced = append(p.unplaced, r)
			}
		}
	}
}

// findAborts settles the transactions that a committed reader passed over, and reports whether there were any.
func (f *Facts) findAborts() (found bool) {
	for _, p := range f.Partitions {
		f.weighMisses(p)
		for _, s := range p.Slots {
			if t := s.Txn(); t != nil && t.Fate == Open && s.absent && s.Miss == PassedOver {
				t.Fate, t.Hidden = Aborted, s
				found = true
			}
		}
	}
	return found
}

// weighUncommittedReads holds readers at read_uncommitted to the records that turned out to be committed.
func (f *Facts) weighUncommittedReads(p *Partition) {
	missed := false
	for _, op := range p.Reads {
		if !op.Uncommitted {
			continue
		}
		for s := range p.passedOver(op) {
			if s.Fate() == Committed {
				s.missedBy(op, PassedOver)
				missed = true
			}
		}
	}
	if missed {
		f.weighMisses(p)
	}
}

// A Presence says whether committed readers get a sent record.
type Presence int

// A record is Visible if they get it, or did until it was removed by right.
const (
	Invisible Presence = iota
	PerhapsVisible
	Visible
)

// Presence says whether committed readers get the record in a slot.
func (f *Facts) Presence(s *Slot) Presence {
	switch fate := s.Fate(); {
	case s.Shown != nil:
		return Visible
	case fate == Aborted || s.Usurper != nil || s.absent:
		return Invisible
	case fate == Committed:
		return Visible
	}
	return PerhapsVisible
}

// UnplacedPresence is Presence for a sent record that has no slot.
func (f *Facts) UnplacedPresence(r *Sent) Presence {
	switch {
	case !f.mayLieUnseen(r, 0):
		return Invisible
	case r.Send.Fate() == Committed && r.Send.Outcome == model.OK:
		return Visible
	}
	return PerhapsVisible
}

// MayHoldUnseen reports whether a record like r may have been committed to p at an offset that nobody recorded.
func (f *Facts) MayHoldUnseen(p *Partition, r *model.Record) bool {
	return slices.ContainsFunc(p.unplaced, func(s *Sent) bool {
		return SameRecord(s.Record, r) && f.mayLieUnseen(s, 0)
	})
}

func (f *Facts) mayHoldAnyUnseen(p *Partition) bool {
	return slices.ContainsFunc(p.unplaced, func(r *Sent) bool { return f.mayLieUnseen(r, 0) })
}

package facts

import (
	"slices"
	"sort"
	"time"

	"github.com/oncesim/oncesim/model"
)

// settle decides how each transaction ended: by its client's word, or else by
// what readers saw. Left open, unknown outcomes would swamp Porcupine.
func (f *Facts) settle() {
	for _, p := range f.Partitions {
		for _, s := range p.Slots {
			if t := s.Txn(); t != nil && s.Shown != nil && !s.Guessed && (t.Shown == nil || s.Shown.Return < t.Shown.Return) {
				t.Shown = s.Shown
			}
		}
	}
	for _, t := range f.Txns {
		switch {
		case t.Refused():
			t.Fate = Aborted
		case t.Acknowledged() || t.Shown != nil:
			t.Fate = Committed
		}
	}
	// An abort takes away an excuse for the records that it would have
	// superseded, whose absence may then prove another abort.
	for again := true; again; {
		again = false
		for _, p := range f.Partitions {
			p.findSuperseded()
			for _, s := range p.Slots {
				if t := s.Txn(); t != nil && t.Fate == Open && !s.Guessed && s.Miss == PassedOver && f.Absent(s) {
					t.Fate, t.Hidden, again = Aborted, s, true
				}
			}
		}
	}
	for _, cur := range f.Cursors {
		for _, fetch := range cur.Fetches {
			o := cur.Writer(fetch, AnyWriter)
			if o != nil && o.Txn != nil && o.Txn.Fate == Open && cur.Writer(fetch, func(other *OffsetCommit) bool { return other != o }) == nil {
				o.Txn.Fate, o.Txn.Shown = Committed, fetch.Op
			}
		}
	}
}

// Writer returns the last commit that can be behind a fetched offset and
// matches, or nil.
func (cur *Cursor) Writer(fetch CursorFetch, matches func(*OffsetCommit) bool) *OffsetCommit {
	writers := cur.ByOffset[fetch.Offset]
	called := sort.Search(len(writers), func(i int) bool { return writers[i].Call > fetch.Op.Return })
	for _, o := range slices.Backward(writers[:called]) {
		if o.Fate() != Aborted && (o.Txn == nil || o.Txn.Commit.Call <= fetch.Op.Return) && matches(o) {
			return o
		}
	}
	return nil
}

func AnyWriter(*OffsetCommit) bool { return true }

// findSuperseded works out when compaction became free to drop each record.
func (p *Partition) findSuperseded() {
	if !p.Config.Compact {
		return
	}
	earliest := map[string]time.Duration{}
	note := func(key []byte, t time.Duration) {
		if old, ok := earliest[string(key)]; !ok || t < old {
			earliest[string(key)] = t
		}
	}
	// A record that nobody saw may have lain anywhere before it too was dropped.
	for _, snd := range p.Sends {
		for _, r := range snd.Records {
			if r.Slot == nil && snd.Fate() != Aborted {
				note(r.Key, snd.VisibleFrom())
			}
		}
	}
	for _, s := range slices.Backward(p.Slots) {
		s.SupersededAt = Never
		if t, ok := earliest[string(s.Key)]; ok {
			s.SupersededAt = t
		}
		switch {
		case s.Owner == nil || s.Guessed:
			// Nothing is known of what else its writer wrote.
			s.SupersededAt = 0
			note(s.Key, 0)
		case s.Fate() != Aborted:
			note(s.Key, s.Owner.Send.VisibleFrom())
		}
	}
}

// Absent reports whether a read lacked s although nothing can have removed it.
func (f *Facts) Absent(s *Slot) bool {
	if s.Missed == nil {
		return false
	}
	if s.Miss == BeyondEnd {
		return true
	}
	config, at := s.Partition.Config, s.Missed.Return
	if config.Compact && (s.SupersededAt <= at || s.Value == nil && f.Outlasts(s.sentAt(), at, config.DeleteRetentionMs)) {
		return false
	}
	return s.Miss == PassedOver || !f.deletable(s, at)
}

// deletable reports whether the start of the log can have passed s by then.
func (f *Facts) deletable(s *Slot, at time.Duration) bool {
	config := s.Partition.Config
	if config.RetentionBytes > 0 || config.RetentionMs == 1 || config.RetentionMs > 0 && f.Outlasts(s.sentAt(), at, config.RetentionMs) {
		return true
	}
	for _, op := range slices.Backward(s.Partition.deletes) {
		if op.Call <= at && (op.Offset > s.Offset || op.Offset == -1) {
			return true
		}
	}
	return false
}

// sentAt is no later than the time that the record was appended.
func (s *Slot) sentAt() time.Duration {
	if s.Owner == nil || s.Guessed {
		return 0
	}
	return s.Owner.Send.Call
}

// A Presence says whether committed readers get a sent record.
type Presence int

const (
	Invisible Presence = iota
	PerhapsVisible
	Visible
)

func (f *Facts) Presence(s *Slot) Presence {
	switch fate := s.Fate(); {
	case s.Shown != nil:
		return Visible
	case fate == Aborted || s.Usurper != nil || f.Absent(s):
		return Invisible
	case fate == Committed:
		return Visible
	}
	return PerhapsVisible
}

// UnplacedPresence is presence for a send's records that nobody located.
func (s *Send) UnplacedPresence() Presence {
	p := s.Partition
	switch fate := s.Fate(); {
	case fate == Aborted:
		return Invisible
	case !p.Config.Compact && len(p.Looks) > 0 && p.Looks[0].Reads[0].From == 0 && p.Looks[0].Next == p.Looks[0].End:
		return Invisible
	case fate == Committed && s.Outcome == model.OK:
		return Visible
	}
	return PerhapsVisible
}

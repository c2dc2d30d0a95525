package checker

import (
	"slices"
	"sort"
	"time"

	"github.com/oncesim/oncesim/model"
)

// settle decides how each transaction ended: by its client's word, or else by
// what readers saw. Left open, unknown outcomes would swamp Porcupine.
func (f *facts) settle() {
	for _, p := range f.partitions {
		for _, s := range p.slots {
			if t := s.txn(); t != nil && s.shown != nil && !s.guessed && (t.shown == nil || s.shown.Return < t.shown.Return) {
				t.shown = s.shown
			}
		}
	}
	for _, t := range f.txns {
		switch {
		case t.refused():
			t.fate = aborted
		case t.acknowledged() || t.shown != nil:
			t.fate = committed
		}
	}
	// An abort takes away an excuse for the records that it would have
	// superseded, whose absence may then prove another abort.
	for again := true; again; {
		again = false
		for _, p := range f.partitions {
			p.findSuperseded()
			for _, s := range p.slots {
				if t := s.txn(); t != nil && t.fate == open && !s.guessed && s.miss == passedOver && f.absent(s) {
					t.fate, t.hidden, again = aborted, s, true
				}
			}
		}
	}
	for _, cur := range f.cursors {
		for _, fetch := range cur.fetches {
			o := cur.writer(fetch, anyWriter)
			if o != nil && o.txn != nil && o.txn.fate == open && cur.writer(fetch, func(other *offsetCommit) bool { return other != o }) == nil {
				o.txn.fate, o.txn.shown = committed, fetch.op
			}
		}
	}
}

// writer returns the last commit that can be behind a fetched offset and
// matches, or nil.
func (cur *cursor) writer(fetch cursorFetch, matches func(*offsetCommit) bool) *offsetCommit {
	writers := cur.byOffset[fetch.offset]
	called := sort.Search(len(writers), func(i int) bool { return writers[i].call > fetch.op.Return })
	for _, o := range slices.Backward(writers[:called]) {
		if o.fate() != aborted && (o.txn == nil || o.txn.commit.call <= fetch.op.Return) && matches(o) {
			return o
		}
	}
	return nil
}

func anyWriter(*offsetCommit) bool { return true }

// findSuperseded works out when compaction became free to drop each record.
func (p *partition) findSuperseded() {
	if !p.config.Compact {
		return
	}
	earliest := map[string]time.Duration{}
	note := func(key []byte, t time.Duration) {
		if old, ok := earliest[string(key)]; !ok || t < old {
			earliest[string(key)] = t
		}
	}
	// A record that nobody saw may have lain anywhere before it too was dropped.
	for _, snd := range p.sends {
		for _, r := range snd.records {
			if r.slot == nil && snd.fate() != aborted {
				note(r.Key, snd.visibleFrom())
			}
		}
	}
	for _, s := range slices.Backward(p.slots) {
		s.supersededAt = never
		if t, ok := earliest[string(s.Key)]; ok {
			s.supersededAt = t
		}
		switch {
		case s.owner == nil || s.guessed:
			// Nothing is known of what else its writer wrote.
			s.supersededAt = 0
			note(s.Key, 0)
		case s.fate() != aborted:
			note(s.Key, s.owner.send.visibleFrom())
		}
	}
}

// absent reports whether a read lacked s although nothing can have removed it.
func (f *facts) absent(s *slot) bool {
	if s.missed == nil {
		return false
	}
	if s.miss == beyondEnd {
		return true
	}
	config, at := s.partition.config, s.missed.Return
	if config.Compact && (s.supersededAt <= at || s.Value == nil && f.outlasts(s.sentAt(), at, config.DeleteRetentionMs)) {
		return false
	}
	return s.miss == passedOver || !f.deletable(s, at)
}

// deletable reports whether the start of the log can have passed s by then.
func (f *facts) deletable(s *slot, at time.Duration) bool {
	config := s.partition.config
	if config.RetentionBytes > 0 || config.RetentionMs == 1 || config.RetentionMs > 0 && f.outlasts(s.sentAt(), at, config.RetentionMs) {
		return true
	}
	for _, op := range slices.Backward(s.partition.deletes) {
		if op.Call <= at && (op.Offset > s.offset || op.Offset == -1) {
			return true
		}
	}
	return false
}

// sentAt is no later than the time that the record was appended.
func (s *slot) sentAt() time.Duration {
	if s.owner == nil || s.guessed {
		return 0
	}
	return s.owner.send.call
}

// A presence says whether committed readers get a sent record.
type presence int

const (
	invisible presence = iota
	perhapsVisible
	visible
)

func (f *facts) presence(s *slot) presence {
	switch fate := s.fate(); {
	case s.shown != nil:
		return visible
	case fate == aborted || s.usurper != nil || f.absent(s):
		return invisible
	case fate == committed:
		return visible
	}
	return perhapsVisible
}

// unplacedPresence is presence for a send's records that nobody located.
func (s *send) unplacedPresence() presence {
	p := s.partition
	switch fate := s.fate(); {
	case fate == aborted:
		return invisible
	case !p.config.Compact && len(p.looks) > 0 && p.looks[0].reads[0].From == 0 && p.looks[0].next == p.looks[0].end:
		return invisible
	case fate == committed && s.outcome == model.OK:
		return visible
	}
	return perhapsVisible
}

package checker

import (
	"slices"

	"github.com/oncesim/oncesim/model"
)

// attribute finds the sends behind the records that were read at offsets which
// no acknowledgement named. Of several equal sends it takes the most innocent.
func (f *facts) attribute(p *partition) {
	orphans := slices.DeleteFunc(slices.Clone(p.slots), func(s *slot) bool { return s.owner != nil })
	if len(orphans) == 0 {
		return
	}
	type candidates struct{ unplaced, placed []*sent }
	content := func(r *model.Record) model.Digest { return model.Message{Key: r.Key, Value: r.Value}.Digest() }
	alike := make(map[model.Digest]*candidates, len(orphans))
	for _, s := range orphans {
		alike[content(s.Record)] = &candidates{}
	}
	for _, snd := range p.sends {
		for i := range snd.records {
			r := &snd.records[i]
			switch c := alike[content(r.Record)]; {
			case c == nil:
			case r.slot == nil:
				c.unplaced = append(c.unplaced, r)
			default:
				c.placed = append(c.placed, r)
			}
		}
	}
	for _, s := range orphans {
		c := alike[content(s.Record)]
		best, ties := f.likeliest(s, c.unplaced)
		if best == nil || f.blame(s, best) > 0 {
			best, ties = f.likeliest(s, c.unplaced, c.placed)
		}
		if best == nil {
			continue
		}
		s.guessed = ties > 1 && f.blame(s, best) == 0
		if best.slot == nil {
			i := slices.Index(c.unplaced, best)
			c.unplaced, c.placed = slices.Delete(c.unplaced, i, i+1), append(c.placed, best)
		}
		best.own(s)
	}
}

// likeliest returns the first of the least blameworthy sends that can be
// behind s, and how many are as good.
func (f *facts) likeliest(s *slot, lists ...[]*sent) (best *sent, ties int) {
	least := 0
	for _, list := range lists {
		for _, r := range list {
			if r.send.call > s.firstRead.Return || !sameRecord(r.Record, s.Record) {
				continue
			}
			switch blame := f.blame(s, r); {
			case best == nil || blame < least:
				best, least, ties = r, blame, 1
			case blame == least:
				ties++
			}
		}
	}
	return best, ties
}

// blame counts the promises that would be broken if r were behind s.
func (f *facts) blame(s *slot, r *sent) int {
	n := 0
	if r.slot != nil && !f.mayRepeat(r.send, s) {
		n++
	}
	if t := r.send.txn; r.send.outcome == model.Failed || s.shown != nil && t != nil && (t.refused() || t.commit.call > s.shown.Return) {
		n++
	}
	return n
}

// mayRepeat reports whether the partition was free to take a retry of snd as a
// new batch at s.
func (f *facts) mayRepeat(snd *send, s *slot) bool {
	expiry := f.header.ProducerExpiryMs
	return snd.op.NonIdempotent || expiry > 0 && f.outlasts(snd.call, s.knownAt, expiry)
}

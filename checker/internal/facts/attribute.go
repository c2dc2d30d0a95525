package facts

import (
	"slices"

	"github.com/oncesim/oncesim/model"
)

// attribute finds the sends behind the records that were read at offsets which
// no acknowledgement named. Of several equal sends it takes the most innocent.
func (f *Facts) attribute(p *Partition) {
	orphans := slices.DeleteFunc(slices.Clone(p.Slots), func(s *Slot) bool { return s.Owner != nil })
	if len(orphans) == 0 {
		return
	}
	type candidates struct{ unplaced, placed []*Sent }
	content := func(r *model.Record) model.Digest { return model.Message{Key: r.Key, Value: r.Value}.Digest() }
	alike := make(map[model.Digest]*candidates, len(orphans))
	for _, s := range orphans {
		alike[content(s.Record)] = &candidates{}
	}
	for _, snd := range p.Sends {
		for i := range snd.Records {
			r := &snd.Records[i]
			switch c := alike[content(r.Record)]; {
			case c == nil:
			case r.Slot == nil:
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
		s.Guessed = ties > 1 && f.blame(s, best) == 0
		if best.Slot == nil {
			i := slices.Index(c.unplaced, best)
			c.unplaced, c.placed = slices.Delete(c.unplaced, i, i+1), append(c.placed, best)
		}
		best.own(s)
	}
}

// likeliest returns the first of the least blameworthy sends that can be
// behind s, and how many are as good.
func (f *Facts) likeliest(s *Slot, lists ...[]*Sent) (best *Sent, ties int) {
	least := 0
	for _, list := range lists {
		for _, r := range list {
			if r.Send.Call > s.FirstRead.Return || !SameRecord(r.Record, s.Record) {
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
func (f *Facts) blame(s *Slot, r *Sent) int {
	n := 0
	if r.Slot != nil && !f.MayRepeat(r.Send, s) {
		n++
	}
	if t := r.Send.Txn; r.Send.Outcome == model.Failed || s.Shown != nil && t != nil && (t.Refused() || t.Commit.Call > s.Shown.Return) {
		n++
	}
	return n
}

// MayRepeat reports whether the partition was free to take a retry of snd as a
// new batch at s.
func (f *Facts) MayRepeat(snd *Send, s *Slot) bool {
	expiry := f.Header.ProducerExpiryMs
	return snd.Op.NonIdempotent || expiry > 0 && f.Outlasts(snd.Call, s.knownAt, expiry)
}

package facts

import (
	"cmp"
	"slices"

	"github.com/oncesim/oncesim/model"
)

// A record that was read at an offset which no acknowledgement named is an orphan. This file finds the sends behind the
// orphans. Where equal records leave a choice, the facts follow one Matching, and every check takes it as the truth.

// A candidate is one record of a send.
type candidate struct {
	send  *Send
	index int
}

func (c candidate) record() *Sent { return &c.send.Records[c.index] }

// An orphanage is the orphans of one partition, with the sent records that have the same contents.
type orphanage struct {
	*Partition
	orphans []*Slot
	alike   map[model.Digest][]candidate
}

func content(r *model.Record) model.Digest { return model.Message{Key: r.Key, Value: r.Value}.Digest() }

// attribute settles the history, finding the send behind each orphan on the way. Those that only one send can explain
// go first, so that all which is certain of the transactions is known before any choice is made.
func (f *Facts) attribute() {
	var doubtful []*orphanage
	for _, p := range f.Partitions {
		o := findOrphans(p)
		for _, s := range o.orphans {
			if all := o.candidates(s); len(all) == 1 && s.Owner == nil {
				o.give(s, all[0])
			} else {
				s.Ambiguous = len(all) > 1 && s.Owner == nil
			}
		}
		o.noteAmbiguous()
		if len(p.ambiguous) > 0 {
			doubtful = append(doubtful, o)
		}
	}
	f.settle()
	if len(doubtful) == 0 {
		return
	}
	for _, o := range doubtful {
		f.match(o)
		o.noteAmbiguous()
	}
	f.settle()
}

func findOrphans(p *Partition) *orphanage {
	o := &orphanage{Partition: p, alike: map[model.Digest][]candidate{}}
	for _, s := range p.Slots {
		if s.Owner == nil && len(p.Sends) > 0 {
			o.orphans = append(o.orphans, s)
			o.alike[content(s.Record)] = nil
		}
	}
	if len(o.orphans) == 0 {
		return o
	}
	for _, snd := range p.Sends {
		for i, r := range snd.Records {
			id := content(r.Record)
			if all, wanted := o.alike[id]; wanted {
				o.alike[id] = append(all, candidate{snd, i})
			}
		}
	}
	return o
}

func (o *orphanage) noteAmbiguous() {
	o.ambiguous = nil
	for _, s := range o.orphans {
		if !s.Ambiguous {
			continue
		}
		if o.ambiguous == nil {
			o.ambiguous = map[model.Digest]bool{}
		}
		o.ambiguous[content(s.Record)] = true
	}
}

// candidates returns the equal records that were sent before s was read, in order of call.
func (o *orphanage) candidates(s *Slot) []candidate {
	var all []candidate
	for _, c := range o.alike[content(s.Record)] {
		if c.send.Call <= s.FirstRead.Return && SameRecord(c.record().Record, s.Record) {
			all = append(all, c)
		}
	}
	return all
}

// layout returns the slots that c's batch takes if c is at s, with nil where nobody saw a record. It reports false if
// another record is in the way.
func (o *orphanage) layout(s *Slot, c candidate) ([]*Slot, bool) {
	base := s.Offset - int64(c.index)
	if base < 0 {
		return nil, false
	}
	slots := make([]*Slot, len(c.send.Records))
	for i, r := range c.send.Records {
		there := o.Between(base+int64(i), base+int64(i)+1)
		free := slices.IndexFunc(there, func(s *Slot) bool { return s.Owner == nil && SameRecord(s.Record, r.Record) })
		if free >= 0 {
			slots[i] = there[free]
		} else if len(there) > 0 {
			return nil, false
		}
	}
	slots[c.index] = s
	return slots, true
}

// give puts c at s, and the rest of its batch around it.
func (o *orphanage) give(s *Slot, c candidate) {
	slots, fits := o.layout(s, c)
	if !fits || c.send.Torn != nil {
		c.send.Torn = cmp.Or(c.send.Torn, s)
		c.record().own(s)
		return
	}
	for i, slot := range slots {
		r := &c.send.Records[i]
		if slot == nil {
			slot = &Slot{
				Record: r.Record, Partition: o.Partition, Offset: s.Offset + int64(i-c.index),
				ImpliedBy: s, KnownBy: s.KnownBy, SupersededAt: Never,
			}
			o.Slots = slices.Insert(o.Slots, len(o.Slots)-len(o.From(slot.Offset)), slot)
		}
		r.own(slot)
	}
}

// MayRepeat reports whether the partition was free to take a retry of snd as a new batch at s.
func (f *Facts) MayRepeat(snd *Send, s *Slot) bool {
	expiry := f.Header.ProducerExpiryMs
	return snd.Op.NonIdempotent || expiry > 0 && f.Outlasts(snd.Call, s.KnownBy.Return, expiry)
}

package facts

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/oncesim/oncesim/model"
)

// A record that was read at an offset which no acknowledgement named is an orphan. This file finds the sends behind the
// orphans. Where equal records leave a choice, the facts follow one Matching, and every check takes it as the truth.

// A Matching is one way to match orphans with equal sends. The zero value is the likeliest.
type Matching struct {
	// Withheld makes no choice, and leaves the orphans Ambiguous. A violation found so holds for every matching.
	Withheld bool
	// picks has the option taken at each choice. Beyond its end, that is the first.
	picks []int
}

// HadChoice reports whether the history allows another matching than the one taken.
func (f *Facts) HadChoice() bool { return len(f.options) > 0 }

// NextMatching steps through all matchings, from the zero value on. It reports false after the last.
func (f *Facts) NextMatching() (Matching, bool) {
	picks := make([]int, len(f.options))
	copy(picks, f.matching.picks)
	for i := range slices.Backward(picks) {
		if picks[i]+1 < f.options[i] {
			picks[i]++
			return Matching{picks: picks[:i+1]}, true
		}
	}
	return Matching{}, false
}

func (f *Facts) choose(options int) int {
	if options == 1 {
		return 0
	}
	f.options = append(f.options, options)
	if len(f.options) > len(f.matching.picks) {
		return 0
	}
	return f.matching.picks[len(f.options)-1]
}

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

// match gives each ambiguous orphan to a send that breaks no promise by being there, if there is one.
func (f *Facts) match(o *orphanage) {
	var miscounted map[model.Digest]bool
	if f.matching.Withheld {
		miscounted = f.miscounted(o)
	}
	room := findRoom(o.Partition)
	for _, s := range o.orphans {
		if !s.Ambiguous || f.matching.Withheld && !miscounted[content(s.Record)] {
			continue
		}
		var options []option
		for _, c := range o.candidates(s) {
			options = append(options, f.weigh(o, s, c, room[c.send]))
		}
		slices.SortStableFunc(options, option.compare)
		blameless := sort.Search(len(options), func(i int) bool { return options[i].blame > 0 })
		o.give(s, options[f.choose(max(1, blameless))].candidate)
	}
}

// An option is a candidate for a slot, with what speaks against it.
type option struct {
	candidate
	// blame counts the promises that it would break for certain.
	blame int
	// oddness is greater the less likely it is.
	oddness int
}

// compare puts first, of equally likely sends, the one that was acknowledged first.
func (a option) compare(b option) int {
	return cmp.Or(cmp.Compare(a.blame, b.blame), cmp.Compare(a.oddness, b.oddness), cmp.Compare(a.send.Return, b.send.Return))
}

func (f *Facts) weigh(o *orphanage, s *Slot, c candidate, room offsetRange) option {
	opt := option{candidate: c, blame: f.blame(s, c.record())}
	slots, fits := o.layout(s, c)
	if !fits {
		opt.blame++
	}
	repeats := c.record().Slot != nil
	outOfTurn := s.Offset < room.from || s.Offset >= room.next
	for _, odd := range []bool{repeats, slices.Contains(slots, nil), outOfTurn} {
		opt.oddness *= 2
		if odd {
			opt.oddness++
		}
	}
	return opt
}

// blame counts the promises that would be broken if r were at s, whatever the rest of its batch does.
func (f *Facts) blame(s *Slot, r *Sent) int {
	snd, n := r.Send, 0
	for _, broken := range []bool{
		r.Slot != nil && !f.MayRepeat(snd, s),
		snd.Outcome == model.Failed,
		snd.Call > s.KnownBy.Return,
		s.Shown != nil && (snd.Fate() == Aborted || snd.VisibleFrom() > s.Shown.Return),
		s.Shown == nil && s.absent && snd.Fate() == Committed,
	} {
		if broken {
			n++
		}
	}
	return n
}

// findRoom returns, for each send, the offsets between those of its client's located sends before and after it.
func findRoom(p *Partition) map[*Send]offsetRange {
	room := make(map[*Send]offsetRange, len(p.Sends))
	bound := map[*Client]int64{}
	for _, snd := range p.Sends {
		room[snd] = offsetRange{bound[snd.Client], math.MaxInt64}
		if s := snd.Records[0].Slot; s != nil {
			bound[snd.Client] = s.Offset
		}
	}
	clear(bound)
	for _, snd := range slices.Backward(p.Sends) {
		if next, ok := bound[snd.Client]; ok {
			room[snd] = offsetRange{room[snd].from, next}
		}
		if s := snd.Records[0].Slot; s != nil {
			bound[snd.Client] = s.Offset
		}
	}
	return room
}

// miscounted returns the contents for which no matching can work: there are more orphans than sends that can be
// behind them, or fewer than sends that must be.
func (f *Facts) miscounted(o *orphanage) map[model.Digest]bool {
	groups := map[model.Digest][]*Slot{}
	for _, s := range o.orphans {
		if s.Ambiguous {
			id := content(s.Record)
			groups[id] = append(groups[id], s)
		}
	}
	// Whether a record may lie unseen is asked here as if none of the orphans were it.
	o.ambiguous = nil
	wrong := map[model.Digest]bool{}
	for id, orphans := range groups {
		can, must := 0, 0
		for _, c := range o.alike[id] {
			r := c.record()
			if slices.ContainsFunc(orphans, func(s *Slot) bool { return f.MayRepeat(c.send, s) }) {
				can += len(orphans)
			} else if slices.ContainsFunc(orphans, func(s *Slot) bool { return f.blame(s, r) == 0 }) {
				can++
			}
			if r.Slot == nil && c.send.Outcome == model.OK && c.send.Fate() == Committed && !f.mayLieUnseen(r, 0) {
				must++
			}
		}
		wrong[id] = len(orphans) > can || len(orphans) < must
	}
	return wrong
}

// MayRepeat reports whether the partition was free to take a retry of snd as a new batch at s.
func (f *Facts) MayRepeat(snd *Send, s *Slot) bool {
	expiry := f.Header.ProducerExpiryMs
	return snd.Op.NonIdempotent || expiry > 0 && f.Outlasts(snd.Call, s.KnownBy.Return, expiry)
}

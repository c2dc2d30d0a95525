package facts

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/oncesim/oncesim/model"
)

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
	return cmp.Or(cmp.Compare(a.blame, b.blame), cmp.Compare(a.oddness, b.oddness),
		cmp.Compare(a.send.Return, b.send.Return))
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
		s.Shown != nil && (snd.Txn != nil && snd.Txn.Fate == Aborted || snd.VisibleFrom() > s.Shown.Return),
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

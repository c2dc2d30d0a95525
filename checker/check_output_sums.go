package checker

import (
	"math"
	"slices"

	"github.com/oncesim/oncesim/checker/internal/facts"
)

// checkSum rules out what arithmetic can, and leaves the rest to a replay.
func (r *repeatCheck) checkSum(k *keyTally, coalesced bool) {
	inputs := sourcesOf(k.want)
	terms := termsOf(inputs)
	least, most := float64(slices.Min(terms)), float64(slices.Max(terms))
	deletes := slices.ContainsFunc(inputs, func(s *Slot) bool { return s.Value == nil })
	uses := r.mostUses(k.subject, inputs)
	overflows := max(-least, most)*float64(uses) > math.MaxInt64
	for _, o := range k.certain {
		n, ok := decimal(o.Value)
		inBounds := least*float64(uses) <= float64(n) && float64(n) <= most*float64(uses)
		possible := ok && (overflows || inBounds && mayAddUpTo(n, terms, uses))
		if len(k.want) == 0 || !possible && (o.Value != nil || !deletes) {
			r.reportInvented(o)
			return
		}
	}
	switch {
	case deletes && !coalesced:
		r.checkDeleted(k)
	case deletes || overflows:
	case least == 0:
		r.checkNotTooLow(&series{k.want, k.outputs}, coalesced)
	case !coalesced:
		r.checkTotalReached(k, terms, uses)
	}
	r.checkByReplay(k, coalesced)
}

// termsOf returns each number that the inputs add once, and 0.
func termsOf(inputs []*Slot) []int64 {
	terms := []int64{0}
	for _, s := range inputs {
		terms = append(terms, number(s.Value))
	}
	slices.Sort(terms)
	return slices.Compact(terms)
}

// mayAddUpTo reports whether so many terms, each taken any number of times, can make a total. terms are sorted, and
// include 0. It gives the benefit of the doubt where the search would be long.
func mayAddUpTo(total int64, terms []int64, uses int) bool {
	const mostSteps = 1000
	steps := 0
	seen, sums := map[int64]bool{0: true}, []int64{0}
	for ; uses > 0 && len(sums) > 0 && !seen[total]; uses-- {
		steps += len(sums) * len(terms)
		if steps > mostSteps {
			return true
		}
		var next []int64
		for _, sum := range sums {
			for _, term := range terms {
				overshoots := terms[0] == 0 && sum+term > total
				if !overshoots && !seen[sum+term] {
					seen[sum+term] = true
					next = append(next, sum+term)
				}
			}
		}
		sums = next
	}
	return seen[total]
}

// checkDeleted demands a tombstone of a key that the input deletes.
func (r *repeatCheck) checkDeleted(k *keyTally) {
	i := slices.IndexFunc(k.want, func(e expectation) bool { return e.due && e.Value == nil })
	if i >= 0 && !slices.ContainsFunc(k.outputs, func(o *facts.Output) bool { return o.Value == nil }) {
		r.reportMissing(r.app, k.want[i])
	}
}

// checkTotalReached demands an output that holds every input of a partition at least once.
func (r *repeatCheck) checkTotalReached(k *keyTally, terms []int64, uses int) {
	for _, due := range bySource(r.app, (&series{want: k.want}).due()) {
		last := due[len(due)-1]
		holdsAll := func(o *facts.Output) bool {
			return mayAddUpTo(number(o.Value)-number(last.Value), terms, uses-len(due))
		}
		if !slices.ContainsFunc(k.outputs, holdsAll) {
			r.reportMissing(r.app, last)
			return
		}
	}
}

package checker

import (
	"cmp"
	"slices"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/model"
)

const promiseKeyOrder = "Within a partition, the results for one key keep the order of their input."

// checkResultOrder takes a key all of whose outputs are expected ones.
func (c *check) checkResultOrder(a *facts.App, k *keyTally) {
	switch {
	case len(k.want) < 2 || k.want[0].Key == nil || a.Order == model.AnyOrder:
		return
	case a.Order == model.KeyOrder:
		c.checkOrderOfKey(a, k)
		return
	case mayOvertake(k.outputs):
		return
	}
	for _, s := range k.series(a) {
		if a.Guarantee == model.AtLeastOnce {
			c.checkOrderAmongRepeats(a, s)
			c.checkFirstCopies(a, s)
			continue
		}
		sources := bySource(a, s.want)
		for _, outputs := range s.byPartition() {
			// A cache's own tombstones are no results.
			outputs = slices.DeleteFunc(outputs, func(o *facts.Output) bool {
				return !o.Certain || o.Value == nil && a.Spec.Merges && c.coalesced(a, k.topic)
			})
			c.checkInterleaving(a, sources, outputs, len(outputs) == len(s.want))
		}
	}
}

// mayOvertake reports whether outputs can be out of order through retries without sequence numbers, which Kafka allows.
func mayOvertake(outputs []*facts.Output) bool {
	unanswered := func(s *Send) bool { return s.Outcome != model.OK }
	for _, log := range runs(outputs, samePartition) {
		if slices.ContainsFunc(log, func(o *facts.Output) bool { return o.Send == nil || !o.Send.Op.NonIdempotent }) {
			continue
		}
		byCall := func(a, b *facts.Output) int { return cmp.Compare(a.Send.Call, b.Send.Call) }
		if !slices.IsSortedFunc(log, byCall) || slices.ContainsFunc(log[0].Send.Partition.Sends, unanswered) {
			return true
		}
	}
	return false
}

// maxInterleavings bounds the ways to deal equal results out to several input partitions that are followed at once.
const maxInterleavings = 256

// checkInterleaving demands that outputs take from each source in its order. Unless they are all there is, they may
// skip.
func (c *check) checkInterleaving(a *facts.App, sources [][]expectation, outputs []*facts.Output, all bool) {
	if len(outputs) < 2 || len(sources) == 1 && isSubsequence(outputs, sources[0]) {
		return
	}
	places := make([]resultPlaces, len(sources))
	for i, want := range sources {
		places[i] = placesOf(want)
	}
	digests := make([]model.Digest, len(outputs))
	for n, o := range outputs {
		digests[n] = o.Digest()
	}
	if dealsGreedily(places, digests, all) {
		return
	}
	// A way has, for each source, the number of its results that are used up.
	ways, pruned := [][]int{make([]int, len(sources))}, false
	for n, o := range outputs {
		var next [][]int
		for _, way := range ways {
			for i := range sources {
				if at, found := places[i].next(digests[n], way[i]); found && (!all || at == way[i]) {
					longer := slices.Clone(way)
					longer[i] = at + 1
					next = append(next, longer)
				}
			}
		}
		slices.SortFunc(next, slices.Compare)
		next = slices.CompactFunc(next, slices.Equal)
		switch {
		case len(next) > 0:
		case pruned:
			c.Undecided("application %q has too many equal results for key %s to tell their order",
				a.Name, show.Bytes(o.Key))
			return
		case all && n+1 < len(outputs):
			c.reportOvertaken(a, o, firstDue(sources, ways[0], outputs[n+1:]))
			return
		default:
			c.reportOvertaken(a, outputs[max(n-1, 0)], o)
			return
		}
		if len(next) > maxInterleavings {
			// The ways that have skipped least leave the most.
			slices.SortStableFunc(next, func(x, y []int) int { return cmp.Compare(total(x), total(y)) })
			next, pruned = next[:maxInterleavings], true
		}
		ways = next
	}
}

// resultPlaces says where each result stands among those of one source. It is sorted.
type resultPlaces []resultPlace

type resultPlace struct {
	result model.Digest
	at     int
}

func (a resultPlace) compare(b resultPlace) int {
	if a.result != b.result {
		return cmp.Compare(a.result, b.result)
	}
	return a.at - b.at
}

func placesOf(want []expectation) resultPlaces {
	places := make(resultPlaces, len(want))
	for at, e := range want {
		places[at] = resultPlace{e.Digest(), at}
	}
	slices.SortFunc(places, resultPlace.compare)
	return places
}

// next returns the first place of a result, from the given one on.
func (p resultPlaces) next(result model.Digest, from int) (at int, found bool) {
	i, _ := slices.BinarySearchFunc(p, resultPlace{result, from}, resultPlace.compare)
	if i == len(p) || p[i].result != result {
		return 0, false
	}
	return p[i].at, true
}

// dealsGreedily gives each output to the source that skips least for it. That settles most keys, and above all those
// whose results are all equal, for which following every way costs the most. False proves nothing.
func dealsGreedily(places []resultPlaces, outputs []model.Digest, all bool) bool {
	way := make([]int, len(places))
	for _, digest := range outputs {
		best, skipped := -1, 0
		for i := range places {
			if at, found := places[i].next(digest, way[i]); found && (best < 0 || at-way[i] < skipped) {
				best, skipped = i, at-way[i]
			}
		}
		if best < 0 || all && skipped > 0 {
			return false
		}
		way[best] += skipped + 1
	}
	return true
}

// firstDue returns the first of the later outputs that could have come next.
func firstDue(sources [][]expectation, way []int, later []*facts.Output) *facts.Output {
	for _, o := range later {
		for i, want := range sources {
			if way[i] < len(want) && facts.SameBytes(want[way[i]].Value, o.Value) {
				return o
			}
		}
	}
	return later[0]
}

func total(way []int) (sum int) {
	for _, n := range way {
		sum += n
	}
	return sum
}

func isSubsequence(outputs []*facts.Output, want []expectation) bool {
	for _, e := range want {
		if len(outputs) > 0 && facts.SameBytes(outputs[0].Value, e.Value) {
			outputs = outputs[1:]
		}
	}
	return len(outputs) == 0
}

// checkOrderAmongRepeats demands that some copy of each result lies after some copy of the one before. A result whose
// copies are not all in one partition has no place in that order.
func (c *check) checkOrderAmongRepeats(a *facts.App, s *series) {
	home := map[model.Digest]*Partition{}
	for _, o := range s.outputs {
		p, seen := home[o.Digest()]
		if o.Slot == nil || seen && p != o.Slot.Partition {
			home[o.Digest()] = nil
		} else {
			home[o.Digest()] = o.Slot.Partition
		}
	}
	for _, outputs := range s.byPartition() {
		for _, want := range bySource(a, s.due()) {
			elsewhere := func(e expectation) bool { return home[e.Digest()] != outputs[0].Slot.Partition }
			c.checkContains(a, outputs, slices.DeleteFunc(slices.Clone(want), elsewhere), facts.SameBytes)
		}
	}
}

// checkFirstCopies demands that results first appear in their order, if no attempt at one can have been lost.
func (c *check) checkFirstCopies(a *facts.App, s *series) {
	if a.Spec.Stateful || a.MayHaveLostResults || !s.inOneLog() || len(bySource(a, s.want)) != 1 {
		return
	}
	seen, want := map[model.Digest]bool{}, s.want
	for i, o := range s.outputs {
		for len(want) > 0 && seen[want[0].Digest()] {
			want = want[1:]
		}
		if len(want) == 0 {
			return
		}
		if due := want[0].Digest(); !seen[o.Digest()] && o.Digest() != due {
			late := slices.IndexFunc(s.outputs[i:], func(o *facts.Output) bool { return o.Digest() == due })
			// If no copy of o follows, checkOrderAmongRepeats has said so.
			repeats := func(other *facts.Output) bool { return other.Digest() == o.Digest() }
			if late >= 0 && slices.ContainsFunc(s.outputs[i+late:], repeats) {
				c.reportOvertaken(a, o, s.outputs[i+late])
			}
			return
		}
		seen[o.Digest()] = true
	}
}

// checkContains demands that outputs, of one partition, have in order a value that satisfies each of want.
func (c *check) checkContains(
	a *facts.App, outputs []*facts.Output, want []expectation, satisfies func(got, want []byte) bool,
) {
	next := 0
	for _, e := range want {
		fits := func(o *facts.Output) bool { return satisfies(o.Value, e.Value) }
		i := slices.IndexFunc(outputs[next:], fits)
		if i >= 0 {
			next += i + 1
			continue
		}
		if early := slices.IndexFunc(outputs, fits); early >= 0 {
			c.reportOvertaken(a, outputs[early], outputs[next-1])
		}
		return
	}
}

func (c *check) reportOvertaken(a *facts.App, early, late *facts.Output) {
	c.ReportFunc(Reordered, promiseKeyOrder, func() Finding {
		return Found("Application %q put out %s before %s, against the order of their input.", a.Name, early, late).
			CiteOutput(early, "comes too early").CiteOutput(late, "comes too late")
	})
}

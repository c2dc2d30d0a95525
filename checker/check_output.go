package checker

import (
	"slices"
	"strconv"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/model"
)

const (
	promiseEachOnce = "Each committed input record takes effect in the output exactly once."
	promiseAtLeast  = "Each committed input record takes effect in the output, and repeats add only what they can give."
	promiseCorrect  = "The output is what the reference function makes of the committed input."
)

// checkOutput compares all that an application put out with all that it should have. It knows nothing of steps, so it
// also serves opaque applications.
func checkOutput(c *check) {
	for _, a := range c.Apps {
		c.Count(len(a.Produced))
		if a.Doubt != "" {
			c.Undecided("application %q cannot be judged: %s", a.Name, a.Doubt)
			continue
		}
		t := newTally(a)
		var repeats *repeatCheck
		if a.Guarantee == model.AtLeastOnce && a.Spec.Stateful {
			repeats = c.newRepeatCheck(a, t)
		}
		for _, k := range t.keys {
			switch {
			case repeats != nil && repeats.mayHaveChanged(k):
				repeats.checkKey(k)
			case c.coalesced(a, k.topic):
				c.checkLastResults(a, t, k)
			default:
				c.checkResults(a, t, k)
			}
		}
	}
}

// coalesced reports whether only the last result for each key need show: a cache skips the others, or compaction
// may have taken them unread.
func (c *check) coalesced(a *facts.App, topic string) bool {
	compacted := func(p *Partition) bool {
		look := p.WholeLook()
		return p.Config.Compact && (look == nil || int64(len(p.Slots)) < look.End)
	}
	return a.Coalesces || a.Opaque && slices.ContainsFunc(c.Topics[topic], compacted)
}

func (c *check) checkResults(a *facts.App, t *tally, k *keyTally) {
	switch {
	case a.Guarantee == model.AtLeastOnce:
	case a.Spec.Stateful && k.stray != nil && len(k.want) > 0 && len(k.certain) > len(k.want):
		c.reportTooMany(a, k, k.certain)
		return
	case k.surplus != nil:
		c.reportRepeat(a, t.messages[k.surplus.Digest()], k.surplus, k.certain)
		return
	}
	missing := t.missing(k)
	// A result that is missing because another stands in its place is one fault, not two.
	if missing != nil && (k.stray == nil || len(k.outputs) < len(k.want)) {
		c.reportMissing(a, *missing)
	}
	if k.stray != nil {
		c.reportStray(a, k.stray)
	} else if missing == nil {
		c.checkResultOrder(a, k)
		c.checkNotEarly(a, k)
	}
}

// checkNotEarly looks for a result that was there before any input that gives it.
func (c *check) checkNotEarly(a *facts.App, k *keyTally) {
	if a.Spec.Shared {
		return // which input gives which result is not known
	}
	first := make(map[model.Digest]*Slot, len(k.want))
	for _, e := range k.want {
		if e.source.Owner == nil {
			return
		}
		if s := first[e.Digest()]; s == nil || e.source.Owner.Send.Call < s.Owner.Send.Call {
			first[e.Digest()] = e.source
		}
	}
	for _, o := range k.certain {
		if source := first[o.Digest()]; madeBy(o) < source.Owner.Send.Call {
			c.ReportFunc(WrongOutput, promiseCorrect, func() Finding {
				return Found("Application %q put out %s before its input %s was sent.", a.Name, o, source).
					CiteOutput(o, "").CiteSlot(source, "sent only now")
			})
			return
		}
	}
}

// checkLastResults is for an application that may skip intermediate results.
func (c *check) checkLastResults(a *facts.App, t *tally, k *keyTally) {
	exactlyOnce := a.Guarantee != model.AtLeastOnce
	for _, s := range k.series(a) {
		if !c.checkLastResult(a, t, s) {
			return
		}
	}
	for _, o := range k.certain {
		switch n := t.messages[o.Digest()]; {
		case o.Value == nil && (a.Spec.Merges || n.want > 0):
			// A cache may pass on the tombstone of a window that it kept to itself.
		case n.want == 0:
			c.reportStray(a, o)
			return
		case exactlyOnce && n.certain > n.want && o != n.first:
			c.reportRepeat(a, n, o, k.certain)
			return
		}
	}
	if exactlyOnce {
		c.checkResultOrder(a, k)
	}
}

// checkLastResult reports whether it found nothing to say.
func (c *check) checkLastResult(a *facts.App, t *tally, s *series) bool {
	if len(s.want) == 0 {
		return true
	}
	// Partitions have no order among them, so the last of any input may be the last of any output.
	var lasts []*facts.Output
	for _, outputs := range runs(s.outputs, samePartition) {
		for _, o := range slices.Backward(outputs) {
			if o.Certain {
				lasts = append(lasts, o)
				break
			}
		}
	}
	remains := func(o *facts.Output) bool { return o.Slot == nil || o.Slot.Missed == nil }
	for _, want := range bySource(a, s.want) {
		e := want[len(want)-1]
		matches := func(o *facts.Output) bool { return facts.SameBytes(o.Value, e.Value) }
		// A tombstone may have come and expired unread, if the value before it is gone too.
		if e.Value == nil && !slices.ContainsFunc(lasts, remains) || slices.ContainsFunc(lasts, matches) {
			return true
		}
	}
	e := s.want[len(s.want)-1]
	if len(lasts) == 0 {
		c.reportMissing(a, e)
		return false
	}
	switch o := lasts[len(lasts)-1]; {
	case a.Spec.Counts && e.Value != nil && number(o.Value) > number(e.Value):
		c.ReportFunc(Duplicate, promiseEachOnce, func() Finding {
			return Found("Application %q counted input twice: it ends with %s, where the input gives %s.",
				a.Name, o, show.Bytes(e.Value)).
				CiteSlot(e.source, "the last input for this key").CiteOutput(o, "the count is too high")
		})
	case t.messages[o.Digest()].want > 0:
		c.reportMissing(a, e)
	default:
		c.reportStray(a, o)
	}
	return false
}

func samePartition(a, b *facts.Output) bool {
	if a.Slot == nil || b.Slot == nil {
		return a.Slot == b.Slot
	}
	return a.Slot.Partition == b.Slot.Partition
}

// number reads a decimal value. Anything else is 0.
func number(b []byte) int64 {
	n, _ := strconv.ParseInt(string(b), 10, 64)
	return n
}

package checker

import (
	"fmt"
	"slices"

	"github.com/oncesim/oncesim/model"
)

// sameSource finds two outputs that are annotated with one input record, but
// were not sent as parts of the same work.
func sameSource(outputs []*output) (first, second *output) {
	seen := map[model.Position]*output{}
	for _, o := range outputs {
		if o.record.Source == nil {
			continue
		}
		if before := seen[*o.record.Source]; before == nil {
			seen[*o.record.Source] = o
		} else if before.op != o.op && sameBytes(before.Key, o.Key) {
			return before, o
		}
	}
	return nil, nil
}

func (c *check) reportRepeat(a *app, n *messageTally, surplus *output, outputs []*output) {
	c.report(Duplicate, promiseEachOnce, func() finding {
		if n.want == 1 {
			return processedTwice(a, n.source, n.first, surplus)
		}
		if f, ok := repeatBySource(a, outputs); ok {
			return f
		}
		return found("Application %q put out %s more often than the %d times that its input gives.", a.Name, pair(surplus.Key, surplus.Value), n.want).
			citeOutput(surplus, "one too many")
	})
}

func (c *check) reportTooMany(a *app, k *keyTally, outputs []*output) {
	c.report(Duplicate, promiseEachOnce, func() finding {
		if f, ok := repeatBySource(a, outputs); ok {
			return f
		}
		last, e := outputs[len(outputs)-1], k.want[len(k.want)-1]
		return found("Application %q put out %d results for key %s, where its input gives %d, the last being %s.",
			a.Name, len(outputs), quote(a.spec.Subject(last.Key)), len(k.want), quote(e.Value)).
			citeSlot(e.source, "the last input for this key").citeOutput(last, "one too many")
	})
}

func repeatBySource(a *app, outputs []*output) (finding, bool) {
	first, second := sameSource(outputs)
	if first == nil {
		return finding{}, false
	}
	at := first.record.Source
	if in := a.inputAt[partitionID{at.Topic, at.Partition}]; in != nil {
		if records := in.between(at.Offset, at.Offset+1); len(records) > 0 {
			return processedTwice(a, records[0].slot, first, second), true
		}
	}
	return finding{}, false
}

func processedTwice(a *app, source *slot, first, second *output) finding {
	if second.op.Call < first.op.Call {
		first, second = second, first
	}
	results := fmt.Sprintf("it gave %s and %s", first, second)
	if first.slot != nil && second.slot != nil && first.Digest() == second.Digest() {
		results = fmt.Sprintf("its result is at %s and again at %s", place(first.slot.position()), place(second.slot.position()))
	}
	f := found("Application %q processed input %s twice: %s.", a.Name, place(source.position()), results).
		citeSlot(source, "the input").citeOutput(first, "its result").citeOutput(second, "and again")
	switch {
	case first.op.Kind == model.Effect:
		f.hint = "an effect outside Kafka is not undone by an abort, so it needs an idempotency key"
	case first.send != nil && first.send.txn == nil:
		f.hint = "the output was sent outside a transaction, so it does not commit together with the input offset"
	}
	return f
}

func (c *check) reportMissing(a *app, e expectation) {
	if a.Opaque && !c.whollyRead(a, e.Topic) {
		return
	}
	c.report(Lost, promiseEachOnce, func() finding {
		f := found("Application %q never put out %s in %s, the result of input %s.", a.Name, pair(e.Key, e.Value), e.Topic, place(e.source.position())).
			citeSlot(e.source, "the input")
		in := a.inputAt[e.source.partition.partitionID]
		for _, s := range a.steps {
			if s.certain && slices.ContainsFunc(s.offsets, func(o stepOffset) bool { return o.input == in && o.offset > e.source.offset }) {
				return f.cite(s.offsetsOp, "moves past it").citeEnd(s.txn)
			}
		}
		return f
	})
}

// whollyRead reports whether the final reads cover all that topic ever held,
// and leaves the check undecided if not.
func (c *check) whollyRead(a *app, topic string) bool {
	partial := func(p *partition) bool {
		return len(p.looks) == 0 || p.looks[0].next < p.looks[0].end || p.looks[0].reads[0].From > 0
	}
	if len(c.effects[topic]) == 0 && (len(c.topics[topic]) == 0 || slices.ContainsFunc(c.topics[topic], partial)) {
		c.undecided("output of application %q is missing, but %s was not read from offset 0 to its end", a.Name, topic)
		return false
	}
	return true
}

func (c *check) reportStray(a *app, o *output) {
	c.report(WrongOutput, promiseCorrect, func() finding {
		return found("Application %q put out %s, which its committed input does not give.", a.Name, o).citeOutput(o, "")
	})
}

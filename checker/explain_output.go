package checker

import (
	"fmt"
	"slices"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/model"
)

// sameSource finds two outputs that are annotated with one input record, but
// were not sent as parts of the same work.
func sameSource(outputs []*facts.Output) (first, second *facts.Output) {
	seen := map[model.Position]*facts.Output{}
	for _, o := range outputs {
		if o.Record.Source == nil {
			continue
		}
		if before := seen[*o.Record.Source]; before == nil {
			seen[*o.Record.Source] = o
		} else if before.Op != o.Op && facts.SameBytes(before.Key, o.Key) {
			return before, o
		}
	}
	return nil, nil
}

func (c *check) reportRepeat(a *facts.App, n *messageTally, surplus *facts.Output, outputs []*facts.Output) {
	c.ReportFunc(Duplicate, promiseEachOnce, func() Finding {
		if n.want == 1 {
			return c.processedTwice(a, n.source, n.first, surplus)
		}
		if f, ok := c.repeatBySource(a, outputs); ok {
			return f
		}
		return Found("Application %q put out %s more often than the %d times that its input gives.",
			a.Name, show.Pair(surplus.Key, surplus.Value), n.want).
			CiteOutput(surplus, "one too many")
	})
}

func (c *check) reportTooMany(a *facts.App, k *keyTally, outputs []*facts.Output) {
	c.ReportFunc(Duplicate, promiseEachOnce, func() Finding {
		if f, ok := c.repeatBySource(a, outputs); ok {
			return f
		}
		last, e := outputs[len(outputs)-1], k.want[len(k.want)-1]
		return Found("Application %q put out %d results for key %s, where its input gives %d, the last being %s.",
			a.Name, len(outputs), show.Bytes(a.Spec.Subject(last.Key)), len(k.want), show.Bytes(e.Value)).
			CiteSlot(e.source, "the last input for this key").CiteOutput(last, "one too many")
	})
}

func (c *check) repeatBySource(a *facts.App, outputs []*facts.Output) (Finding, bool) {
	first, second := sameSource(outputs)
	if first == nil {
		return Finding{}, false
	}
	at := first.Record.Source
	if in := a.InputAt[facts.PartitionID{Topic: at.Topic, Index: at.Partition}]; in != nil {
		if records := in.Between(at.Offset, at.Offset+1); len(records) > 0 {
			return c.processedTwice(a, records[0].Slot, first, second), true
		}
	}
	return Finding{}, false
}

func (c *check) processedTwice(a *facts.App, source *Slot, first, second *facts.Output) Finding {
	if second.Op.Call < first.Op.Call {
		first, second = second, first
	}
	results := fmt.Sprintf("it gave %s and %s", first, second)
	if first.Slot != nil && second.Slot != nil && first.Digest() == second.Digest() {
		results = fmt.Sprintf("its result is at %s and again at %s",
			show.Place(first.Slot.Position()), show.Place(second.Slot.Position()))
	}
	f := Found("Application %q processed input %s twice: %s.", a.Name, show.Place(source.Position()), results).
		CiteSlot(source, "the input").CiteOutput(first, "its result").CiteOutput(second, "and again")
	switch {
	case !startedOver(c.Facts, source, first, second):
	case first.Op.Kind == model.Effect:
		f.Hint = "an effect outside Kafka is not undone by an abort, so it needs an idempotency key"
	case first.Send != nil && first.Send.Txn == nil:
		f.Hint = "the output was sent outside a transaction, so it does not commit together with the input offset"
	}
	return f
}

// startedOver reports whether anything between two outputs shows a worker going back to their input. If not, it is
// the worker's own code that put out two.
func startedOver(f *Facts, source *Slot, first, second *facts.Output) bool {
	return first.Op.Client != second.Op.Client || slices.ContainsFunc(f.Ops, func(op *model.Op) bool {
		if op.Call > second.Op.Call || max(op.Call, op.Return) < first.Op.Call {
			return false
		}
		switch op.Kind {
		case model.Init, model.Abort:
			return true
		case model.Commit, model.CommitOffsets:
			return op.Outcome != model.OK
		case model.Read:
			ofInput := op.Topic == source.Partition.Topic && op.Partition == source.Partition.Index
			return ofInput && op != source.FirstRead && op.From <= source.Offset && source.Offset < op.Next
		default:
			return false
		}
	})
}

func (c *check) reportMissing(a *facts.App, e expectation) {
	if a.Opaque && !c.whollyRead(a, e.Topic) {
		return
	}
	c.ReportFunc(Lost, promiseEachOnce, func() Finding {
		f := Found("Application %q never put out %s in %s, the result of input %s.",
			a.Name, show.Pair(e.Key, e.Value), e.Topic, show.Place(e.source.Position())).
			CiteSlot(e.source, "the input"+expectedAs(a, e))
		in := a.InputAt[e.source.Partition.PartitionID]
		passes := func(o facts.StepOffset) bool { return o.Input == in && o.Offset > e.source.Offset }
		for _, s := range a.Steps {
			if s.Certain && slices.ContainsFunc(s.Offsets, passes) {
				return f.Cite(s.OffsetsOp, "moves past it").CiteEnd(s.Txn)
			}
		}
		return f
	})
}

// whollyRead reports whether the final reads cover all that topic ever held,
// and leaves the check undecided if not.
func (c *check) whollyRead(a *facts.App, topic string) bool {
	partial := func(p *Partition) bool { return !p.WhollyRead() }
	if len(c.Effects[topic]) == 0 && (len(c.Topics[topic]) == 0 || slices.ContainsFunc(c.Topics[topic], partial)) {
		c.Undecided("output of application %q is missing, but %s was not read from offset 0 to its end", a.Name, topic)
		return false
	}
	return true
}

// comparedAs and expectedAs spell out values that a user's own functions made, which may differ only near their end.
func comparedAs(a *facts.App, o *facts.Output) string {
	if a.Compared == nil {
		return ""
	}
	return "compared as " + show.Long(o.Value)
}

func expectedAs(a *facts.App, e expectation) string {
	if a.Compared == nil || show.Long(e.Value) == show.Bytes(e.Value) {
		return ""
	}
	return ", which should give " + show.Long(e.Value)
}

func (c *check) reportStray(a *facts.App, o *facts.Output) {
	c.ReportFunc(WrongOutput, promiseCorrect, func() Finding {
		return Found("Application %q put out %s, which its committed input does not give.", a.Name, o).
			CiteOutput(o, comparedAs(a, o))
	})
}

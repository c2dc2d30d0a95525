package checker

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/oncesim/oncesim/model"
)

const (
	promiseEachOnce = "Each committed input record takes effect in the output exactly once."
	promiseCorrect  = "The output is what the reference function makes of the committed input."
)

// checkOutput compares all that an application put out with all that it should
// have. It knows nothing of steps, so it also serves opaque applications.
func checkOutput(c *check) {
	for _, a := range c.apps {
		c.Ops += len(a.outputs)
		if a.doubt != nil {
			c.undecided("application %s consumed %s, and no read shows whether that was committed", a.Name, place(a.doubt.position()))
			continue
		}
		t := newTally(a)
		for _, k := range t.keys {
			if c.coalesced(a, k.topic) {
				c.checkLastResult(a, t, k)
			} else {
				c.checkResults(a, t, k)
			}
		}
	}
}

// A tally sets expected results against outputs, by key and by message.
type tally struct {
	keys     []*keyTally
	messages map[model.Digest]*messageTally
}

// A keyTally covers one topic and key, with all its windows.
type keyTally struct {
	topic   string
	want    []expectation
	outputs []*output
}

type expectation struct {
	*model.Message
	source *slot
	// due says that the source was consumed.
	due bool
}

type messageTally struct {
	want, due, certain, possible int
	source                       *slot
	first                        *output
}

func newTally(a *app) *tally {
	t := &tally{messages: make(map[model.Digest]*messageTally, len(a.outputs))}
	byKey := map[model.Digest]*keyTally{}
	get := func(m model.Message) (*keyTally, *messageTally) {
		keyID, id := model.Message{Topic: m.Topic, Key: a.spec.Subject(m.Key)}.Digest(), m.Digest()
		k, n := byKey[keyID], t.messages[id]
		if k == nil {
			k = &keyTally{topic: m.Topic}
			byKey[keyID], t.keys = k, append(t.keys, k)
		}
		if n == nil {
			n = &messageTally{}
			t.messages[id] = n
		}
		return k, n
	}
	for _, in := range a.inputs {
		for _, r := range in.records {
			for i := range r.results {
				k, n := get(r.results[i])
				due := r.slot.offset < in.consumed
				k.want, n.source = append(k.want, expectation{&r.results[i], r.slot, due}), r.slot
				n.want++
				if due {
					n.due++
				}
			}
		}
	}
	for _, o := range a.outputs {
		k, n := get(o.Message)
		k.outputs = append(k.outputs, o)
		n.possible++
	}
	return t
}

// coalesced reports whether only the last result for each key need show.
func (c *check) coalesced(a *app, topic string) bool {
	return a.Coalesces || a.Opaque && slices.ContainsFunc(c.topics[topic], func(p *partition) bool { return p.config.Compact })
}

func (c *check) checkResults(a *app, t *tally, k *keyTally) {
	repeatsAllowed := a.Guarantee == model.AtLeastOnce
	certain := slices.DeleteFunc(slices.Clone(k.outputs), func(o *output) bool { return !o.certain })
	var surplus, stray *output
	for _, o := range certain {
		n := t.messages[o.Digest()]
		n.certain++
		n.first = cmp.Or(n.first, o)
		if n.want == 0 {
			stray = cmp.Or(stray, o)
		} else if n.certain > n.want {
			surplus = cmp.Or(surplus, o)
		}
	}
	switch {
	case repeatsAllowed && a.spec.Stateful:
		// Repeats change the state, and so every later value.
		if due := slices.DeleteFunc(slices.Clone(k.want), func(e expectation) bool { return !e.due }); !a.spec.Windowed && len(k.outputs) < len(due) {
			c.reportMissing(a, due[len(due)-1])
		}
		return
	case repeatsAllowed:
	case a.spec.Stateful && len(k.want) > 0 && len(certain) > len(k.want):
		c.reportTooMany(a, k, certain)
		return
	case surplus != nil:
		c.reportRepeat(a, t.messages[surplus.Digest()], surplus, certain)
		return
	}
	for _, e := range k.want {
		n := t.messages[e.Digest()]
		if e.due && n.possible < n.due && (stray == nil || len(k.outputs) < len(k.want)) {
			c.reportMissing(a, e)
			break
		}
	}
	if stray != nil {
		c.reportStray(a, stray)
	}
}

// checkLastResult is for an application that may skip intermediate results.
func (c *check) checkLastResult(a *app, t *tally, k *keyTally) {
	last := map[string]*output{}
	for _, o := range k.outputs {
		if o.certain {
			last[string(o.Key)] = o
		}
	}
	repeatsAllowed := a.Guarantee == model.AtLeastOnce
	judged := map[string]bool{}
	for _, e := range slices.Backward(k.want) {
		if judged[string(e.Key)] {
			continue
		}
		judged[string(e.Key)] = true
		switch o := last[string(e.Key)]; {
		case o == nil && e.Value == nil || o != nil && sameBytes(o.Value, e.Value):
		case o != nil && a.spec.Counts && e.Value != nil && number(o.Value) > number(e.Value):
			if !repeatsAllowed {
				c.report(Duplicate, promiseEachOnce, func() finding {
					return found("Application %s counted input twice: it ends with %s, where the input gives %s.", a.Name, o, quote(e.Value)).
						citeSlot(e.source, "the last input for this key").citeOutput(o, "the count is too high")
				})
			}
			return
		case o == nil || t.messages[o.Digest()].want > 0:
			c.reportMissing(a, e)
		}
	}
	for _, o := range k.outputs {
		// A cache may pass on the tombstone of a window that it kept to itself.
		if o.certain && o.Value != nil && t.messages[o.Digest()].want == 0 && (!repeatsAllowed || !a.spec.Stateful) {
			c.reportStray(a, o)
			return
		}
	}
}

func number(b []byte) int64 {
	n, _ := strconv.ParseInt(string(b), 10, 64)
	return n
}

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
		return found("Application %s put out %s more often than the %d times that its input gives.", a.Name, pair(surplus.Key, surplus.Value), n.want).
			citeOutput(surplus, "one too many")
	})
}

func (c *check) reportTooMany(a *app, k *keyTally, outputs []*output) {
	c.report(Duplicate, promiseEachOnce, func() finding {
		if f, ok := repeatBySource(a, outputs); ok {
			return f
		}
		last, e := outputs[len(outputs)-1], k.want[len(k.want)-1]
		return found("Application %s put out %d results for key %s, where its input gives %d, the last being %s.",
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
	f := found("Application %s processed input %s twice, giving %s and %s.", a.Name, place(source.position()), first, second).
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
		f := found("Application %s never put out %s in %s, the result of input %s.", a.Name, pair(e.Key, e.Value), e.Topic, place(e.source.position())).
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
		c.undecided("output of application %s is missing, but %s was not read from offset 0 to its end", a.Name, topic)
		return false
	}
	return true
}

func (c *check) reportStray(a *app, o *output) {
	c.report(WrongOutput, promiseCorrect, func() finding {
		return found("Application %s put out %s, which its committed input does not give.", a.Name, o).citeOutput(o, "")
	})
}

package checker

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/model"
)

const (
	promiseEachOnce = "Each committed input record takes effect in the output exactly once."
	promiseCorrect  = "The output is what the reference function makes of the committed input."
)

// checkOutput compares all that an application put out with all that it should
// have. It knows nothing of steps, so it also serves opaque applications.
func checkOutput(c *check) {
	for _, a := range c.Apps {
		c.Count(len(a.Produced))
		if a.Doubt != nil {
			c.Undecided("application %q consumed %s, and no read shows whether that was committed", a.Name, show.Place(a.Doubt.Position()))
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
	outputs []*facts.Output
}

type expectation struct {
	*model.Message
	source *Slot
	// due says that the source was consumed.
	due bool
}

type messageTally struct {
	want, due, certain, possible int
	source                       *Slot
	first                        *facts.Output
}

func newTally(a *facts.App) *tally {
	t := &tally{messages: make(map[model.Digest]*messageTally, len(a.Produced))}
	byKey := map[model.Digest]*keyTally{}
	get := func(m model.Message) (*keyTally, *messageTally) {
		keyID, id := model.Message{Topic: m.Topic, Key: a.Spec.Subject(m.Key)}.Digest(), m.Digest()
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
	for _, in := range a.Sources {
		for _, r := range in.Records {
			for i := range r.Results {
				k, n := get(r.Results[i])
				due := r.Slot.Offset < in.Consumed
				k.want, n.source = append(k.want, expectation{&r.Results[i], r.Slot, due}), r.Slot
				n.want++
				if due {
					n.due++
				}
			}
		}
	}
	for _, o := range a.Produced {
		k, n := get(o.Message)
		k.outputs = append(k.outputs, o)
		n.possible++
	}
	return t
}

// coalesced reports whether only the last result for each key need show.
func (c *check) coalesced(a *facts.App, topic string) bool {
	return a.Coalesces || a.Opaque && slices.ContainsFunc(c.Topics[topic], func(p *Partition) bool { return p.Config.Compact })
}

func (c *check) checkResults(a *facts.App, t *tally, k *keyTally) {
	repeatsAllowed := a.Guarantee == model.AtLeastOnce
	certain := slices.DeleteFunc(slices.Clone(k.outputs), func(o *facts.Output) bool { return !o.Certain })
	var surplus, stray *facts.Output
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
	case repeatsAllowed && a.Spec.Stateful:
		// Repeats change the state, and so every later value.
		if due := slices.DeleteFunc(slices.Clone(k.want), func(e expectation) bool { return !e.due }); !a.Spec.Windowed && len(k.outputs) < len(due) {
			c.reportMissing(a, due[len(due)-1])
		}
		return
	case repeatsAllowed:
	case a.Spec.Stateful && stray != nil && len(k.want) > 0 && len(certain) > len(k.want):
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
func (c *check) checkLastResult(a *facts.App, t *tally, k *keyTally) {
	last := map[string]*facts.Output{}
	for _, o := range k.outputs {
		if o.Certain {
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
		case o == nil && e.Value == nil || o != nil && facts.SameBytes(o.Value, e.Value):
		case o != nil && a.Spec.Counts && e.Value != nil && number(o.Value) > number(e.Value):
			if !repeatsAllowed {
				c.ReportFunc(Duplicate, promiseEachOnce, func() Finding {
					return Found("Application %q counted input twice: it ends with %s, where the input gives %s.", a.Name, o, show.Bytes(e.Value)).
						CiteSlot(e.source, "the last input for this key").CiteOutput(o, "the count is too high")
				})
			}
			return
		case o == nil || t.messages[o.Digest()].want > 0:
			c.reportMissing(a, e)
		case o.Value == nil:
			c.reportStray(a, o)
		}
	}
	for _, o := range k.outputs {
		// A cache may pass on the tombstone of a window that it kept to itself.
		if o.Certain && o.Value != nil && t.messages[o.Digest()].want == 0 && (!repeatsAllowed || !a.Spec.Stateful) {
			c.reportStray(a, o)
			return
		}
	}
}

func number(b []byte) int64 {
	n, _ := strconv.ParseInt(string(b), 10, 64)
	return n
}

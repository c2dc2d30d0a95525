package checker

import (
	"cmp"
	"slices"

	"github.com/oncesim/oncesim/model"
)

const promiseProgress = "Once the faults have healed, every transaction ends and all work gets done."

// checkProgress looks for work that never finished, and keeps a history that
// shows nothing from passing.
func checkProgress(c *check) {
	c.Ops = len(c.ops)
	for _, p := range c.partitions {
		if i := slices.IndexFunc(p.looks, func(l *finalLook) bool { return l.next < l.end }); i >= 0 {
			c.report(Stuck, promiseProgress, func() finding { return hanging(p, p.looks[i]) })
		}
	}
	for _, op := range c.ops {
		if op.Kind == model.Stuck {
			c.report(Stuck, promiseProgress, func() finding {
				return found("%s did not finish after the faults healed: %s.", op.Client, cmp.Or(op.Error, "it gave up")).cite(op, "")
			})
		}
	}
	for _, a := range c.apps {
		c.checkConsumed(a)
	}
	c.checkSubstance()
}

func hanging(p *partition, look *finalLook) finding {
	f := found("Committed readers of %s get no further than offset %d, although the log ends at %d.", p, look.next, look.end)
	if rest := p.from(look.next); len(rest) > 0 && rest[0].offset == look.next {
		f = f.citeSlot(rest[0], "holds the last stable offset back").citeEnd(rest[0].txn())
	}
	return f.cite(look.last, "stops short")
}

func (c *check) checkConsumed(a *app) {
	if a.Opaque {
		return
	}
	for _, in := range a.inputs {
		rest := in.between(in.perhapsConsumed, int64(never))
		if len(rest) == 0 || len(in.partition.looks) == 0 || a.isTable(in.partition.topic) {
			continue
		}
		c.report(Stuck, promiseProgress, func() finding {
			return found("Application %q never consumed %s from %s on.", a.Name, plural(len(rest), "record"), place(rest[0].slot.position())).
				citeSlot(rest[0].slot, "committed, but never consumed")
		})
	}
}

func (c *check) checkSubstance() {
	works := func(t *txn) bool { return t.fate == committed && len(t.sends)+len(t.offsets) > 0 }
	stores := func(p *partition) bool {
		return slices.ContainsFunc(p.slots, func(s *slot) bool { return s.fate() == committed })
	}
	allows := func(op *model.Op) bool { return op.Kind == model.Access && op.Outcome == model.OK && !op.Denied }
	// An application may use no transactions, while its source aborts some.
	delivers := func(a *app) bool { return slices.ContainsFunc(a.outputs, func(o *output) bool { return o.certain }) }
	switch {
	case len(c.txns) > 0 && !slices.ContainsFunc(c.txns, works) && !slices.ContainsFunc(c.apps, delivers):
		c.undecided("no transaction committed, so the run shows nothing")
	case !slices.ContainsFunc(c.partitions, stores) && !slices.ContainsFunc(c.ops, allows):
		c.undecided("nothing was committed, so the run shows nothing")
	}
	for _, p := range c.partitions {
		unread := slices.ContainsFunc(p.sends, p.missesFinalReads)
		switch {
		case len(p.looks) == 0 && (unread || len(p.slots) > 0 && len(p.sends) > 0):
			c.undecided("%s was written to but has no final read, so a loss would not show", p)
		case unread:
			c.undecided("%s was written to after its final read, so a loss would not show", p)
		}
	}
	for _, a := range c.apps {
		switch {
		case len(a.outputs) > 0:
		case a.excusedAll || len(a.excused) > 0:
			c.undecided("application %q lost state to an expired changelog, and no other result is left to compare", a.Name)
		default:
			c.undecided("application %q put out nothing, so the run shows nothing", a.Name)
		}
	}
}

// missesFinalReads reports whether snd must be in the log, but began too late
// for any final look to show that it is.
func (p *partition) missesFinalReads(snd *send) bool {
	return snd.outcome == model.OK && snd.fate() == committed &&
		!slices.ContainsFunc(p.looks, func(l *finalLook) bool { return snd.call <= l.last.Return })
}

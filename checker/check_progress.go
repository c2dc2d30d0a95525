package checker

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/checker/plural"
	"github.com/oncesim/oncesim/model"
)

const promiseProgress = "Once the faults have healed, every transaction ends and all work gets done."

// checkProgress looks for work that never finished, and keeps a history that
// shows nothing from passing.
func checkProgress(c *check) {
	c.Count(len(c.Ops))
	for _, p := range c.Partitions {
		if i := slices.IndexFunc(p.Looks, func(l *facts.FinalLook) bool { return l.Next < l.End }); i >= 0 {
			c.ReportFunc(Stuck, promiseProgress, func() Finding { return hanging(p, p.Looks[i]) })
		}
	}
	for _, op := range c.Ops {
		if op.Kind == model.Stuck {
			c.ReportFunc(Stuck, promiseProgress, func() Finding {
				f := Found("%s did not finish after the faults healed: %s.", op.Client, cmp.Or(op.Error, "it gave up"))
				f.Hint = c.rewind()
				return f.Cite(op, "")
			})
		}
	}
	for _, a := range c.Apps {
		c.checkConsumed(a)
	}
	c.checkSubstance()
}

// rewind names a commit that took a group back for good, if there is one.
func (c *check) rewind() string {
	for _, a := range c.Apps {
		for _, in := range a.Sources {
			if in.Final.Op == nil || in.Final.Offset >= in.Consumed {
				continue
			}
			passed := false
			for _, s := range a.Steps {
				if passed && slices.Contains(s.Offsets, facts.StepOffset{Input: in, Offset: in.Final.Offset}) {
					return fmt.Sprintf("%s took group %s back from %s to %d, and nobody committed again",
						s.Client.Name, a.Group, show.Place(in.Partition.At(in.Consumed)), in.Final.Offset)
				}
				furthest := slices.Contains(s.Offsets, facts.StepOffset{Input: in, Offset: in.Consumed})
				passed = passed || furthest && s.LastCommit.Fate() == Committed
			}
		}
	}
	return ""
}

func hanging(p *Partition, look *facts.FinalLook) Finding {
	f := Found("Committed readers of %s get no further than offset %d, although the log ends at %d.",
		p, look.Next, look.End)
	if rest := p.From(look.Next); len(rest) > 0 && rest[0].Offset == look.Next {
		f = f.CiteSlot(rest[0], "holds the last stable offset back").CiteEnd(rest[0].Txn())
	}
	return f.Cite(look.Last, "stops short")
}

func (c *check) checkConsumed(a *facts.App) {
	for _, in := range a.Sources {
		rest := unconsumed(a, in)
		if len(rest) == 0 || len(in.Partition.Looks) == 0 || a.IsTable(in.Partition.Topic) {
			continue
		}
		c.ReportFunc(Stuck, promiseProgress, func() Finding {
			return Found("Application %q never consumed %s from %s on.",
				a.Name, plural.Of(len(rest), "record"), show.Place(rest[0].Slot.Position())).
				CiteSlot(rest[0].Slot, "committed, but never consumed")
		})
	}
}

// unconsumed returns the input that lies beyond an application's offsets.
func unconsumed(a *facts.App, in *facts.Input) []facts.InputRecord {
	if !a.Opaque {
		return in.Between(in.PerhapsConsumed, int64(facts.Never))
	}
	// Nothing says when an opaque application commits, except that exactly once it does so with its results.
	if in.Final.Op == nil || a.Guarantee == model.AtLeastOnce {
		return nil
	}
	rest := in.Between(in.Final.Offset, int64(facts.Never))
	if !slices.ContainsFunc(rest, func(r facts.InputRecord) bool { return len(r.Results) > 0 }) {
		return nil
	}
	return rest
}

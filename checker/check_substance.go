package checker

import (
	"slices"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/model"
)

// checkSubstance keeps a history from passing if it shows nothing, or stops before a fault would show.
func (c *check) checkSubstance() {
	works := func(t *Txn) bool { return t.Fate == Committed && len(t.Sends)+len(t.Offsets) > 0 }
	stores := func(p *Partition) bool {
		return slices.ContainsFunc(p.Slots, func(s *Slot) bool { return s.Fate() == Committed })
	}
	allows := func(op *model.Op) bool { return op.Kind == model.Access && op.Outcome == model.OK && !op.Denied }
	switch {
	// An application may use no transactions, while its source aborts some.
	case len(c.Txns) > 0 && !slices.ContainsFunc(c.Txns, works) && !slices.ContainsFunc(c.Apps, delivers):
		c.Undecided("no transaction committed, so the run shows nothing")
	case !slices.ContainsFunc(c.Partitions, stores) && !slices.ContainsFunc(c.Ops, allows):
		c.Undecided("nothing was committed, so the run shows nothing")
	}
	for _, p := range c.Partitions {
		written := slices.ContainsFunc(p.Sends, func(s *Send) bool { return s.Outcome != model.Failed })
		switch {
		case len(p.Looks) == 0 && written:
			c.Undecided("%s was written to but has no final read, so a loss would not show", p)
		case slices.ContainsFunc(p.Sends, missesFinalReads):
			c.Undecided("%s was written to after its final read, so a loss would not show", p)
		}
	}
	for _, a := range c.Apps {
		c.checkAppSubstance(a)
	}
}

// delivers reports whether an application put something out, or has no output for the checker to look at.
func delivers(a *facts.App) bool {
	return len(a.Sinks()) == 0 || slices.ContainsFunc(a.Produced, func(o *facts.Output) bool { return o.Certain })
}

// missesFinalReads reports whether snd was acknowledged, but came too late for any final look to show its fate.
func missesFinalReads(snd *Send) bool {
	last := snd.Records[len(snd.Records)-1].Slot
	shows := func(look *facts.FinalLook) bool {
		return snd.Return < look.Last.Call || last != nil && last.Offset < look.Next
	}
	return snd.Outcome == model.OK && snd.Fate() != Aborted && !slices.ContainsFunc(snd.Partition.Looks, shows)
}

func (c *check) checkAppSubstance(a *facts.App) {
	if a.Unpredictable != "" {
		c.Undecided("some results of application %q cannot be predicted: %s", a.Name, a.Unpredictable)
	}
	// One of several may have nothing to do, as one that writes only dead letters.
	if len(a.Produced) == 0 && !slices.ContainsFunc(c.Apps, delivers) {
		c.Undecided("application %q put out nothing, so the run shows nothing", a.Name)
	}
	for _, in := range a.Sources {
		if p := in.Partition; len(p.Looks) == 0 && (len(p.Slots) > 0 || !a.Opaque && in.PerhapsConsumed > 0) {
			c.Undecided("%s has no final read, so input that application %q left out would not show", p, a.Name)
		}
		unconfirmed := in.Final.Op == nil || len(in.Between(in.Final.Offset, in.PerhapsConsumed)) > 0
		if unconfirmed && endsInDoubt(a, in) {
			c.Undecided("group %s may not have consumed %s: its last commit got no answer, and no final fetch shows it",
				a.Group, in.Partition)
		}
	}
	for _, topic := range a.Sinks() {
		for _, p := range c.Topics[topic] {
			// Where the sends are recorded, they tell what the reads do not.
			if !p.Recorded && !p.WhollyRead() {
				c.Undecided("%s was not read from offset 0 to its end, so surplus output of %q would not show",
					p, a.Name)
			}
		}
	}
}

// endsInDoubt reports whether nothing shows that the application's furthest commit in an input took effect.
func endsInDoubt(a *facts.App, in *facts.Input) bool {
	furthest := facts.StepOffset{Input: in, Offset: in.PerhapsConsumed}
	reaches := func(s *facts.Step) bool { return slices.Contains(s.Offsets, furthest) }
	tookEffect := func(s *facts.Step) bool { return reaches(s) && s.LastCommit.Fate() == Committed }
	return slices.ContainsFunc(a.Steps, reaches) && !slices.ContainsFunc(a.Steps, tookEffect)
}

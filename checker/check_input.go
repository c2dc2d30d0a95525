package checker

import (
	"slices"
	"time"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/model"
)

const promiseWithinInput = "An application commits no offset beyond the input that there is."

// checkInput holds an application's offsets against its input.
func checkInput(c *check) {
	for _, a := range c.Apps {
		c.Count(len(a.Steps))
		for _, s := range a.Steps {
			for _, to := range s.Offsets {
				if s.Certain {
					c.checkReach(a, to.Input.Partition, to.Offset, s.OffsetsOp, s.OffsetsOp.Call)
				}
			}
		}
		for _, in := range a.Sources {
			if op := in.Final.Op; op != nil {
				c.Count(1)
				c.checkReach(a, in.Partition, in.Final.Offset, op, op.Return)
			}
		}
	}
}

// checkReach takes an offset that op shows to have been chosen by some time.
func (c *check) checkReach(a *facts.App, p *Partition, offset int64, op *model.Op, by time.Duration) {
	at := p.At(offset)
	if look := p.WholeLook(); look != nil && offset > look.End {
		if mayHaveGrown(p, look, by) {
			c.Undecided("application %q committed %s, beyond where the final read ends", a.Name, show.Place(at))
			return
		}
		c.ReportFunc(Skipped, promiseWithinInput, func() Finding {
			return Found("Application %q committed %s, but that log ends at %d.", a.Name, show.Place(at), look.End).
				Cite(op, "goes past the input").Cite(look.Last, "the whole input")
		})
		return
	}
	// Records lie in the order of their appends, so the last one below the offset stands for all.
	below := p.Between(0, offset)
	if len(below) == 0 {
		return
	}
	if last := below[len(below)-1]; last.Owner != nil && last.Owner.Send.Call > by {
		c.ReportFunc(Skipped, promiseWithinInput, func() Finding {
			return Found("Application %q committed %s before %s was sent.", a.Name, show.Place(at), last).
				Cite(op, "goes past the input").CiteSlot(last, "sent only now")
		})
	}
}

// mayHaveGrown reports whether a send can have been appended between a final look and a later time.
func mayHaveGrown(p *Partition, look *facts.FinalLook, by time.Duration) bool {
	pending := func(s *Send) bool { return s.Outcome != model.Failed && s.Call <= by && s.Return >= look.Last.Call }
	return by > look.Last.Call && (!p.Recorded || slices.ContainsFunc(p.Sends, pending))
}

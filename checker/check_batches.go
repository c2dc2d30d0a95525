package checker

import (
	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/model"
)

const promiseBatch = "A batch is appended whole and in order, at consecutive offsets, whether or not it is answered."

// checkBatches judges the sends whose offsets only readers tell. For the others, the acknowledgement fixes the place of
// every record, and checkDurability holds the log to that.
func checkBatches(c *check) {
	for _, p := range c.Partitions {
		for _, snd := range p.Sends {
			if len(snd.Records) == 1 {
				continue
			}
			c.Count(1)
			if snd.Torn != nil {
				c.reportTorn(snd)
			} else {
				c.checkUnseenPart(snd)
			}
		}
	}
}

func (c *check) reportTorn(snd *Send) {
	for i, r := range snd.Records[1:] {
		if before := snd.Records[i].Slot; before != nil && r.Slot != nil && r.Slot.Offset < before.Offset {
			c.ReportFunc(Reordered, promiseBatch, func() Finding {
				return Found("%s sent %s before %s, in one batch.", snd.Client.Name, before, r.Slot).
					CiteSlot(before, "one batch").CiteSlot(r.Slot, "").Cite(r.Slot.Witness(), "has it out of order")
			})
			return
		}
	}
	c.ReportFunc(TornBatch, promiseBatch, func() Finding {
		return Found("%s is one of a batch of %d, but the others do not lie around it.", snd.Torn, len(snd.Records)).
			CiteSlot(snd.Torn, "one batch").Cite(snd.Torn.Witness(), "has this part of it")
	})
}

// checkUnseenPart looks for a record that must lie beside another of its batch, and is not there.
func (c *check) checkUnseenPart(snd *Send) {
	for _, r := range snd.Records {
		for s := r.Slot; s != nil; s = s.Copy {
			missed := c.missedPart(s)
			if missed == nil {
				continue
			}
			c.ReportFunc(TornBatch, promiseBatch, func() Finding {
				return Found("%s is there, but %s, of the same batch, is not.", s.ImpliedBy, s).
					CiteSlot(s.ImpliedBy, "one batch").Cite(s.Witness(), "has one part").
					Cite(missed, "lacks the other")
			})
			return
		}
	}
}

// missedPart returns a read that had to show s, if nobody saw s and only its batch says that it is there.
func (c *check) missedPart(s *Slot) *model.Op {
	if s.ImpliedBy == nil {
		return nil
	}
	if c.Absent(s) && (s.Fate() == Committed || s.Miss == facts.BeyondEnd) {
		return s.Missed
	}
	// A read that has one record of a batch must have the others in its range, whatever their fate.
	read := s.ImpliedBy.FirstRead
	if !s.Partition.Config.Compact && read.From <= s.Offset && s.Offset < read.Next {
		return read
	}
	return nil
}

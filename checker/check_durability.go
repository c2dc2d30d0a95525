package checker

import (
	"slices"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/model"
)

const (
	promiseDurable  = "An acknowledged record stays at its offset until retention or compaction may remove it."
	promiseGrows    = "The end of a log never goes back."
	promiseComplete = "A committed reader never passes over a committed record."
)

// checkDurability looks for records that were acknowledged or read, and then
// were not there.
func checkDurability(c *check) {
	for _, p := range c.Partitions {
		c.Count(len(p.Acks) + len(p.Reads))
		var reported *Send
		for _, s := range p.Slots {
			// A record that nobody saw is for checkBatches.
			if s.ImpliedBy != nil || s.Owner != nil && s.Owner.Send == reported {
				continue
			}
			if c.checkSlot(s) && s.Owner != nil {
				reported = s.Owner.Send
			}
		}
		for _, snd := range p.Sends {
			c.checkUnplaced(snd)
		}
		for _, look := range p.Looks {
			c.checkStart(p, look)
			c.checkEnd(p, look)
		}
	}
}

// checkSlot reports whether it found a violation.
func (c *check) checkSlot(s *Slot) bool {
	t := s.Txn()
	gone := c.Absent(s)
	switch {
	case s.Usurper != nil && s.Ack != nil:
		c.ReportFunc(Lost, promiseDurable, func() Finding {
			other := show.Pair(s.Usurper.Key, s.Usurper.Value)
			if other == show.Pair(s.Key, s.Value) {
				other = "another send of the same key and value"
			}
			return Found("%s was acknowledged, but its offset was later given to %s.", s, other).
				CiteSlot(s, "acknowledged").CiteEnd(t).Cite(s.Usurper.Witness(), "another record has the same offset")
		})
	case !gone || s.Usurper != nil:
		return false
	case s.Miss == facts.BeyondEnd:
		c.ReportFunc(Lost, promiseDurable, func() Finding { return lostRecord(s, "the log now ends before it") })
	case s.Miss == facts.BelowStart && s.Fate() != Aborted:
		c.ReportFunc(Lost, promiseDurable, func() Finding {
			return lostRecord(s, "the log starts after it, before retention allows")
		})
	case s.Fate() != Committed || t != nil && !t.Acknowledged() && s.Shown == nil:
		// An unacknowledged commit that shows in part is for checkAtomicity.
		return false
	case s.LastShown != nil && s.LastShown.Call >= s.Missed.Call && s.Miss == facts.PassedOver:
		c.ReportFunc(Skipped, promiseComplete, func() Finding {
			return Found("%s passed over %s, which is committed.", s.Missed.Client, s).
				CiteSlot(s, "").CiteEnd(t).Cite(s.Missed, "passes over it").Cite(s.LastShown, "has it")
		})
	default:
		c.ReportFunc(Lost, promiseDurable, func() Finding { return lostRecord(s, "a later read does not have it") })
	}
	return true
}

func lostRecord(s *Slot, how string) Finding {
	was := "read"
	if t := s.Txn(); t != nil && t.Acknowledged() {
		was = "committed by " + t.String()
	} else if s.Ack != nil {
		was = "acknowledged"
	}
	f := Found("%s was %s, but %s.", s, was, how).CiteSlot(s, "").CiteEnd(s.Txn())
	if s.Ack == nil {
		f = f.Cite(s.FirstRead, "has it")
	}
	return f.Cite(s.Missed, "it is gone")
}

// checkUnplaced covers a send that was acknowledged without an offset.
func (c *check) checkUnplaced(snd *Send) {
	if snd.Outcome != model.OK || snd.Fate() != Committed {
		return
	}
	for i, r := range snd.Records {
		if r.Slot == nil && c.UnplacedPresence(&snd.Records[i]) == facts.Invisible {
			c.ReportFunc(Lost, promiseDurable, func() Finding {
				return Found("%s was acknowledged, but is nowhere in %s.", show.Pair(r.Key, r.Value), snd.Partition).
					Cite(snd.Op, "acknowledged").CiteEnd(snd.Txn).
					Cite(snd.Partition.WholeLook().Last, "the whole log lacks it")
			})
			return
		}
	}
}

// checkStart looks for a log that has lost its beginning, where only sends without an answer can have been.
func (c *check) checkStart(p *Partition, look *facts.FinalLook) {
	first := look.Reads[0]
	r := c.CutOff(p, first)
	switch {
	case r == nil:
	case slices.ContainsFunc(p.Sends, func(s *Send) bool { return s.Txn != nil }):
		c.Undecided("the final read of %s starts at offset %d, so a loss before that would not show", p, first.From)
	default:
		c.ReportFunc(Lost, promiseDurable, func() Finding {
			return Found("%s starts at offset %d, although nothing may have removed the record before that.",
				p, first.From).Cite(r.Send.Op, "can have been there").Cite(first, "starts too late")
		})
	}
}

// checkEnd looks for a log that has become shorter, where no record that is known to be lost shows it.
func (c *check) checkEnd(p *Partition, look *facts.FinalLook) {
	if slices.ContainsFunc(p.From(look.End), c.Absent) {
		return
	}
	for _, ops := range [][]*model.Op{p.Watermarks, p.Reads} {
		for _, op := range ops {
			reached := op.Next
			if op.Kind == model.EndOffset {
				reached = op.Offset
			}
			if reached > look.End && op.Return >= look.First.Call && len(p.From(look.End)) == 0 {
				c.Undecided("%s reached offset %d after its final read, and no read shows with what", p, reached)
			}
			if reached > look.End && op.Return < look.First.Call {
				c.ReportFunc(Lost, promiseGrows, func() Finding {
					return Found("%s had reached offset %d, but now ends at %d.", p, reached, look.End).
						Cite(op, "the log reaches this far").Cite(look.Last, "the log is shorter")
				})
				return
			}
		}
	}
}

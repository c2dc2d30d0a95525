package checker

import (
	"slices"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/model"
)

const (
	promiseDurable  = "An acknowledged record stays at its offset until retention or compaction may remove it."
	promiseComplete = "A committed reader never passes over a committed record."
)

// checkDurability looks for records that were acknowledged or read, and then
// were not there.
func checkDurability(c *check) {
	for _, p := range c.Partitions {
		c.Count(len(p.Acks) + len(p.Reads))
		var reported *Send
		for _, s := range p.Slots {
			if s.Owner != nil && s.Owner.Send == reported {
				continue
			}
			if c.checkSlot(s) && s.Owner != nil {
				reported = s.Owner.Send
			}
		}
		for _, snd := range p.Sends {
			c.checkUnplaced(snd)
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
	case s.Fate() != Committed || t != nil && !t.Acknowledged() && s.Shown == nil:
		// An unacknowledged commit that shows in part is for checkAtomicity.
		return false
	case s.LastShown != nil && s.LastShown.Call >= s.Missed.Call && s.Miss == facts.PassedOver:
		c.ReportFunc(Skipped, promiseComplete, func() Finding {
			return Found("%s passed over %s, which is committed.", s.Missed.Client, s).
				CiteSlot(s, "").CiteEnd(t).Cite(s.Missed, "passes over it").Cite(s.LastShown, "has it")
		})
	case s.Miss == facts.BelowStart:
		c.ReportFunc(Lost, promiseDurable, func() Finding { return lostRecord(s, "the log starts after it, before retention allows") })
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
	if snd.Outcome != model.OK || snd.Op.Offset >= 0 || snd.Fate() != Committed || snd.UnplacedPresence() != facts.Invisible {
		return
	}
	last := snd.Partition.Looks[0].Last
	for _, r := range snd.Records {
		// Without a tag, an equal record may be this one, whoever it was attributed to.
		alike := func(s *Slot) bool { return facts.SameRecord(s.Record, r.Record) }
		if r.Slot == nil && snd.Return < last.Call && (r.Tag != "" || !slices.ContainsFunc(snd.Partition.Slots, alike)) {
			c.ReportFunc(Lost, promiseDurable, func() Finding {
				return Found("%s was acknowledged, but is nowhere in %s.", show.Pair(r.Key, r.Value), snd.Partition).
					Cite(snd.Op, "acknowledged").CiteEnd(snd.Txn).Cite(last, "the whole log lacks it")
			})
			return
		}
	}
}

package checker

import (
	"slices"

	"github.com/oncesim/oncesim/model"
)

const (
	promiseDurable  = "An acknowledged record stays at its offset until retention or compaction may remove it."
	promiseComplete = "A committed reader never passes over a committed record."
)

// checkDurability looks for records that were acknowledged or read, and then
// were not there.
func checkDurability(c *check) {
	for _, p := range c.partitions {
		c.Ops += len(p.acks) + len(p.reads)
		var reported *send
		for _, s := range p.slots {
			if s.owner != nil && s.owner.send == reported {
				continue
			}
			if c.checkSlot(s) && s.owner != nil {
				reported = s.owner.send
			}
		}
		for _, snd := range p.sends {
			c.checkUnplaced(snd)
		}
	}
}

// checkSlot reports whether it found a violation.
func (c *check) checkSlot(s *slot) bool {
	t := s.txn()
	gone := c.absent(s)
	switch {
	case s.usurper != nil && s.ack != nil:
		c.report(Lost, promiseDurable, func() finding {
			other := pair(s.usurper.Key, s.usurper.Value)
			if other == pair(s.Key, s.Value) {
				other = "another send of the same key and value"
			}
			return found("%s was acknowledged, but its offset was later given to %s.", s, other).
				citeSlot(s, "acknowledged").citeEnd(t).cite(s.usurper.witness(), "another record has the same offset")
		})
	case !gone || s.usurper != nil:
		return false
	case s.miss == beyondEnd:
		c.report(Lost, promiseDurable, func() finding { return lostRecord(s, "the log now ends before it") })
	case s.fate() != committed || t != nil && !t.acknowledged() && s.shown == nil:
		// An unacknowledged commit that shows in part is for checkAtomicity.
		return false
	case s.lastShown != nil && s.lastShown.Call >= s.missed.Call && s.miss == passedOver:
		c.report(Skipped, promiseComplete, func() finding {
			return found("%s passed over %s, which is committed.", s.missed.Client, s).
				citeSlot(s, "").citeEnd(t).cite(s.missed, "passes over it").cite(s.lastShown, "has it")
		})
	case s.miss == belowStart:
		c.report(Lost, promiseDurable, func() finding { return lostRecord(s, "the log starts after it, before retention allows") })
	default:
		c.report(Lost, promiseDurable, func() finding { return lostRecord(s, "a later read does not have it") })
	}
	return true
}

func lostRecord(s *slot, how string) finding {
	was := "read"
	if t := s.txn(); t != nil && t.acknowledged() {
		was = "committed by " + t.String()
	} else if s.ack != nil {
		was = "acknowledged"
	}
	f := found("%s was %s, but %s.", s, was, how).citeSlot(s, "").citeEnd(s.txn())
	if s.ack == nil {
		f = f.cite(s.firstRead, "has it")
	}
	return f.cite(s.missed, "it is gone")
}

// checkUnplaced covers a send that was acknowledged without an offset.
func (c *check) checkUnplaced(snd *send) {
	if snd.outcome != model.OK || snd.op.Offset >= 0 || snd.fate() != committed || snd.unplacedPresence() != invisible {
		return
	}
	last := snd.partition.looks[0].last
	for _, r := range snd.records {
		// Without a tag, an equal record may be this one, whoever it was attributed to.
		alike := func(s *slot) bool { return sameRecord(s.Record, r.Record) }
		if r.slot == nil && snd.ret < last.Call && (r.Tag != "" || !slices.ContainsFunc(snd.partition.slots, alike)) {
			c.report(Lost, promiseDurable, func() finding {
				return found("%s was acknowledged, but is nowhere in %s.", pair(r.Key, r.Value), snd.partition).
					cite(snd.op, "acknowledged").citeEnd(snd.txn).cite(last, "the whole log lacks it")
			})
			return
		}
	}
}

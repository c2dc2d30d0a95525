package checker

import (
	"slices"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/model"
)

const (
	promiseDeleted  = "A deleted key stays deleted, for a reader that is quicker than the tombstone's retention."
	promiseRestored = "A restore gives the committed state: the latest committed value of each key."
)

// checkCompaction judges tables that were rebuilt from a log. That compaction
// drops no record too many is for checkDurability.
func checkCompaction(c *check) {
	for _, p := range c.Partitions {
		for _, op := range p.Restores {
			c.Count(1)
			c.checkRestore(p, op)
		}
		if !p.Config.Compact {
			continue
		}
		c.Count(len(p.Reads))
		for _, look := range p.Looks {
			c.checkDeletions(p, look.Reads, 0, look.Next, look.Last)
		}
		for i, op := range p.Reads {
			if !op.Final {
				c.checkDeletions(p, p.Reads[i:i+1], op.From, op.Next, op)
			}
		}
	}
}

func (c *check) checkRestore(p *Partition, op *model.Op) {
	table := facts.TableOf(op)
	rows, byKey := p.Rows(op.From, op.Next)
	for _, r := range rows {
		if key := r.Slots[0].Key; !facts.Private(key) {
			c.checkRow(op, r, table[string(key)])
		}
	}
	for _, r := range op.Records {
		if byKey[string(r.Key)] == nil && r.Value != nil && !facts.Private(r.Key) && !c.MayHoldUnseen(p, &r) {
			c.ReportFunc(WrongState, promiseRestored, func() Finding {
				return Found("%s restored %s, a key that this part of %s does not have.",
					op.Client, show.Pair(r.Key, r.Value), p).Cite(op, "")
			})
		}
	}
}

func (c *check) checkRow(op *model.Op, r *facts.Row, got model.Bytes) {
	available := func(s *Slot) bool {
		return s.Fate() != Aborted && (s.Owner == nil || s.Owner.Send.VisibleFrom() <= op.Return)
	}
	var source *Slot // the last record that has the restored value
	for _, s := range r.Slots {
		if facts.SameBytes(s.Value, got) && (source == nil || available(s)) {
			source = s
		}
	}
	key, want := r.Slots[0].Key, r.Latest
	honest := got == nil || source != nil && available(source)
	switch {
	case want == nil && honest:
	case want != nil && source != nil && honest && source.Offset >= want.Offset:
	case want != nil && honest && want.SupersededAt <= op.Return:
		// The record that replaced it lies beyond the end of this restore.
	case (source == nil || honest) && c.MayHoldUnseen(r.Slots[0].Partition, &model.Record{Key: key, Value: got}):
	case want != nil && want.Value == nil && honest:
		if c.Outlasts(op.Call, op.Return, want.Partition.Config.DeleteRetentionMs) && want.Partition.Config.Compact {
			return
		}
		c.ReportFunc(Revived, promiseDeleted, func() Finding {
			return Found("%s restored %s, although the key was deleted at %s.",
				op.Client, source, show.Place(want.Position())).
				CiteSlot(source, "").CiteSlot(want, "deletes the key").Cite(op, "has the old value")
		})
	default:
		c.ReportFunc(WrongState, promiseRestored, func() Finding {
			f := Found("%s restored %s, where nothing is committed.", op.Client, show.Pair(key, got))
			if want != nil {
				f = Found("%s restored %s, where the committed state is %s.", op.Client, show.Pair(key, got), want).
					CiteSlot(want, "the committed value")
			}
			if source != nil {
				f = f.CiteSlot(source, "the restored value").CiteEnd(source.Txn())
			}
			return f.Cite(op, "")
		})
	}
}

// checkDeletions looks, in reads that follow each other, for a value that outlived its key's tombstone.
func (c *check) checkDeletions(p *Partition, reads []*model.Op, from, next int64, last *model.Op) {
	gone := func(s *Slot) bool { return s.Value == nil && s.Missed != nil }
	if !slices.ContainsFunc(p.Between(from, next), gone) {
		return
	}
	shownBy := map[*Slot]*model.Op{}
	for _, op := range reads {
		for i := range op.Records {
			shownBy[p.SlotOf(&op.Records[i])] = op
		}
	}
	rows, _ := p.Rows(from, next)
	for _, r := range rows {
		tombstone := r.Latest
		if tombstone == nil || tombstone.Value != nil || shownBy[tombstone] != nil {
			continue
		}
		var old *Slot
		for _, s := range r.Slots {
			if shownBy[s] != nil {
				old = s
			}
		}
		// The key may have been written again, beyond where a read stops.
		rewritten := !last.Final && tombstone.SupersededAt <= last.Return
		if old == nil || old.Value == nil || old.Offset > tombstone.Offset || rewritten {
			continue
		}
		if op := shownBy[old]; !c.Outlasts(op.Call, last.Return, p.Config.DeleteRetentionMs) {
			c.ReportFunc(Revived, promiseDeleted, func() Finding {
				return Found("%s is still there, but the tombstone that deleted it at offset %d is gone.",
					old, tombstone.Offset).
					CiteSlot(old, "").CiteSlot(tombstone, "deletes the key").
					Cite(op, "has the old value").Cite(tombstone.Missed, "lacks the tombstone")
			})
		}
	}
}

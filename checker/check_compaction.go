package checker

import (
	"bytes"
	"slices"

	"github.com/oncesim/oncesim/model"
)

const (
	promiseDeleted  = "A deleted key stays deleted, for a reader that is quicker than the tombstone's retention."
	promiseRestored = "A restore gives the committed state: the latest committed value of each key."
)

// checkCompaction judges tables that were rebuilt from a log. That compaction
// drops no record too many is for checkDurability.
func checkCompaction(c *check) {
	for _, p := range c.partitions {
		for _, op := range p.restores {
			c.Ops++
			c.checkRestore(p, op)
		}
		if p.config.Compact {
			for _, look := range p.looks {
				c.Ops += len(look.reads)
				c.checkFinalTable(p, look)
			}
		}
	}
}

// A row is the story of one key in a range of a log.
type row struct {
	slots []*slot
	// latest is the last record that is committed for certain.
	latest *slot
}

// rows returns the keys of [from, next) in order of first appearance.
func (p *partition) rows(from, next int64) (ordered []*row, byKey map[string]*row) {
	byKey = map[string]*row{}
	for _, s := range p.between(from, next) {
		r := byKey[string(s.Key)]
		if r == nil {
			r = &row{}
			byKey[string(s.Key)], ordered = r, append(ordered, r)
		}
		r.slots = append(r.slots, s)
		if s.fate() == committed && s.usurper == nil {
			r.latest = s
		}
	}
	return ordered, byKey
}

func tableOf(op *model.Op) map[string]model.Bytes {
	table := make(map[string]model.Bytes, len(op.Records))
	for _, r := range op.Records {
		table[string(r.Key)] = r.Value
	}
	return table
}

// private reports whether a changelog key is the worker's own.
func private(key []byte) bool { return bytes.HasPrefix(key, []byte("__")) }

func (c *check) checkRestore(p *partition, op *model.Op) {
	table := tableOf(op)
	rows, byKey := p.rows(op.From, op.Next)
	for _, r := range rows {
		if key := r.slots[0].Key; !private(key) {
			c.checkRow(op, r, table[string(key)])
		}
	}
	for _, r := range op.Records {
		if byKey[string(r.Key)] == nil && r.Value != nil && !private(r.Key) && !p.mayHoldUnseen(&r) {
			c.report(WrongState, promiseRestored, func() finding {
				return found("%s restored %s, a key that this part of %s does not have.", op.Client, pair(r.Key, r.Value), p).cite(op, "")
			})
		}
	}
}

func (c *check) checkRow(op *model.Op, r *row, got model.Bytes) {
	var source *slot // the last record that has the restored value
	for _, s := range r.slots {
		if sameBytes(s.Value, got) && (source == nil || s.fate() != aborted) {
			source = s
		}
	}
	key, want := r.slots[0].Key, r.latest
	honest := got == nil || source != nil && source.fate() != aborted
	switch {
	case want == nil && honest:
	case want != nil && source != nil && honest && source.offset >= want.offset:
	case want != nil && honest && want.supersededAt <= op.Return:
		// The record that replaced it lies beyond the end of this restore.
	case source == nil && r.slots[0].partition.mayHoldUnseen(&model.Record{Key: key, Value: got}):
	case want != nil && want.Value == nil && honest:
		if c.outlasts(op.Call, op.Return, want.partition.config.DeleteRetentionMs) && want.partition.config.Compact {
			return
		}
		c.report(Revived, promiseDeleted, func() finding {
			return found("%s restored %s, although the key was deleted at %s.", op.Client, source, place(want.position())).
				citeSlot(source, "").citeSlot(want, "deletes the key").cite(op, "has the old value")
		})
	default:
		c.report(WrongState, promiseRestored, func() finding {
			f := found("%s restored %s, where nothing is committed.", op.Client, pair(key, got))
			if want != nil {
				f = found("%s restored %s, where the committed state is %s.", op.Client, pair(key, got), want).citeSlot(want, "the committed value")
			}
			if source != nil {
				f = f.citeSlot(source, "the restored value").citeEnd(source.txn())
			}
			return f.cite(op, "")
		})
	}
}

// mayHoldUnseen reports whether r may have been committed at an offset that
// nobody recorded.
func (p *partition) mayHoldUnseen(r *model.Record) bool {
	return slices.ContainsFunc(p.sends, func(snd *send) bool {
		return snd.fate() != aborted && slices.ContainsFunc(snd.records, func(s sent) bool { return s.slot == nil && sameRecord(s.Record, r) })
	})
}

// checkFinalTable looks for a value that outlived its key's tombstone.
func (c *check) checkFinalTable(p *partition, look *finalLook) {
	shownBy := map[*slot]*model.Op{}
	for _, op := range look.reads {
		for i := range op.Records {
			shownBy[p.slotOf(&op.Records[i])] = op
		}
	}
	rows, _ := p.rows(0, look.next)
	for _, r := range rows {
		tombstone := r.latest
		if tombstone == nil || tombstone.Value != nil || shownBy[tombstone] != nil {
			continue
		}
		var old *slot
		for _, s := range r.slots {
			if shownBy[s] != nil {
				old = s
			}
		}
		if old == nil || old.Value == nil || old.offset > tombstone.offset {
			continue
		}
		if op := shownBy[old]; !c.outlasts(op.Call, look.last.Return, p.config.DeleteRetentionMs) {
			c.report(Revived, promiseDeleted, func() finding {
				return found("%s is still there, but the tombstone that deleted it at offset %d is gone.", old, tombstone.offset).
					citeSlot(old, "").citeSlot(tombstone, "deletes the key").cite(op, "has the old value").cite(tombstone.missed, "lacks the tombstone")
			})
		}
	}
}

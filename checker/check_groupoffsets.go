package checker

import (
	"cmp"
	"slices"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/model"
)

const (
	promiseOffsetsKept    = "A stable offset fetch returns the group's latest committed offset."
	promiseOffsetsGenuine = "A stable offset fetch returns only offsets that were committed."
)

// checkGroupOffsets holds each fetched offset against the commits.
func checkGroupOffsets(c *check) {
	for _, cur := range c.Cursors {
		if len(cur.Writes) == 0 {
			continue // those who commit here record nothing
		}
		c.Count(len(cur.Writes) + len(cur.Fetches))
		done := slices.DeleteFunc(slices.Clone(cur.Writes), func(w facts.CursorWrite) bool { return w.Fate() != Committed })
		slices.SortStableFunc(done, func(a, b facts.CursorWrite) int { return cmp.Compare(a.DoneAt(), b.DoneAt()) })
		var latest facts.CursorWrite
		for i, fetch := range cur.Fetches {
			for ; len(done) > 0 && done[0].DoneAt() < fetch.Op.Call; done = done[1:] {
				if latest.OffsetCommit == nil || done[0].Call >= latest.Call {
					latest = done[0]
				}
			}
			switch {
			case fetch.Offset != -1 && cur.Writer(fetch, facts.AnyWriter) == nil:
				c.reportUncommittedOffset(cur, fetch)
			case latest.OffsetCommit == nil || !c.Strict && !fetch.Op.Final:
			case cur.Writer(fetch, latest.MayYieldTo) == nil:
				c.reportOldOffset(cur, i, latest)
			}
		}
	}
}

func (c *check) reportUncommittedOffset(cur *facts.Cursor, fetch facts.CursorFetch) {
	at := show.Place(cur.At(fetch.Offset))
	i := slices.IndexFunc(cur.ByOffset[fetch.Offset], func(o *facts.OffsetCommit) bool { return o.Call <= fetch.Op.Return })
	if i < 0 {
		c.ReportFunc(Phantom, promiseOffsetsGenuine, func() Finding {
			return Found("Group %s is at %s, which nobody committed.", cur.Group, at).Cite(fetch.Op, "")
		})
		return
	}
	o := cur.ByOffset[fetch.Offset][i]
	cite := func(f Finding) Finding { return f.Cite(o.Op, "").CiteEnd(o.Txn).Cite(fetch.Op, "has that offset") }
	switch t := o.Txn; {
	case o.Fate() != Aborted:
		c.ReportFunc(PrecommittedRead, promiseOffsetsGenuine, func() Finding {
			return cite(Found("Group %s was at %s before %s asked to commit it.", cur.Group, at, t))
		})
	case t != nil && t.Hidden != nil:
		c.ReportFunc(TornTransaction, promiseAtomic, func() Finding {
			return cite(Found("Only part of %s took effect: group %s is at %s, but %s is not visible.", t, cur.Group, at, t.Hidden)).
				CiteSlot(t.Hidden, "this part does not show").Cite(t.Hidden.Missed, "passes over it")
		})
	default:
		c.ReportFunc(AbortedRead, promiseOffsetsGenuine, func() Finding {
			return cite(Found("Group %s is at %s, although that commit was aborted or refused.", cur.Group, at))
		})
	}
}

func (c *check) reportOldOffset(cur *facts.Cursor, i int, latest facts.CursorWrite) {
	fetch, t := cur.Fetches[i], latest.Txn
	kind, promise := Lost, promiseOffsetsKept
	var later *model.Op
	if j := slices.IndexFunc(cur.Fetches[i:], func(f facts.CursorFetch) bool { return f.Offset == latest.Offset }); j >= 0 {
		kind, later = StaleOffsets, cur.Fetches[i+j].Op
	} else if t != nil && !t.Acknowledged() {
		kind, promise = TornTransaction, promiseAtomic
	}
	c.ReportFunc(kind, promise, func() Finding {
		f := Found("Group %s had committed %s, but a later fetch returned %d.", cur.Group, show.Place(cur.At(latest.Offset)), fetch.Offset).
			Cite(latest.Op, "").CiteEnd(t).Cite(fetch.Op, "has an older offset").Cite(later, "has the newer one")
		if t != nil && !t.Acknowledged() {
			f = f.Cite(t.Shown, "sees the transaction as committed")
		}
		return f
	})
}

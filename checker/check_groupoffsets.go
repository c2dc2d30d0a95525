package checker

import (
	"cmp"
	"slices"
	"time"

	"github.com/oncesim/oncesim/model"
)

const (
	promiseOffsetsKept    = "A stable offset fetch returns the group's latest committed offset."
	promiseOffsetsGenuine = "A stable offset fetch returns only offsets that were committed."
)

// checkGroupOffsets holds each fetched offset against the commits.
func checkGroupOffsets(c *check) {
	for _, cur := range c.cursors {
		if len(cur.writes) == 0 {
			continue // those who commit here record nothing
		}
		c.Ops += len(cur.writes) + len(cur.fetches)
		done := slices.DeleteFunc(slices.Clone(cur.writes), func(w cursorWrite) bool { return w.fate() != committed })
		slices.SortStableFunc(done, func(a, b cursorWrite) int { return cmp.Compare(a.doneAt(), b.doneAt()) })
		var latest cursorWrite
		for i, fetch := range cur.fetches {
			for ; len(done) > 0 && done[0].doneAt() < fetch.op.Call; done = done[1:] {
				if latest.offsetCommit == nil || done[0].call >= latest.call {
					latest = done[0]
				}
			}
			switch {
			case fetch.offset != -1 && cur.writer(fetch, anyWriter) == nil:
				c.reportUncommittedOffset(cur, fetch)
			case latest.offsetCommit == nil || !c.strict && !fetch.op.Final:
			case cur.writer(fetch, latest.mayYieldTo) == nil:
				c.reportOldOffset(cur, i, latest)
			}
		}
	}
}

// doneAt is when a commit that took effect was first known to have.
func (o *offsetCommit) doneAt() time.Duration {
	switch t := o.txn; {
	case t == nil:
		return o.ret
	case t.shown != nil:
		return min(t.commit.ret, t.shown.Return)
	default:
		return t.commit.ret
	}
}

// mayYieldTo reports whether other can lie later in the coordinator's log. A
// plain commit always can, as nothing fences a late copy of its request.
func (o *offsetCommit) mayYieldTo(other *offsetCommit) bool {
	return other.txn == nil || other.txn == o.txn || other.ret >= o.call
}

func (c *check) reportUncommittedOffset(cur *cursor, fetch cursorFetch) {
	at := place(cur.at(fetch.offset))
	i := slices.IndexFunc(cur.byOffset[fetch.offset], func(o *offsetCommit) bool { return o.call <= fetch.op.Return })
	if i < 0 {
		c.report(Phantom, promiseOffsetsGenuine, func() finding {
			return found("Group %s is at %s, which nobody committed.", cur.group, at).cite(fetch.op, "")
		})
		return
	}
	o := cur.byOffset[fetch.offset][i]
	cite := func(f finding) finding { return f.cite(o.op, "").citeEnd(o.txn).cite(fetch.op, "has that offset") }
	switch t := o.txn; {
	case o.fate() != aborted:
		c.report(PrecommittedRead, promiseOffsetsGenuine, func() finding {
			return cite(found("Group %s was at %s before %s asked to commit it.", cur.group, at, t))
		})
	case t != nil && t.hidden != nil:
		c.report(TornTransaction, promiseAtomic, func() finding {
			return cite(found("Only part of %s took effect: group %s is at %s, but %s is not visible.", t, cur.group, at, t.hidden)).
				citeSlot(t.hidden, "this part does not show").cite(t.hidden.missed, "passes over it")
		})
	default:
		c.report(AbortedRead, promiseOffsetsGenuine, func() finding {
			return cite(found("Group %s is at %s, although that commit was aborted or refused.", cur.group, at))
		})
	}
}

func (c *check) reportOldOffset(cur *cursor, i int, latest cursorWrite) {
	fetch, t := cur.fetches[i], latest.txn
	kind, promise := Lost, promiseOffsetsKept
	var later *model.Op
	if j := slices.IndexFunc(cur.fetches[i:], func(f cursorFetch) bool { return f.offset == latest.offset }); j >= 0 {
		kind, later = StaleOffsets, cur.fetches[i+j].op
	} else if t != nil && !t.acknowledged() {
		kind, promise = TornTransaction, promiseAtomic
	}
	c.report(kind, promise, func() finding {
		f := found("Group %s had committed %s, but a later fetch returned %d.", cur.group, place(cur.at(latest.offset)), fetch.offset).
			cite(latest.op, "").citeEnd(t).cite(fetch.op, "has an older offset").cite(later, "has the newer one")
		if t != nil && !t.acknowledged() {
			f = f.cite(t.shown, "sees the transaction as committed")
		}
		return f
	})
}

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
		c.Count(len(cur.Writes) + len(cur.Fetches))
		if cur.Recorded {
			c.checkFetches(cur)
		}
		c.checkSteady(cur)
	}
}

// current reports whether a fetch must have the latest offsets. Kafka lets a deposed coordinator answer.
func (c *check) current(fetch facts.CursorFetch) bool { return c.Strict || fetch.Op.Final }

func (c *check) checkFetches(cur *facts.Cursor) {
	done := slices.DeleteFunc(slices.Clone(cur.Writes), func(w facts.CursorWrite) bool { return w.Fate() != Committed })
	slices.SortStableFunc(done, func(a, b facts.CursorWrite) int { return cmp.Compare(a.DoneAt(), b.DoneAt()) })
	var latest facts.CursorWrite
	// confirmed says that a fetch after the last commit has been held against it.
	confirmed := len(done) == 0
	for i, fetch := range cur.Fetches {
		for ; len(done) > 0 && done[0].DoneAt() < fetch.Op.Call; done = done[1:] {
			if latest.OffsetCommit == nil || done[0].Call >= latest.Call {
				latest = done[0]
			}
		}
		follows := func(o *facts.OffsetCommit) bool { return o.MayFollow(latest.OffsetCommit) }
		unfenced := func(o *facts.OffsetCommit) bool { return o.Unfenced(latest.OffsetCommit) }
		fresh := latest.OffsetCommit == nil || cur.Writer(fetch, follows) != nil
		switch {
		case fetch.Offset != -1 && cur.Writer(fetch, facts.AnyWriter) == nil:
			c.reportUncommittedOffset(cur, fetch)
		case fresh || !c.current(fetch):
		case !cur.Traced && cur.Writer(fetch, unfenced) != nil:
			c.Undecided("group %s went back from %s to %d, which only a late copy of a request explains, "+
				"and requests are not recorded",
				cur.Group, show.Place(cur.At(latest.Offset)), fetch.Offset)
		default:
			c.reportOldOffset(cur, i, latest)
		}
		if i == len(cur.Fetches)-1 || fetch.Op.Final {
			// The commits that are left were not known to be done when the fetch began, but it may show them.
			last := !slices.ContainsFunc(done, func(w facts.CursorWrite) bool {
				return w.Call > fetch.Op.Return || w.Offset != fetch.Offset && w.DoneAt() > fetch.Op.Return
			})
			confirmed = confirmed || last && (fresh || fetch.Op.Final)
		}
	}
	if !confirmed {
		c.Undecided("group %s has no final fetch of %s after its last commit, so a loss would not show",
			cur.Group, cur.PartitionID)
	}
}

// checkSteady looks for an offset that changes although no commit can have come between two fetches.
func (c *check) checkSteady(cur *facts.Cursor) {
	var before facts.CursorFetch
	for _, fetch := range cur.Fetches {
		if before.Op != nil && before.Op.Return < fetch.Op.Call && c.current(fetch) &&
			!c.mayChange(cur, before, fetch) {
			c.ReportFunc(Lost, promiseOffsetsKept, func() Finding {
				return Found("Group %s went from %s to %d, although nobody committed that in between.",
					cur.Group, show.Place(cur.At(before.Offset)), fetch.Offset).Cite(before.Op, "").
					Cite(fetch.Op, "has another offset")
			})
		}
		before = fetch
	}
}

// mayChange reports whether a commit can have taken effect between two fetches. It also lets pass the changes that
// checkFetches explains better.
func (c *check) mayChange(cur *facts.Cursor, before, after facts.CursorFetch) bool {
	if !cur.Recorded {
		return before.Offset == -1 || after.Offset != -1
	}
	if before.Offset == after.Offset || !c.current(before) {
		return true
	}
	first, second := cur.Writer(before, facts.AnyWriter), cur.Writer(after, facts.AnyWriter)
	if first == nil || second == nil || !second.MayFollow(first) {
		return true
	}
	stillToCome := func(o *facts.OffsetCommit) bool {
		lateCopy := o.MayRepeat() || o.Txn == nil && !cur.Traced
		return lateCopy || o.Fate() != Committed || o.DoneAt() >= before.Op.Call
	}
	return cur.Writer(after, stillToCome) != nil
}

func (c *check) reportUncommittedOffset(cur *facts.Cursor, fetch facts.CursorFetch) {
	at := show.Place(cur.At(fetch.Offset))
	writes := cur.WritesOf(fetch.Offset)
	i := slices.IndexFunc(writes, func(w facts.CursorWrite) bool { return w.Call <= fetch.Op.Return })
	if i < 0 {
		c.ReportFunc(Phantom, promiseOffsetsGenuine, func() Finding {
			return Found("Group %s is at %s, which nobody committed.", cur.Group, at).Cite(fetch.Op, "")
		})
		return
	}
	o := writes[i].OffsetCommit
	cite := func(f Finding) Finding { return f.Cite(o.Op, "").CiteEnd(o.Txn).Cite(fetch.Op, "has that offset") }
	switch t := o.Txn; {
	case o.Fate() != Aborted:
		c.ReportFunc(PrecommittedRead, promiseOffsetsGenuine, func() Finding {
			return cite(Found("Group %s was at %s before %s asked to commit it.", cur.Group, at, t))
		})
	case t != nil && t.Hidden != nil:
		c.ReportFunc(TornTransaction, promiseAtomic, func() Finding {
			return cite(Found("Only part of %s took effect: group %s is at %s, but %s is not visible.",
				t, cur.Group, at, t.Hidden)).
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
	j := slices.IndexFunc(cur.Fetches[i:], func(f facts.CursorFetch) bool { return f.Offset == latest.Offset })
	if j >= 0 {
		kind, later = StaleOffsets, cur.Fetches[i+j].Op
	} else if t != nil && !t.Acknowledged() {
		kind, promise = TornTransaction, promiseAtomic
	}
	c.ReportFunc(kind, promise, func() Finding {
		f := Found("Group %s had committed %s, but a later fetch returned %d.",
			cur.Group, show.Place(cur.At(latest.Offset)), fetch.Offset).
			Cite(latest.Op, "").CiteEnd(t).Cite(fetch.Op, "has an older offset").Cite(later, "has the newer one")
		if t != nil && !t.Acknowledged() {
			f = f.Cite(t.Shown, "sees the transaction as committed")
		}
		return f
	})
}

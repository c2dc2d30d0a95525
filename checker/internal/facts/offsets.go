package facts

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/oncesim/oncesim/model"
)

// An OffsetCommit is all the attempts at one commit of a group's offsets.
type OffsetCommit struct {
	Action
	Txn *Txn
	// Shown is the first fetch that returned an offset which nothing else can have written.
	Shown *model.Op
	// unanswered is true if a request for it is known to have got no definite answer.
	unanswered bool
}

// Fate says whether the offsets took effect.
func (o *OffsetCommit) Fate() Fate {
	switch {
	case o.Outcome == model.Failed || o.Txn != nil && o.Txn.Fate == Aborted:
		return Aborted
	case (o.Outcome == model.OK || o.Shown != nil) && (o.Txn == nil || o.Txn.Fate == Committed):
		return Committed
	}
	return Open
}

// DoneAt is when a commit that took effect was first known to have.
func (o *OffsetCommit) DoneAt() time.Duration {
	done, shown := o.Return, o.Shown
	if t := o.Txn; t != nil {
		done, shown = t.Commit.Return, firstToReturn(shown, t.Shown)
	}
	if shown != nil {
		done = min(done, shown.Return)
	}
	return done
}

// MayFollow reports whether o can lie later in the coordinator's log than newer, which was called after it. Nothing
// fences a late copy of a request that got no answer, except the end of its transaction.
func (o *OffsetCommit) MayFollow(newer *OffsetCommit) bool {
	return o == newer || o.Return >= newer.Call || o.Unfenced(newer) && o.MayRepeat()
}

// MayRepeat reports whether a request for o got no definite answer, and so may still be on its way.
func (o *OffsetCommit) MayRepeat() bool { return o.doubted || o.unanswered }

// Unfenced reports whether a late copy of o's request would still be taken after newer.
func (o *OffsetCommit) Unfenced(newer *OffsetCommit) bool { return o.Txn == nil || o.Txn == newer.Txn }

type cursorID struct {
	Group string
	PartitionID
}

// A Cursor is the story of one group's offset in one partition.
type Cursor struct {
	cursorID
	Writes  []CursorWrite
	Fetches []CursorFetch
	// Recorded is true if those who commit for the group record it, and Traced if they also record each request.
	Recorded, Traced bool
	// byOffset is Writes in order of offset, and then of call.
	byOffset []CursorWrite
}

// A CursorWrite is one offset of a commit.
type CursorWrite struct {
	*OffsetCommit
	Offset int64
}

// A CursorFetch is one offset of a stable fetch.
type CursorFetch struct {
	Op     *model.Op
	Offset int64
}

func (cur *Cursor) sortByOffset() {
	cur.byOffset = slices.Clone(cur.Writes)
	slices.SortStableFunc(cur.byOffset, func(a, b CursorWrite) int { return cmp.Compare(a.Offset, b.Offset) })
}

// WritesOf returns the commits of an offset, in order of call.
func (cur *Cursor) WritesOf(offset int64) []CursorWrite {
	all := cur.byOffset
	all = all[sort.Search(len(all), func(i int) bool { return all[i].Offset >= offset }):]
	return all[:sort.Search(len(all), func(i int) bool { return all[i].Offset > offset })]
}

// Writer returns the last commit that can be behind a fetched offset and matches, or nil.
func (cur *Cursor) Writer(fetch CursorFetch, matches func(*OffsetCommit) bool) *OffsetCommit {
	writers := cur.WritesOf(fetch.Offset)
	called := sort.Search(len(writers), func(i int) bool { return writers[i].Call > fetch.Op.Return })
	for _, w := range slices.Backward(writers[:called]) {
		o := w.OffsetCommit
		if o.Fate() != Aborted && (o.Txn == nil || o.Txn.Commit.Call <= fetch.Op.Return) && matches(o) {
			return o
		}
	}
	return nil
}

// AnyWriter matches every commit.
func AnyWriter(*OffsetCommit) bool { return true }

// FinalFetch returns the last fetch that is marked final.
func (cur *Cursor) FinalFetch() (CursorFetch, bool) {
	for _, fetch := range slices.Backward(cur.Fetches) {
		if fetch.Op.Final {
			return fetch, true
		}
	}
	return CursorFetch{}, false
}

// settle takes a commit to have happened if a fetch has no other explanation.
func (cur *Cursor) settle() {
	for _, fetch := range cur.Fetches {
		o := cur.Writer(fetch, AnyWriter)
		if o == nil || fetch.Offset == -1 ||
			cur.Writer(fetch, func(other *OffsetCommit) bool { return other != o }) != nil {
			continue
		}
		o.Shown = firstToReturn(o.Shown, fetch.Op)
		if t := o.Txn; t != nil && t.Fate == Open {
			t.Fate, t.Shown = Committed, fetch.Op
		}
	}
}

// traceCommits finds out how much of each group's commits the history holds. ops are all, requests included.
func (f *Facts) traceCommits(ops []*model.Op) {
	recorded, traced := map[string]bool{}, map[string]bool{}
	for _, op := range ops {
		if op.Kind == model.CommitOffsets {
			recorded[op.Group] = true
		}
		if op.Kind != model.Request || op.Asked.API != model.OffsetCommit && op.Asked.API != model.TxnOffsetCommit {
			continue
		}
		traced[op.Group] = true
		if c := f.ClientByName[op.Client]; c != nil && op.Outcome == model.Unknown {
			// The request serves the last commit that its client began.
			i := sort.Search(len(c.OffsetCommits), func(i int) bool { return c.OffsetCommits[i].Call > op.Call })
			if i > 0 {
				c.OffsetCommits[i-1].unanswered = true
			}
		}
	}
	opaque := map[string]bool{}
	for _, a := range f.Header.Applications {
		opaque[a.Group] = opaque[a.Group] || a.Opaque
		recorded[a.Group] = true
	}
	for _, cur := range f.Cursors {
		cur.Recorded = len(cur.Writes) > 0 || recorded[cur.Group] && !opaque[cur.Group]
		cur.Traced = traced[cur.Group]
	}
}

package checker

import (
	"cmp"
	"slices"
	"time"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/model"
)

const (
	promiseStable    = "A committed reader stops before the first record of a transaction that is still open."
	promiseContinues = "A reader goes on where it stopped, unless it seeks, a rebalance comes or the records are gone."
)

// checkReaders holds readers to how far they may go, and to where they go on from.
func checkReaders(c *check) {
	for _, p := range c.Partitions {
		c.Count(len(p.Reads))
		c.checkStable(p)
		c.checkPasses(p)
	}
}

func (c *check) checkStable(p *facts.Partition) {
	reads := slices.DeleteFunc(slices.Clone(p.Reads), func(op *model.Op) bool {
		return op.Uncommitted || op.Next <= op.From
	})
	slices.SortStableFunc(reads, func(a, b *model.Op) int { return cmp.Compare(b.Next, a.Next) })
	// Going down the log, first is the earliest read to get beyond the record at hand.
	var first *model.Op
	for _, s := range slices.Backward(p.Slots) {
		for ; len(reads) > 0 && reads[0].Next > s.Offset; reads = reads[1:] {
			if first == nil || reads[0].Return < first.Return {
				first = reads[0]
			}
		}
		t := s.Txn()
		if first == nil || t == nil || s.Ack == nil || s.Ack.Offset != s.Offset || s.Usurper != nil {
			continue
		}
		if askedToEnd(t, first.Return) {
			continue
		}
		later := sendAfter(s, first.Return)
		open := t.Fate == facts.Committed || later != nil ||
			c.awaitsOwnAbort(t, first.Return) || c.causes().MustBeOpen(s.Ack, first.Return)
		if !open {
			continue
		}
		c.Report(UnstableRead, Found("%s read %s up to offset %d while %s, which holds %s, was still open.",
			first.Client, p, first.Next, t, s).
			CiteSlot(s, "").Cite(first, "goes beyond it").Cite(later, "the transaction goes on").CiteEnd(t))
	}
}

func askedToEnd(t *facts.Txn, at time.Duration) bool {
	return t.Commit != nil && t.Commit.Call <= at || t.Abort != nil && t.Abort.Call <= at
}

// awaitsOwnAbort reports whether t, which its client aborts later, cannot have been aborted for it by a time: that
// takes another init, or a timeout, of which the shortest is a millisecond.
func (c *check) awaitsOwnAbort(t *facts.Txn, at time.Duration) bool {
	if t.Abort == nil || t.Abort.Outcome != model.OK || len(t.Client.Inits) == 0 {
		return false
	}
	own := t.Client.Inits[0]
	if c.Outlasts(own.Call, at, 1) {
		return false
	}
	rivals := func(init *facts.Action) bool {
		return init != own && init.Outcome != model.Failed && init.Call <= at && init.Return >= own.Call
	}
	return !slices.ContainsFunc(c.Clients, func(other *facts.Client) bool {
		return other.TransactionalID == t.Client.TransactionalID && slices.ContainsFunc(other.Inits, rivals)
	})
}

// sendAfter returns an acknowledged send of the same transaction that began after a time, and that an abort would have
// shut out: by its marker or, in version 2, at the coordinator, which a partition asks before its first batch.
func sendAfter(s *facts.Slot, at time.Duration) *model.Op {
	t := s.Txn()
	for i, snd := range t.Sends {
		if snd.Call <= at || snd.Outcome != model.OK {
			continue
		}
		beside := func(other *Send) bool { return other.Partition == snd.Partition }
		if snd.Partition == s.Partition || t.Client.TxnVersion == 2 && !slices.ContainsFunc(t.Sends[:i], beside) {
			return snd.Op
		}
	}
	return nil
}

func (c *check) checkPasses(p *facts.Partition) {
	type pass struct {
		client string
		number int64
	}
	latest := map[pass]*model.Op{}
	for _, op := range p.Reads {
		if op.Pass == 0 {
			continue
		}
		before := latest[pass{op.Client, op.Pass}]
		latest[pass{op.Client, op.Pass}] = op
		if before == nil {
			continue
		}
		describe := func() Finding {
			return Found("%s had read %s up to offset %d, and went on from %d with no seek or rebalance.",
				op.Client, p, before.Next, op.From).Cite(before, "stops here").Cite(op, "goes on from here")
		}
		if op.From < before.Next {
			c.ReportFunc(Reordered, promiseContinues, describe)
			continue
		}
		for _, s := range p.Between(before.Next, op.From) {
			if s.Fate() == facts.Committed && s.Usurper == nil && c.MustRemain(s, op) {
				c.ReportFunc(Skipped, promiseContinues, func() Finding { return describe().CiteSlot(s, "is left out") })
				break
			}
		}
	}
}

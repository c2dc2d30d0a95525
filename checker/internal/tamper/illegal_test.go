package tamper

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/oncesim/oncesim/model"
)

var corruptions = slices.Concat(ofRecords, ofOutcomes, ofOffsets, ofResults)

// onTarget makes a change of one promised record that matches.
func onTarget(name string, matches func(*copied, target) bool, apply func(*copied, target)) change {
	return change{name, func(c *copied) bool {
		t, ok := c.target(func(t target) bool { return matches(c, t) })
		if ok {
			apply(c, t)
		}
		return ok
	}}
}

// onOp makes a change of one operation that matches.
func onOp(name string, matches func(*copied, *model.Op) bool, apply func(*copied, *model.Op)) change {
	return change{name, func(c *copied) bool {
		op := c.pick(func(op *model.Op) bool { return matches(c, op) })
		if op != nil {
			apply(c, op)
		}
		return op != nil
	}}
}

func anyTarget(*copied, target) bool { return true }

// mustStay reports whether no reader may pass over a record: compaction has nothing to replace it with.
func mustStay(c *copied, t target) bool {
	replaces := func(op *model.Op) bool {
		for i, r := range op.Records {
			later := !located(op) || op.Offset+int64(i) > t.offset
			if op.Kind == model.Send && sameLog(op, t.send) && later && bytes.Equal(r.Key, t.record().Key) {
				return true
			}
		}
		return false
	}
	return !c.topic(t.send.Topic).Compact || t.record().Value != nil && !c.has(replaces)
}

// cannotRepeat reports whether a second copy of a record has no excuse.
func cannotRepeat(c *copied, t target) bool {
	last := c.lastReads(t.send)[0]
	expiry := time.Duration(c.Header.ProducerExpiryMs) * time.Millisecond
	// Without tags, the copy passes for a late retry of any send that had an equal record.
	mayBeRetried := func(op *model.Op) bool {
		equal := func(r model.Record) bool { return r.Tag == t.record().Tag && sameContent(r, *t.record()) }
		forgotten := expiry > 0 && last.Return-op.Call+c.Header.ClockSkew >= expiry
		return op.Kind == model.Send && (forgotten || op.NonIdempotent) && slices.ContainsFunc(op.Records, equal)
	}
	return c.allLocated(t.send) && !slices.ContainsFunc(c.Ops, mayBeRetried)
}

func garbled(r model.Record, key bool) model.Record {
	if key {
		r.Key = append(model.Bytes("?"), r.Key...)
	} else {
		r.Value = append(model.Bytes("?"), r.Value...)
	}
	return r
}

// neighbour returns another record of t's batch that differs from it, and is in the final read.
func (c *copied) neighbour(t target) (target, bool) {
	for i, r := range t.send.Records {
		other := c.targetAt(t.send, i)
		if !sameContent(r, *t.record()) &&
			slices.ContainsFunc(other.reads, isFinalRead) {
			return other, true
		}
	}
	return target{}, false
}

// loneBatch reports whether t's batch, were it not answered, could be told from any other send.
func loneBatch(c *copied, t target) bool {
	_, ok := c.neighbour(t)
	// Compaction can leave the end of one copy beside the start of the next.
	mayMix := c.topic(t.send.Topic).Compact && !cannotRepeat(c, t)
	return ok && !mayMix && c.allLocated(t.send) && notRetried(c, t) && t.record().Tag != ""
}

// ofRecords are faults of a broker's logs.
var ofRecords = []change{
	onTarget("drop a record", mustStay, func(c *copied, t target) { c.someReads(t).hide() }),
	onTarget("alter a record", anyTarget, func(c *copied, t target) {
		c.someReads(t).show(garbled(*t.record(), c.IntN(2) == 0))
	}),
	onTarget("repeat a record", cannotRepeat, func(c *copied, t target) { c.appendTo(t.send, *t.record()) }),
	onTarget("repeat a record in a read", anyTarget, func(c *copied, t target) {
		read := t.reads[c.IntN(len(t.reads))]
		i := indexAt(read, t.offset)
		read.Records = slices.Insert(read.Records, i, read.Records[i])
	}),
	onTarget("move a record to the end", func(c *copied, t target) bool { return !c.topic(t.send.Topic).Compact },
		func(c *copied, t target) {
			t.hide()
			c.appendTo(t.send, *t.record())
		}),
	{"move a record to another partition", func(c *copied) bool {
		var other *model.Op
		t, ok := c.target(func(t target) bool {
			other = c.pick(func(op *model.Op) bool { return isFinalRead(op) && !sameLog(op, t.send) })
			return other != nil && mustStay(c, t)
		})
		if ok {
			t.hide()
			c.appendTo(other, *t.record())
		}
		return ok
	}},
	{"swap two records", func(c *copied) bool {
		a, ok := c.target(func(target) bool { return true })
		if !ok {
			return false
		}
		b, ok := c.target(func(b target) bool {
			return sameLog(a.send, b.send) && !sameContent(*a.record(), *b.record())
		})
		if ok {
			a.show(*b.record())
			b.show(*a.record())
		}
		return ok
	}},
	onTarget("reverse a batch that got no answer", loneBatch, func(c *copied, t target) {
		other, _ := c.neighbour(t)
		t.show(*other.record())
		other.show(*t.record())
		c.hideAnswer(t.send)
	}),
	onTarget("halve a batch that got no answer", func(c *copied, t target) bool {
		return loneBatch(c, t) && mustStay(c, t)
	}, func(c *copied, t target) {
		t.hide()
		c.hideAnswer(t.send)
	}),
	onTarget("drop a batch that got no offset", func(c *copied, t target) bool {
		return c.keepsAll(t.send) && c.allLocated(t.send)
	}, func(c *copied, t target) {
		for i := range t.send.Records {
			c.targetAt(t.send, i).hide()
		}
		t.send.Offset = -1
	}),
	onTarget("cut the end off a log", anyTarget, func(c *copied, t target) {
		for _, read := range c.readsOf(t.send) {
			if read.Final {
				read.Records = slices.DeleteFunc(read.Records, func(r model.Record) bool {
					return r.Offset >= t.offset
				})
				read.From, read.Next, read.End = min(read.From, t.offset), min(read.Next, t.offset), t.offset
				read.Call = max(read.Call, t.send.Return+1)
				read.Return = max(read.Return, read.Call)
			}
		}
	}),
	onTarget("cut the start off a log", mayNotExpire, func(c *copied, t target) {
		for _, read := range c.readsOf(t.send) {
			if read.Final {
				read.Records = slices.DeleteFunc(read.Records, func(r model.Record) bool {
					return r.Offset <= t.offset
				})
				read.From, read.Next = max(read.From, t.offset+1), max(read.Next, t.offset+1)
			}
		}
	}),
	onOp("show an aborted record", isHiddenByAbort, func(c *copied, send *model.Op) {
		r := send.Records[0]
		r.Offset = send.Offset
		for _, read := range c.readsOf(send) {
			if read.Final && read.From <= r.Offset && r.Offset < read.Next {
				read.Records = append(read.Records, r)
				slices.SortFunc(read.Records, func(a, b model.Record) int { return cmp.Compare(a.Offset, b.Offset) })
			}
		}
	}),
	onOp("alter a restored row", hasRows, func(c *copied, op *model.Op) {
		i := c.IntN(len(op.Records))
		op.Records[i] = garbled(op.Records[i], c.IntN(2) == 0)
	}),
}

func hasRows(_ *copied, op *model.Op) bool { return answered(model.Restore)(op) && len(op.Records) > 0 }

// mayNotExpire reports whether the start of the log must stay at or below a record that a final read has.
func mayNotExpire(c *copied, t target) bool {
	topic, last := c.topic(t.send.Topic), c.lastReads(t.send)[0]
	age := last.Return - t.send.Call + c.Header.ClockSkew
	young := topic.RetentionMs == 0 || age < time.Duration(topic.RetentionMs)*time.Millisecond
	// With nothing after it, the log would be smaller than any limit.
	small := topic.RetentionBytes == 0 || t.offset == last.End-1 && c.allLocated(t.send)
	purged := c.has(func(op *model.Op) bool {
		return op.Kind == model.DeleteRecords && sameLog(op, t.send) && op.Offset > t.offset
	})
	return young && small && !purged && mustStay(c, t)
}

// isHiddenByAbort reports whether op is a located send, within a final read, whose transaction never asked to commit.
func isHiddenByAbort(c *copied, op *model.Op) bool {
	return located(op) && op.Txn != 0 &&
		!c.has(func(end *model.Op) bool { return end.Kind == model.Commit && sameTxn(op, end) }) &&
		c.has(func(read *model.Op) bool {
			return isFinalRead(read) && sameLog(op, read) && read.From <= op.Offset && op.Offset < read.Next
		})
}

func inTxn(_ *copied, t target) bool { return t.send.Txn != 0 }

func (c *copied) commitsOf(send *model.Op) []*model.Op {
	return c.all(func(op *model.Op) bool { return op.Kind == model.Commit && sameTxn(op, send) })
}

func notRetried(c *copied, t target) bool {
	return t.send.RetryOf == 0 && !c.has(func(op *model.Op) bool {
		return op.Client == t.send.Client && op.RetryOf == t.send.ID
	})
}

// ofOutcomes are answers that disagree with what happened.
var ofOutcomes = []change{
	onTarget("refuse a send that arrived", func(c *copied, t target) bool {
		return cannotRepeat(c, t) && notRetried(c, t)
	}, func(_ *copied, t target) { t.send.Outcome, t.send.Offset = model.Failed, 0 }),
	onTarget("acknowledge another offset", mustStay, func(c *copied, t target) { t.send.Offset += 1000 }),
	onTarget("refuse a commit that won", inTxn, func(c *copied, t target) {
		for _, commit := range c.commitsOf(t.send) {
			commit.Outcome = model.Failed
		}
	}),
	onTarget("commit on an abort", inTxn, func(c *copied, t target) { c.commitsOf(t.send)[0].Kind = model.Abort }),
	onTarget("commit after an abort", inTxn, func(c *copied, t target) {
		commit := c.commitsOf(t.send)[0]
		abort := c.add(clone(commit))
		abort.Kind, abort.Call, abort.Return = model.Abort, commit.Call-2, commit.Call-1
		c.hideAnswer(commit)
	}),
	onOp("acknowledge a commit that lost", func(c *copied, op *model.Op) bool {
		return isHiddenByAbort(c, op) && !c.topic(op.Topic).Compact
	}, func(c *copied, send *model.Op) {
		c.remove(func(op *model.Op) bool { return op.Kind == model.Abort && sameTxn(op, send) })
		c.add(&model.Op{
			Kind: model.Commit, Client: send.Client, Txn: send.Txn,
			Call: send.Return, Return: send.Return + 1, Outcome: model.OK,
		})
	}),
	onTarget("tear a commit that got no answer", func(c *copied, t target) bool {
		return inTxn(c, t) && mustStay(c, t) && c.has(func(op *model.Op) bool {
			return located(op) && op != t.send && op.RetryOf == 0 && t.send.RetryOf == 0 && sameTxn(op, t.send) &&
				len(c.targetAt(op, 0).reads) > 0
		})
	}, func(c *copied, t target) {
		for i := range t.send.Records {
			c.targetAt(t.send, i).hide()
		}
		c.hideAnswer(c.commitsOf(t.send)[0])
	}),
	onTarget("read before the commit", inTxn, func(c *copied, t target) {
		early := c.add(clone(t.reads[0]))
		early.Client, early.Final, early.Pass = "stranger", false, 0
		early.Return = c.commitsOf(t.send)[0].Call - 1
		early.Call = early.Return - 1
	}),
	onTarget("commit after a takeover", func(c *copied, t target) bool {
		return inTxn(c, t) && t.send.Return+3 < c.commitsOf(t.send)[0].Call
	}, func(c *copied, t target) {
		init := c.add(clone(c.pick(func(op *model.Op) bool {
			return op.Kind == model.Init && op.Client == t.send.Client
		})))
		init.Outcome, init.Call, init.Return = model.OK, t.send.Return+1, t.send.Return+2
		if c.IntN(2) == 0 {
			init.Client = "stranger"
		}
	}),
}

func isFinalFetch(op *model.Op) bool { return answered(model.FetchOffsets)(op) && op.Final }

// advanced returns the index of an offset above zero in a fetch, or -1.
func advanced(op *model.Op) int {
	return slices.IndexFunc(op.Offsets, func(at model.Position) bool { return at.Offset > 0 })
}

func recordsCommits(c *copied) bool {
	return c.has(func(op *model.Op) bool { return op.Kind == model.CommitOffsets })
}

// ofOffsets are faults of a group's offsets, and of high watermarks.
var ofOffsets = []change{
	onOp("fetch an offset of nobody", func(c *copied, op *model.Op) bool {
		return answered(model.FetchOffsets)(op) && len(op.Offsets) > 0 && (op.Final || recordsCommits(c))
	}, func(c *copied, op *model.Op) { op.Offsets[c.IntN(len(op.Offsets))].Offset += 100_000 }),
	onOp("forget an offset", func(c *copied, op *model.Op) bool {
		return isFinalFetch(op) && advanced(op) >= 0 && c.earlierCommit(op, 0) != nil
	}, func(_ *copied, op *model.Op) { op.Offsets[advanced(op)].Offset = -1 }),
	onOp("roll an offset back", func(c *copied, op *model.Op) bool {
		return isFinalFetch(op) && advanced(op) >= 0 && c.earlierCommit(op, 0) != nil && c.earlierCommit(op, 1) != nil
	}, func(c *copied, op *model.Op) { op.Offsets[advanced(op)] = *c.earlierCommit(op, 1) }),
	onOp("commit past the input", func(c *copied, op *model.Op) bool { return isFinalFetch(op) && advanced(op) >= 0 },
		func(c *copied, final *model.Op) {
			at := final.Offsets[advanced(final)]
			end := c.lastReads(&model.Op{Topic: at.Topic, Partition: at.Partition})[0].End
			beyond := end + 1 + c.Int64N(3)
			for _, op := range c.Ops {
				if i := slices.Index(op.Offsets, at); i >= 0 {
					op.Offsets[i].Offset = beyond
				}
			}
		}),
	onOp("give a high watermark that is too high", func(_ *copied, op *model.Op) bool {
		return answered(model.EndOffset)(op)
	}, func(c *copied, op *model.Op) {
		op.Offset = c.lastReads(op)[0].End + 1
		op.Call, op.Return = 1, 1
	}),
	onTarget("give a high watermark that is too low", func(c *copied, _ target) bool {
		return c.Header.Profile == model.Strict
	}, func(c *copied, t target) {
		after := min(t.send.Return, t.reads[0].Return) + 1
		c.add(&model.Op{
			Kind: model.EndOffset, Client: "stranger",
			Topic: t.send.Topic, Partition: t.send.Partition, Offset: t.offset,
			Call: after, Return: after + 1, Outcome: model.OK,
		})
	}),
}

// earlierCommit returns an acknowledged transaction's commit of the offset that a fetch has first, or with back = 1 of
// a lower one. It returns nil if there is none.
func (c *copied) earlierCommit(fetch *model.Op, back int) *model.Position {
	now := fetch.Offsets[advanced(fetch)]
	for _, op := range c.all(answered(model.CommitOffsets)) {
		won := op.Txn == 0 && back == 0 || slices.ContainsFunc(c.commitsOf(op), answered(model.Commit))
		for _, at := range op.Offsets {
			if won && at.Topic == now.Topic && at.Partition == now.Partition &&
				cmp.Compare(now.Offset, at.Offset) == back {
				return &at
			}
		}
	}
	return nil
}

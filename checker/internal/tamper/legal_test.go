package tamper

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oncesim/oncesim/model"
)

var legalChanges = []change{
	{"hide an answer", func(c *copied) bool { return c.hideAnswers(1) }},
	{"hide many answers", func(c *copied) bool { return c.hideAnswers(20) }},
	{"hide many answers, of records without tags", func(c *copied) bool { return c.untag() && c.hideAnswers(20) }},
	{"forget the requests", (*copied).forgetRequests},
	{"remove the tags", (*copied).untag},
	{"acknowledge without offsets", func(c *copied) bool {
		sends := c.all(func(op *model.Op) bool { return located(op) && c.IntN(5) == 0 && c.wasRead(op) })
		for _, send := range sends {
			send.Offset = -1
		}
		return len(sends) > 0
	}},
	{"delay an answer", func(c *copied) bool {
		c.forgetRequests()
		op := c.pick(func(op *model.Op) bool { return op.Outcome == model.OK })
		op.Return += time.Duration(c.Int64N(int64(3 * time.Second)))
		return true
	}},
	{"forget some looks", func(c *copied) bool {
		c.forgetRequests()
		return c.remove(func(op *model.Op) bool {
			looks := op.Kind == model.FetchOffsets || op.Kind == model.EndOffset
			return (looks || isRead(op) && c.keepsAll(op)) && !op.Final && c.IntN(2) == 0
		})
	}},
	{"split a read", func(c *copied) bool {
		first := c.pick(func(op *model.Op) bool {
			return isRead(op) && len(op.Records) > 1 && (op.Final || c.IntN(10) == 0)
		})
		if first == nil {
			return false
		}
		c.forgetRequests()
		second, at := c.add(clone(first)), 1+c.IntN(len(first.Records)-1)
		first.Next, second.From = first.Records[at].Offset, first.Records[at].Offset
		first.Records, second.Records = first.Records[:at], second.Records[at:]
		return true
	}},
	{"take a second final look", func(c *copied) bool {
		name := fmt.Sprint("audit-", len(c.Ops))
		for _, op := range c.all(func(op *model.Op) bool { return op.Final }) {
			again := c.add(clone(op))
			again.Client = name + op.Client
		}
		return true
	}},
	{"send again what never arrives", func(c *copied) bool {
		send := c.pick(func(op *model.Op) bool { return located(op) && c.writer(op.Topic) == nil && c.keepsAll(op) })
		if send == nil {
			return false
		}
		lost := c.add(clone(send))
		lost.Client, lost.Offset = "stranger", 0
		lost.Txn, lost.RetryOf = 0, 0
		lost.Outcome = []model.Outcome{model.Unknown, model.Failed}[c.IntN(2)]
		for i := range lost.Records {
			lost.Records[i].Tag = ""
		}
		return true
	}},
	{"record a retry", func(c *copied) bool {
		first := c.pick(func(op *model.Op) bool { return located(op) && op.RetryOf == 0 })
		if first == nil {
			return false
		}
		retry := c.add(clone(first))
		retry.RetryOf, retry.Call = first.ID, first.Return
		return true
	}},
	{"compact", func(c *copied) bool {
		t, ok := c.target(func(t target) bool {
			later := func(r model.Record) bool { return r.Offset > t.offset && bytes.Equal(r.Key, t.record().Key) }
			stays := func(read *model.Op) bool { return read.Final && !slices.ContainsFunc(read.Records, later) }
			return c.topic(t.send.Topic).Compact && !slices.ContainsFunc(t.reads, stays)
		})
		if ok {
			t.reads = slices.DeleteFunc(t.reads, func(read *model.Op) bool { return !read.Final })
			t.hide()
		}
		return ok
	}},
	{"shuffle the operations", func(c *copied) bool {
		// Those of one client keep their order.
		rank := map[string]int{}
		for _, op := range c.Ops {
			rank[op.Client] = c.Int()
		}
		slices.SortStableFunc(c.Ops, func(a, b *model.Op) int { return cmp.Compare(rank[a.Client], rank[b.Client]) })
		return true
	}},
	{"start the clock long ago", func(c *copied) bool {
		for _, op := range c.Ops {
			op.Call += 1000 * time.Hour
			if op.Return > 0 {
				op.Return += 1000 * time.Hour
			}
		}
		return true
	}},
	{"promise only what Kafka does", func(c *copied) bool {
		c.Header.Profile = model.Kafka
		return true
	}},
	{"expect less", func(c *copied) bool {
		for i := range c.Header.Applications {
			c.Header.Applications[i].Guarantee = model.AtLeastOnce
		}
		return len(c.Header.Applications) > 0
	}},
	{"make the workers opaque", (*copied).makeOpaque},
}

func (c *copied) hideAnswers(n int) bool {
	writes := []model.Kind{model.Send, model.Commit, model.Abort, model.CommitOffsets, model.Init, model.DeleteRecords}
	for range n {
		op := c.pick(func(op *model.Op) bool {
			// Without its answer or a read, nothing shows whether a record was ever there.
			return op.Outcome != model.Unknown && slices.Contains(writes, op.Kind) && (!located(op) || c.wasRead(op))
		})
		if op != nil {
			c.hideAnswer(op)
		}
	}
	return true
}

// wasRead reports whether reads cover the offsets of a located send.
func (c *copied) wasRead(send *model.Op) bool {
	return c.keepsAll(send) || len(c.targetAt(send, 0).reads) > 0
}

func (c *copied) untag() bool {
	for _, op := range c.Ops {
		for i := range op.Records {
			op.Records[i].Tag, op.Records[i].Source = "", nil
		}
	}
	return true
}

func (c *copied) makeOpaque() bool {
	// State that is lost by right shows only in a restore, which an opaque worker does not record.
	mayLoseState := c.has(func(op *model.Op) bool {
		t := c.topic(op.Topic)
		slow := op.Return-op.Call+c.Header.ClockSkew >= time.Duration(t.DeleteRetentionMs)*time.Millisecond
		return op.Kind == model.Restore && (op.From > 0 || slow)
	})
	if len(c.Header.Applications) == 0 || mayLoseState {
		return false
	}
	c.forgetRequests()
	c.remove(func(op *model.Op) bool {
		return strings.HasPrefix(op.Client, "worker-") && op.Kind != model.DeleteRecords
	})
	for i := range c.Header.Applications {
		c.Header.Applications[i].Opaque = true
	}
	return true
}

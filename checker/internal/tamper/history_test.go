package tamper

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/oncesim/oncesim/model"
)

// A copied history may be changed freely.
type copied struct {
	model.History
	*rand.Rand
}

func copyOf(h *model.History, random *rand.Rand) *copied {
	c := &copied{History: model.History{Header: h.Header}, Rand: random}
	c.Header.Applications = slices.Clone(h.Header.Applications)
	for _, op := range h.Ops {
		c.Ops = append(c.Ops, clone(op))
	}
	return c
}

func clone(op *model.Op) *model.Op {
	twin := *op
	twin.Records, twin.Offsets = slices.Clone(op.Records), slices.Clone(op.Offsets)
	return &twin
}

func (c *copied) String() string {
	name := fmt.Sprintf("%s seed %s", c.Header.Scenario, c.Header.Seed)
	if len(c.Header.Applications) > 0 {
		name += ", " + string(c.Header.Applications[0].Guarantee)
	}
	return name
}

func (c *copied) all(matches func(*model.Op) bool) []*model.Op {
	return slices.DeleteFunc(slices.Clone(c.Ops), func(op *model.Op) bool { return !matches(op) })
}

func (c *copied) has(matches func(*model.Op) bool) bool { return slices.ContainsFunc(c.Ops, matches) }

func (c *copied) remove(matches func(*model.Op) bool) bool {
	before := len(c.Ops)
	c.Ops = slices.DeleteFunc(c.Ops, matches)
	return len(c.Ops) < before
}

// pick returns a random operation that matches, or nil.
func (c *copied) pick(matches func(*model.Op) bool) *model.Op {
	for _, i := range c.Perm(len(c.Ops)) {
		if matches(c.Ops[i]) {
			return c.Ops[i]
		}
	}
	return nil
}

// add gives op an id of its own.
func (c *copied) add(op *model.Op) *model.Op {
	for _, other := range c.Ops {
		op.ID = max(op.ID, other.ID+1)
	}
	c.Ops = append(c.Ops, op)
	return op
}

func answered(kind model.Kind) func(*model.Op) bool {
	return func(op *model.Op) bool { return op.Kind == kind && op.Outcome == model.OK }
}

func isRead(op *model.Op) bool { return answered(model.Read)(op) }

func isFinalRead(op *model.Op) bool { return isRead(op) && op.Final }

func sameLog(a, b *model.Op) bool { return a.Topic == b.Topic && a.Partition == b.Partition }

func sameTxn(a, b *model.Op) bool { return a.Client == b.Client && a.Txn == b.Txn && a.Txn != 0 }

func sameContent(a, b model.Record) bool {
	return bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Value, b.Value)
}

func (c *copied) topic(name string) model.Topic {
	if i := slices.IndexFunc(c.Header.Topics, func(t model.Topic) bool { return t.Name == name }); i >= 0 {
		return c.Header.Topics[i]
	}
	return model.Topic{}
}

// keepsAll reports whether nothing may ever remove a record from op's partition.
func (c *copied) keepsAll(op *model.Op) bool {
	return c.topic(op.Topic) == model.Topic{} &&
		!c.has(func(other *model.Op) bool { return other.Kind == model.DeleteRecords && sameLog(op, other) })
}

// writer returns the application that puts out to a topic, or nil.
func (c *copied) writer(topic string) *model.Application {
	for i, app := range c.Header.Applications {
		if slices.Contains(app.Sinks(), topic) {
			return &c.Header.Applications[i]
		}
	}
	return nil
}

// located reports whether op is a send that was told its offset.
func located(op *model.Op) bool { return answered(model.Send)(op) && op.Offset >= 0 }

// promised reports whether op is a send whose client was told its offset, and that it is committed.
func (c *copied) promised(op *model.Op) bool {
	return located(op) && (op.Txn == 0 || c.has(func(end *model.Op) bool {
		return answered(model.Commit)(end) && sameTxn(op, end)
	}))
}

// allLocated reports whether every send to op's partition was told its offset or refused, so that none can stand in for
// another.
func (c *copied) allLocated(op *model.Op) bool {
	return !c.has(func(s *model.Op) bool {
		return s.Kind == model.Send && sameLog(op, s) && !located(s) && s.Outcome != model.Failed
	})
}

func (c *copied) readsOf(op *model.Op) []*model.Op {
	return c.all(func(read *model.Op) bool { return isRead(read) && sameLog(op, read) })
}

// lastReads returns the final reads that reach the end of op's partition.
func (c *copied) lastReads(op *model.Op) []*model.Op {
	return c.all(func(read *model.Op) bool { return isFinalRead(read) && sameLog(op, read) && read.Next == read.End })
}

func indexAt(read *model.Op, offset int64) int {
	return slices.IndexFunc(read.Records, func(r model.Record) bool { return r.Offset == offset })
}

// A target is a record of a located send, with the reads that have it.
type target struct {
	send   *model.Op
	index  int
	offset int64
	reads  []*model.Op
}

func (t target) record() *model.Record { return &t.send.Records[t.index] }

func (c *copied) targetAt(send *model.Op, index int) target {
	t := target{send: send, index: index, offset: send.Offset + int64(index)}
	t.reads = slices.DeleteFunc(c.readsOf(send), func(read *model.Op) bool { return indexAt(read, t.offset) < 0 })
	return t
}

// target picks a promised record that a final read has.
func (c *copied) target(matches func(target) bool) (found target, ok bool) {
	ok = nil != c.pick(func(send *model.Op) bool {
		if !c.promised(send) {
			return false
		}
		found = c.targetAt(send, c.IntN(len(send.Records)))
		return slices.ContainsFunc(found.reads, isFinalRead) && matches(found)
	})
	return found, ok
}

// someReads narrows a target to one of its reads, half of the time.
func (c *copied) someReads(t target) target {
	if c.IntN(2) == 0 {
		t.reads = []*model.Op{t.reads[c.IntN(len(t.reads))]}
	}
	return t
}

// show makes the target's reads have r in its place.
func (t target) show(r model.Record) {
	r.Offset, r.Source = t.offset, nil
	for _, read := range t.reads {
		read.Records[indexAt(read, t.offset)] = r
	}
}

// rewrite makes it so that r was sent in the target's place, and faithfully delivered.
func (t target) rewrite(r model.Record) {
	*t.record() = r
	t.show(r)
}

func (t target) hide() {
	for _, read := range t.reads {
		i := indexAt(read, t.offset)
		read.Records = slices.Delete(read.Records, i, i+1)
	}
}

// appendTo puts r at the end of op's partition, where the final reads find it, and returns its offset.
func (c *copied) appendTo(op *model.Op, r model.Record) int64 {
	for _, read := range c.lastReads(op) {
		r.Offset, r.Source = read.End, nil
		read.Records = append(read.Records, r)
		read.Next++
		read.End++
	}
	return r.Offset
}

// servedBy leaves out a member's other requests: it cannot go on in an epoch that it was never told of.
var servedBy = map[model.Kind][]model.API{
	model.Init:          {model.InitProducerID},
	model.Send:          {model.Produce},
	model.CommitOffsets: {model.OffsetCommit, model.TxnOffsetCommit},
	model.Commit:        {model.EndTxn},
	model.Abort:         {model.EndTxn},
}

// hideAnswer makes it so that no answer to op came, to any of its requests.
func (c *copied) hideAnswer(op *model.Op) {
	for _, request := range c.Ops {
		during := request.Client == op.Client && op.Call <= request.Call && request.Call <= op.Return
		if request.Kind == model.Request && during && slices.Contains(servedBy[op.Kind], request.Asked.API) {
			request.Outcome, request.Answer = model.Unknown, nil
		}
	}
	op.Outcome = model.Unknown
	if op.Kind == model.Send {
		op.Offset = 0
	}
	if c.IntN(2) == 0 {
		op.Return = 0
	}
}

// forgetRequests leaves a history such as a client library's user records.
func (c *copied) forgetRequests() bool {
	for _, op := range c.Ops {
		op.Pass = 0
	}
	return c.remove(func(op *model.Op) bool { return op.Kind == model.Request })
}

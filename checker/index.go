package checker

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/oncesim/oncesim/model"
)

type opID struct {
	client string
	id     int64
}

// index files each operation under its client, transaction and partition, and
// joins attempts into actions.
func (f *facts) index() error {
	retried := map[opID]*action{}
	for _, op := range f.ops {
		if op.RetryOf != 0 {
			retried[opID{op.Client, op.RetryOf}] = nil
		}
	}
	for _, op := range f.ops {
		c := f.client(op.Client)
		a := retried[opID{op.Client, op.RetryOf}]
		switch {
		case op.RetryOf == 0 || op.Kind != model.Send && op.Kind != model.Init && op.Kind != model.CommitOffsets:
			a = f.file(c, op)
		case a == nil || a.op.Kind != op.Kind || len(a.op.Records) != len(op.Records) || a.op.Topic != op.Topic || a.op.Partition != op.Partition:
			return fmt.Errorf(`operation %d of client %q: expected "retry_of" to name an earlier attempt at the same %s`, op.ID, op.Client, op.Kind)
		default:
			a.attempt(op)
		}
		if _, ok := retried[opID{op.Client, op.ID}]; ok {
			retried[opID{op.Client, op.ID}] = a
		}
		if op.Kind == model.Send && op.Outcome == model.OK && op.Offset >= 0 {
			p := f.partition(op)
			p.acks = append(p.acks, ack{op, p.sendOf(a)})
		}
		if op.Kind == model.Init {
			if c.transactionalID != "" && c.transactionalID != op.TransactionalID {
				return fmt.Errorf("client %q: expected one transactional id, found %q and %q", c.name, c.transactionalID, op.TransactionalID)
			}
			c.transactionalID, c.txnVersion = op.TransactionalID, cmp.Or(op.TxnVersion, c.txnVersion)
		}
	}
	return nil
}

// file takes a first attempt, and returns its action if it can be retried.
func (f *facts) file(c *client, op *model.Op) *action {
	switch op.Kind {
	case model.Init:
		a := newAction(op)
		c.inits = append(c.inits, &a)
		return &a
	case model.Send:
		return &f.fileSend(c, op).action
	case model.CommitOffsets:
		return &f.fileOffsets(c, op).action
	case model.Commit:
		if t := f.txn(c, op); t.commit == nil {
			a := newAction(op)
			t.commit = &a
		} else {
			t.commit.attempt(op)
		}
	case model.Abort:
		if t := f.txn(c, op); t.abort == nil || op.Outcome == model.OK {
			t.abort = op
		}
	case model.DeleteRecords:
		if op.Outcome != model.Failed {
			p := f.partition(op)
			p.deletes = append(p.deletes, op)
		}
	case model.Effect:
		f.effects[op.Topic] = append(f.effects[op.Topic], op)
	default:
		if op.Outcome == model.OK {
			f.fileObservation(op)
		}
	}
	return nil
}

func (f *facts) fileObservation(op *model.Op) {
	switch op.Kind {
	case model.Read:
		p := f.partition(op)
		p.reads = append(p.reads, op)
	case model.Restore:
		p := f.partition(op)
		p.restores = append(p.restores, op)
	case model.EndOffset:
		p := f.partition(op)
		p.watermarks = append(p.watermarks, op)
	case model.FetchOffsets:
		for _, at := range op.Offsets {
			cur := f.cursor(op.Group, at)
			cur.fetches = append(cur.fetches, cursorFetch{op, at.Offset})
		}
	default:
	}
}

func (f *facts) fileSend(c *client, op *model.Op) *send {
	s := &send{action: newAction(op), client: c, txn: f.txn(c, op), partition: f.partition(op), records: make([]sent, len(op.Records))}
	for i := range s.records {
		s.records[i] = sent{Record: &op.Records[i], send: s}
	}
	c.sends = append(c.sends, s)
	s.partition.sends = append(s.partition.sends, s)
	if s.txn != nil {
		s.txn.sends = append(s.txn.sends, s)
	}
	return s
}

func (f *facts) fileOffsets(c *client, op *model.Op) *offsetCommit {
	o := &offsetCommit{action: newAction(op), txn: f.txn(c, op)}
	c.offsetCommits = append(c.offsetCommits, o)
	if o.txn != nil {
		o.txn.offsets = append(o.txn.offsets, o)
	}
	for _, at := range op.Offsets {
		cur := f.cursor(op.Group, at)
		cur.writes = append(cur.writes, cursorWrite{o, at.Offset})
		cur.byOffset[at.Offset] = append(cur.byOffset[at.Offset], o)
	}
	return o
}

func (f *facts) client(name string) *client {
	c := f.clientByName[name]
	if c == nil {
		c = &client{name: name, txns: map[int64]*txn{}}
		f.clientByName[name], f.clients = c, append(f.clients, c)
	}
	return c
}

func (f *facts) txn(c *client, op *model.Op) *txn {
	t := c.txns[op.Txn]
	if t == nil && op.Txn != 0 {
		t = &txn{client: c, number: op.Txn}
		c.txns[op.Txn], f.txns = t, append(f.txns, t)
	}
	return t
}

func (f *facts) partition(op *model.Op) *partition {
	id := partitionID{op.Topic, op.Partition}
	p := f.partitionAt[id]
	if p == nil {
		p = &partition{partitionID: id}
		if i := slices.IndexFunc(f.header.Topics, func(t model.Topic) bool { return t.Name == id.topic }); i >= 0 {
			p.config = f.header.Topics[i]
		}
		f.partitionAt[id], f.partitions, f.topics[id.topic] = p, append(f.partitions, p), append(f.topics[id.topic], p)
	}
	return p
}

func (f *facts) cursor(group string, at model.Position) *cursor {
	id := cursorID{group, partitionID{at.Topic, at.Partition}}
	cur := f.cursorAt[id]
	if cur == nil {
		cur = &cursor{cursorID: id, byOffset: map[int64][]*offsetCommit{}}
		f.cursorAt[id], f.cursors = cur, append(f.cursors, cur)
	}
	return cur
}

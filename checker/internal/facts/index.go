package facts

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
func (f *Facts) index() error {
	retried := map[opID]*Action{}
	for _, op := range f.Ops {
		if op.RetryOf != 0 {
			retried[opID{op.Client, op.RetryOf}] = nil
		}
	}
	for _, op := range f.Ops {
		c := f.client(op.Client)
		a := retried[opID{op.Client, op.RetryOf}]
		switch {
		case op.RetryOf == 0 || op.Kind != model.Send && op.Kind != model.Init && op.Kind != model.CommitOffsets:
			a = f.file(c, op)
		case a == nil || a.Op.Kind != op.Kind || len(a.Op.Records) != len(op.Records) || a.Op.Topic != op.Topic ||
			a.Op.Partition != op.Partition:
			return fmt.Errorf(`operation %d of client %q: `+
				`expected "retry_of" to name an earlier attempt at the same %s`,
				op.ID, op.Client, op.Kind)
		default:
			a.attempt(op)
		}
		if _, ok := retried[opID{op.Client, op.ID}]; ok {
			retried[opID{op.Client, op.ID}] = a
		}
		if op.Kind == model.Send && op.Outcome == model.OK && op.Offset >= 0 {
			p := f.partition(op)
			p.Acks = append(p.Acks, ack{op, p.sendOf(a)})
		}
		if op.Kind == model.Init {
			if c.TransactionalID != "" && c.TransactionalID != op.TransactionalID {
				return fmt.Errorf("client %q: expected one transactional id, found %q and %q",
					c.Name, c.TransactionalID, op.TransactionalID)
			}
			c.TransactionalID, c.TxnVersion = op.TransactionalID, cmp.Or(op.TxnVersion, c.TxnVersion)
		}
	}
	for _, cur := range f.Cursors {
		cur.sortByOffset()
	}
	return nil
}

// file takes a first attempt, and returns its action if it can be retried.
func (f *Facts) file(c *Client, op *model.Op) *Action {
	switch op.Kind {
	case model.Init:
		a := newAction(op)
		c.Inits = append(c.Inits, &a)
		return &a
	case model.Send:
		return &f.fileSend(c, op).Action
	case model.CommitOffsets:
		return &f.fileOffsets(c, op).Action
	case model.Commit:
		// An attempt that was refused for certain does not count as asking, if a later one was not.
		t := f.txn(c, op)
		if t.Commit == nil || t.Commit.Outcome == model.Failed && op.Outcome != model.Failed {
			a := newAction(op)
			t.Commit = &a
		} else {
			t.Commit.attempt(op)
		}
	case model.Abort:
		t := f.txn(c, op)
		if t.Abort == nil || t.Abort.Outcome != model.OK && op.Outcome == model.OK {
			t.Abort = op
		}
	case model.DeleteRecords:
		if op.Outcome != model.Failed {
			p := f.partition(op)
			p.deletes = append(p.deletes, op)
		}
	case model.Effect:
		f.Effects[op.Topic] = append(f.Effects[op.Topic], op)
	default:
		if op.Outcome == model.OK {
			f.fileObservation(op)
		}
	}
	return nil
}

func (f *Facts) fileObservation(op *model.Op) {
	switch op.Kind {
	case model.Read:
		p := f.partition(op)
		p.Reads = append(p.Reads, op)
	case model.Restore:
		p := f.partition(op)
		p.Restores = append(p.Restores, op)
	case model.EndOffset:
		p := f.partition(op)
		p.Watermarks = append(p.Watermarks, op)
	case model.FetchOffsets:
		for _, at := range op.Offsets {
			cur := f.cursor(op.Group, at)
			cur.Fetches = append(cur.Fetches, CursorFetch{op, at.Offset})
		}
	default:
	}
}

func (f *Facts) fileSend(c *Client, op *model.Op) *Send {
	s := &Send{Action: newAction(op), Client: c, Txn: f.txn(c, op), Partition: f.partition(op)}
	s.Records = make([]Sent, len(op.Records))
	for i := range s.Records {
		s.Records[i] = Sent{Record: &op.Records[i], Send: s}
	}
	c.Sends = append(c.Sends, s)
	s.Partition.Sends = append(s.Partition.Sends, s)
	if s.Txn != nil {
		s.Txn.Sends = append(s.Txn.Sends, s)
	}
	return s
}

func (f *Facts) fileOffsets(c *Client, op *model.Op) *OffsetCommit {
	o := &OffsetCommit{Action: newAction(op), Txn: f.txn(c, op)}
	c.OffsetCommits = append(c.OffsetCommits, o)
	if o.Txn != nil {
		o.Txn.Offsets = append(o.Txn.Offsets, o)
	}
	for _, at := range op.Offsets {
		cur := f.cursor(op.Group, at)
		cur.Writes = append(cur.Writes, CursorWrite{o, at.Offset})
	}
	return o
}

func (f *Facts) client(name string) *Client {
	c := f.ClientByName[name]
	if c == nil {
		c = &Client{Name: name, Txns: map[int64]*Txn{}}
		f.ClientByName[name] = c
		f.Clients = append(f.Clients, c)
	}
	return c
}

func (f *Facts) txn(c *Client, op *model.Op) *Txn {
	t := c.Txns[op.Txn]
	if t == nil && op.Txn != 0 {
		t = &Txn{Client: c, Number: op.Txn}
		c.Txns[op.Txn] = t
		f.Txns = append(f.Txns, t)
	}
	return t
}

func (f *Facts) partition(op *model.Op) *Partition {
	id := PartitionID{op.Topic, op.Partition}
	p := f.PartitionAt[id]
	if p == nil {
		p = &Partition{PartitionID: id}
		if i := slices.IndexFunc(f.Header.Topics, func(t model.Topic) bool { return t.Name == id.Topic }); i >= 0 {
			p.Config = f.Header.Topics[i]
		}
		f.PartitionAt[id] = p
		f.Partitions = append(f.Partitions, p)
		f.Topics[id.Topic] = append(f.Topics[id.Topic], p)
	}
	return p
}

func (f *Facts) cursor(group string, at model.Position) *Cursor {
	id := cursorID{group, PartitionID{at.Topic, at.Partition}}
	cur := f.cursorAt[id]
	if cur == nil {
		cur = &Cursor{cursorID: id}
		f.cursorAt[id] = cur
		f.Cursors = append(f.Cursors, cur)
	}
	return cur
}

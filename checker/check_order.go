package checker

import (
	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/model"
)

const (
	promiseReadOrder = "A read returns records in rising offset order, from the offset it asked for."
	promiseSendOrder = "An idempotent producer's records lie in the order it sent them, but for one that it gave up on."
	promiseSerial    = "The transactions of one transactional id lie one after the other, in order."
)

// checkOrder holds readers and writers to the order of the log.
func checkOrder(c *check) {
	for _, p := range c.Partitions {
		c.Count(len(p.Reads) + len(p.Acks))
		for _, op := range p.Reads {
			c.checkReadOrder(p, op)
		}
		c.checkSendOrder(p)
		c.checkSerial(p)
	}
}

func (c *check) checkReadOrder(p *Partition, op *model.Op) {
	least := op.From
	for _, r := range op.Records {
		if r.Offset < least || r.Offset >= op.Next {
			c.ReportFunc(Reordered, promiseReadOrder, func() Finding {
				f := Found("%s was given offset %d of %s where only %d to %d could follow.",
					op.Client, r.Offset, p, least, op.Next-1)
				f.Places = append(f.Places, p.At(r.Offset))
				return f.Cite(op, "")
			})
			return
		}
		least = r.Offset + 1
	}
}

// checkSendOrder holds each send against its client's last one that cannot have been overtaken. One without an answer
// can, as the producer goes on under a new epoch, but not in a transaction that commits.
func (c *check) checkSendOrder(p *Partition) {
	settled := map[*facts.Client]*Slot{}
	for _, snd := range p.Sends {
		s := snd.Records[0].Slot
		if snd.Outcome == model.Failed || snd.Op.NonIdempotent || s == nil {
			continue
		}
		before := settled[snd.Client]
		overtook := before != nil && s.Offset < before.Offset
		if overtook && !c.MayRepeat(before.Owner.Send, before) && !c.causes().MayOvertake(s) {
			c.ReportFunc(Reordered, promiseSendOrder, func() Finding {
				return Found("%s sent %s before %s.", snd.Client.Name, before, s).
					CiteSlot(before, "sent first").CiteSlot(s, "sent later, but lies earlier")
			})
		}
		committed := snd.Txn != nil && snd.Txn.Fate == Committed
		if snd.Outcome == model.OK || committed {
			settled[snd.Client] = s
		}
	}
}

func (c *check) checkSerial(p *Partition) {
	latest, left := map[string]*Slot{}, map[*Txn]*Slot{}
	for _, s := range p.Slots {
		t := s.Txn()
		if t == nil || t.Fate != Committed || t.Client.TransactionalID == "" {
			continue
		}
		between := latest[t.Client.TransactionalID]
		latest[t.Client.TransactionalID] = s
		if between == nil || between.Txn() == t {
			continue
		}
		left[between.Txn()] = between
		if first := left[t]; first != nil {
			c.ReportFunc(Reordered, promiseSerial, func() Finding {
				return Found("%s of %s lies inside %s, which has the same transactional id.",
					between, between.Txn(), t).
					CiteSlot(first, "").CiteSlot(between, "lies between the other two").CiteSlot(s, "")
			})
		} else if t.Client != between.Txn().Client && t.Commit.Call < between.Owner.Send.Call {
			c.ReportFunc(Reordered, promiseSerial, func() Finding {
				return Found("%s of %s lies after %s, which a later holder of its transactional id sent.",
					s, t, between).
					CiteSlot(s, "sent first").CiteEnd(t).CiteSlot(between, "sent later, but lies earlier")
			})
		}
	}
}

package checker

import "github.com/oncesim/oncesim/model"

const (
	promiseReadOrder = "A read returns records in rising offset order, from the offset it asked for."
	promiseSendOrder = "An idempotent producer's acknowledged records lie in the order it sent them."
	promiseSerial    = "The transactions of one transactional id never interleave."
)

// checkOrder holds readers and writers to the order of the log.
func checkOrder(c *check) {
	for _, p := range c.partitions {
		c.Ops += len(p.reads) + len(p.acks)
		for _, op := range p.reads {
			c.checkReadOrder(p, op)
		}
		c.checkSendOrder(p)
		c.checkSerial(p)
	}
}

func (c *check) checkReadOrder(p *partition, op *model.Op) {
	least := op.From
	for _, r := range op.Records {
		if r.Offset < least || r.Offset >= op.Next {
			c.report(Reordered, promiseReadOrder, func() finding {
				f := found("%s was given offset %d of %s where only %d to %d could follow.", op.Client, r.Offset, p, least, op.Next-1)
				f.places = append(f.places, p.at(r.Offset))
				return f.cite(op, "")
			})
			return
		}
		least = r.Offset + 1
	}
}

func (c *check) checkSendOrder(p *partition) {
	previous := map[*client]*slot{}
	for _, snd := range p.sends {
		s := snd.records[0].slot
		if snd.outcome != model.OK || snd.op.NonIdempotent || s == nil || s.guessed {
			continue
		}
		if before := previous[snd.client]; before != nil && s.offset < before.offset && !c.mayRepeat(before.owner.send, before) {
			c.report(Reordered, promiseSendOrder, func() finding {
				return found("%s sent %s before %s.", snd.client.name, before, s).
					citeSlot(before, "sent first").citeSlot(s, "sent later, but lies earlier")
			})
		}
		previous[snd.client] = s
	}
}

func (c *check) checkSerial(p *partition) {
	latest, left := map[string]*slot{}, map[*txn]*slot{}
	for _, s := range p.slots {
		t := s.txn()
		if t == nil || s.guessed || t.fate != committed || t.client.transactionalID == "" {
			continue
		}
		between := latest[t.client.transactionalID]
		latest[t.client.transactionalID] = s
		if between == nil || between.txn() == t {
			continue
		}
		left[between.txn()] = between
		if first := left[t]; first != nil {
			c.report(Reordered, promiseSerial, func() finding {
				return found("%s of %s lies inside %s, which has the same transactional id.", between, between.txn(), t).
					citeSlot(first, "").citeSlot(between, "lies between the other two").citeSlot(s, "")
			})
		}
	}
}

package checker

import "github.com/oncesim/oncesim/model"

const (
	promiseNoAborted = "No reader is given a record of an aborted transaction, or of a refused send."
	promiseNoEarly   = "A committed reader never sees a record before its commit was requested."
)

// checkIsolation looks for records that were read but should have been hidden.
func checkIsolation(c *check) {
	for _, p := range c.partitions {
		for _, op := range p.reads {
			if op.Inspect && op.Uncommitted {
				continue
			}
			c.Ops++
			for i := range op.Records {
				if s := p.slotOf(&op.Records[i]); s.owner != nil && !s.guessed && c.checkRead(op, s) {
					break
				}
			}
		}
	}
}

// slotOf returns the slot of a record that was read.
func (p *partition) slotOf(r *model.Record) *slot {
	s := p.from(r.Offset)[0]
	for s.usurper != nil && !sameRecord(s.Record, r) {
		s = s.usurper
	}
	return s
}

// checkRead reports whether it found a violation.
func (c *check) checkRead(op *model.Op, s *slot) bool {
	t := s.txn()
	switch {
	case s.fate() == aborted:
		c.report(AbortedRead, promiseNoAborted, func() finding {
			var f finding
			switch {
			case s.owner.send.outcome == model.Failed:
				f = found("%s read %s, although its send was refused.", op.Client, s)
			case t.commit == nil && t.abort == nil:
				f = found("%s read %s, although %s never asked to commit.", op.Client, s, t)
			default:
				f = found("%s read %s, although %s was aborted.", op.Client, s, t)
			}
			if op.Uncommitted {
				f.hint = "the reader uses isolation.level=read_uncommitted"
			}
			if t != nil && t.hidden != nil {
				f = f.cite(t.hidden.missed, "passes over the transaction, so it did not commit")
			}
			return f.citeSlot(s, "").citeEnd(t).cite(op, "has the record")
		})
	case t != nil && !op.Uncommitted && op.Return < t.commit.call:
		c.report(PrecommittedRead, promiseNoEarly, func() finding {
			return found("%s read %s before %s asked to commit.", op.Client, s, t).
				citeSlot(s, "").cite(op, "has the record already").cite(t.commit.op, "only now is the commit requested")
		})
	default:
		return false
	}
	return true
}

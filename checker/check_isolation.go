package checker

import "github.com/oncesim/oncesim/model"

const (
	promiseNoAborted = "No reader is given a record of an aborted transaction, or of a refused send."
	promiseNoEarly   = "A committed reader never sees a record before its commit was requested."
)

// checkIsolation looks for records that were read but should have been hidden.
func checkIsolation(c *check) {
	for _, p := range c.Partitions {
		for _, op := range p.Reads {
			if op.Inspect && op.Uncommitted {
				continue
			}
			c.Count(1)
			for i := range op.Records {
				if s := p.SlotOf(&op.Records[i]); s.Owner != nil && c.checkRead(op, s) {
					break
				}
			}
		}
	}
}

// checkRead reports whether it found a violation.
func (c *check) checkRead(op *model.Op, s *Slot) bool {
	t := s.Txn()
	switch {
	case s.Fate() == Aborted:
		c.ReportFunc(AbortedRead, promiseNoAborted, func() Finding {
			var f Finding
			switch {
			case s.Owner.Send.Outcome == model.Failed:
				f = Found("%s read %s, although its send was refused.", op.Client, s)
			case t.Hidden != nil || t.Abort != nil && t.Abort.Outcome == model.OK:
				f = Found("%s read %s, although %s was aborted.", op.Client, s, t)
			case t.Commit == nil:
				f = Found("%s read %s, although %s never asked to commit.", op.Client, s, t)
			default:
				f = Found("%s read %s, although the commit of %s was refused.", op.Client, s, t)
			}
			if op.Uncommitted {
				f.Hint = "the reader uses isolation.level=read_uncommitted"
			}
			if t != nil && t.Hidden != nil {
				f = f.Cite(t.Hidden.Missed, "passes over the transaction, so it did not commit")
			}
			return f.CiteSlot(s, "").CiteEnd(t).Cite(op, "has the record")
		})
	case t != nil && !op.Uncommitted && op.Return < t.Commit.Call:
		c.ReportFunc(PrecommittedRead, promiseNoEarly, func() Finding {
			return Found("%s read %s before %s asked to commit.", op.Client, s, t).
				CiteSlot(s, "").Cite(op, "has the record already").Cite(t.Commit.Op, "only now is the commit requested")
		})
	default:
		return false
	}
	return true
}

package checker

const promiseAtomic = "A transaction's records and offsets become visible all together or not at all."

// checkAtomicity looks for transactions that show in part. checkGroupOffsets
// does the same for their offsets.
func checkAtomicity(c *check) {
	for _, t := range c.Txns {
		c.Count(1)
		if t.AbortedFirst() && t.Acknowledged() && !t.Empty() {
			c.Report(TornTransaction, Found("Both the abort of %s and its later commit were acknowledged.", t).
				CiteEnd(t).Cite(t.Commit.Op, "and yet committed"))
		}
		if t.Shown == nil {
			continue
		}
		c.checkSealed(t)
		var shown, hidden *Slot
		for _, snd := range t.Sends {
			for _, r := range snd.Records {
				switch s := r.Slot; {
				case s == nil:
				case s.Shown == t.Shown:
					shown = s
				case s.Shown == nil && hidden == nil && c.Absent(s):
					hidden = s
				}
			}
		}
		if hidden != nil {
			c.ReportFunc(TornTransaction, promiseAtomic, func() Finding {
				part := "its offsets are committed"
				if shown != nil {
					part = shown.String() + " is visible"
				}
				return Found("Only part of %s took effect: %s, but %s is not.", t, part, hidden).
					CiteSlot(shown, "this part shows").CiteSlot(hidden, "this part does not").CiteEnd(t).
					Cite(t.Shown, "sees the transaction as committed").Cite(hidden.Missed, "passes over the other part")
			})
		}
	}
}

// checkSealed looks for a visible record that was sent when its transaction was over.
func (c *check) checkSealed(t *Txn) {
	if !t.Acknowledged() {
		return
	}
	for _, snd := range t.Sends {
		if s := snd.Records[0].Slot; s != nil && s.Shown != nil && snd.Call > t.Commit.Return {
			c.Report(TornTransaction, Found("%s is visible, although it was sent after %s had committed.", s, t).
				CiteEnd(t).CiteSlot(s, "comes too late").Cite(s.Shown, "has it"))
			return
		}
	}
}

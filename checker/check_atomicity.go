package checker

const promiseAtomic = "A transaction's records and offsets become visible all together or not at all."

// checkAtomicity looks for transactions that show in part. checkGroupOffsets
// does the same for their offsets.
func checkAtomicity(c *check) {
	for _, t := range c.txns {
		c.Ops++
		if t.shown == nil {
			continue
		}
		var shown, hidden *slot
		for _, snd := range t.sends {
			for _, r := range snd.records {
				switch s := r.slot; {
				case s == nil || s.guessed:
				case s.shown == t.shown:
					shown = s
				case s.shown == nil && hidden == nil && c.absent(s):
					hidden = s
				}
			}
		}
		if hidden != nil {
			c.report(TornTransaction, promiseAtomic, func() finding {
				part := "its offsets are committed"
				if shown != nil {
					part = shown.String() + " is visible"
				}
				return found("Only part of %s took effect: %s, but %s is not.", t, part, hidden).
					citeSlot(shown, "this part shows").citeSlot(hidden, "this part does not").citeEnd(t).
					cite(t.shown, "sees the transaction as committed").cite(hidden.missed, "passes over the other part")
			})
		}
	}
}

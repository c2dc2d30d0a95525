package checker

const promiseOnce = "An idempotent producer's record is appended once, however often it is retried."

// checkIdempotence looks for one sent record at two offsets.
func checkIdempotence(c *check) {
	for _, p := range c.partitions {
		for _, snd := range p.sends {
			c.Ops++
			for _, r := range snd.records {
				if first := r.slot; first != nil && first.copy != nil && !c.mayRepeat(snd, first.copy) {
					second := first.copy
					c.report(Duplicate, promiseOnce, func() finding {
						return found("%s was sent once, but is also at offset %d.", first, second.offset).
							citeSlot(first, "").citeSlot(second, "").cite(first.witness(), "one copy").cite(second.witness(), "the other copy")
					})
					break
				}
			}
		}
	}
}

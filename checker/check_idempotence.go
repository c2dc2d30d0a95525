package checker

const promiseOnce = "An idempotent producer's record is appended once, however often it is retried."

// checkIdempotence looks for one sent record at two offsets.
func checkIdempotence(c *check) {
	for _, p := range c.Partitions {
		for _, snd := range p.Sends {
			c.Count(1)
			for _, r := range snd.Records {
				if first := r.Slot; first != nil && first.Copy != nil && !c.MayRepeat(snd, first.Copy) {
					second := first.Copy
					c.ReportFunc(Duplicate, promiseOnce, func() Finding {
						return Found("%s was sent once, but is also at offset %d.", first, second.Offset).
							CiteSlot(first, "").CiteSlot(second, "").Cite(first.Witness(), "one copy").
							Cite(second.Witness(), "the other copy")
					})
					break
				}
			}
		}
	}
}

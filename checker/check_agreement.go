package checker

import "slices"

const (
	promiseAgreed  = "Everyone who reads an offset finds the same record there."
	promiseGenuine = "Every record that is read was sent, to that partition and with those bytes."
)

// checkAgreement holds what readers saw against each other and the senders.
func checkAgreement(c *check) {
	for _, p := range c.partitions {
		c.Ops += len(p.reads)
		// A topic that no recorded client writes belongs to somebody else.
		recorded := slices.ContainsFunc(c.topics[p.topic], func(p *partition) bool { return len(p.sends) > 0 })
		for _, s := range p.slots {
			if s.usurper != nil && s.ack == nil {
				c.report(InconsistentOffsets, promiseAgreed, func() finding {
					return found("%s was read, but that offset also holds %s.", s, pair(s.usurper.Key, s.usurper.Value)).
						cite(s.firstRead, "one record").cite(s.usurper.witness(), "another at the same offset").citeSlot(s, "")
				})
			}
			if s.owner == nil && recorded {
				c.report(Phantom, promiseGenuine, func() finding {
					return found("%s read %s, which nobody had sent there.", s.firstRead.Client, s).citeSlot(s, "has it")
				})
			}
		}
	}
}

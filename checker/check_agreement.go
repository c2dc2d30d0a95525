package checker

import "github.com/oncesim/oncesim/checker/internal/show"

const (
	promiseAgreed  = "Everyone who reads an offset finds the same record there."
	promiseGenuine = "Every record that is read was sent, to that partition and with those bytes."
)

// checkAgreement holds what readers saw against each other and the senders.
func checkAgreement(c *check) {
	for _, p := range c.Partitions {
		c.Count(len(p.Reads))
		for _, s := range p.Slots {
			if s.Usurper != nil && s.Ack == nil {
				c.ReportFunc(InconsistentOffsets, promiseAgreed, func() Finding {
					return Found("%s was read, but that offset also holds %s.",
						s, show.Pair(s.Usurper.Key, s.Usurper.Value)).
						Cite(s.FirstRead, "one record").Cite(s.Usurper.Witness(), "another at the same offset").
						CiteSlot(s, "")
				})
			}
			if s.Owner == nil && !s.Ambiguous && p.Recorded {
				c.ReportFunc(Phantom, promiseGenuine, func() Finding {
					return Found("%s read %s, which nobody had sent there.", s.FirstRead.Client, s).
						CiteSlot(s, "has it")
				})
			}
		}
	}
}

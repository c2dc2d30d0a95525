package checker

import (
	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/show"
)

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
			if s.Details != nil {
				c.checkDetails(s)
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

// checkDetails compares a record's headers and timestamp between its readers, and with its sender's.
func (c *check) checkDetails(s *Slot) {
	d := s.Details
	if d.Other != nil {
		c.ReportFunc(InconsistentOffsets, promiseAgreed, func() Finding {
			return Found("%s read %s with %s than %s did.", d.Other.Client, s, d.Difference, d.Read.Client).
				Cite(d.Read, "has it one way").Cite(d.Other, "has it another").CiteSlot(s, "")
		})
	}
	// Without an answer or a tag, the owner is only one that could have sent the key and the value.
	if s.Owner == nil || s.Ack == nil && (s.Owner.Tag == "" || d.First.Tag == "") {
		return
	}
	if difference := facts.DetailDifference(s.Owner.Record, d.First, s.Partition.Config.SenderTime); difference != "" {
		c.ReportFunc(Phantom, promiseGenuine, func() Finding {
			return Found("%s read %s with %s than it was sent with.", d.Read.Client, s, difference).
				CiteSlot(s, "sent one way").Cite(d.Read, "has it another")
		})
	}
}

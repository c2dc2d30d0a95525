package checker

import (
	"github.com/oncesim/oncesim/checker/internal/facts"
)

const promiseSequences = "A producer gives each batch sequence numbers of its own."

// checkSequences looks for records that their own client lost. A broker must take a batch with the sequence of an
// earlier one for its retry, and so acknowledges it with that one's offset.
func checkSequences(c *check) {
	for _, p := range c.Partitions {
		for _, s := range p.Slots {
			if s.Usurper == nil {
				continue
			}
			for _, rival := range []*facts.Slot{s, s.Usurper} {
				batch, earlier := c.causes().ReusedSequence(rival)
				if batch == nil || rival.Offset != rival.Ack.Offset {
					continue
				}
				c.Count(1)
				c.Report(Lost, Found("%s sent sequence %d of %s twice, with different records, "+
					"so the broker rightly took %s for a retry and did not store it.",
					batch.Client, batch.Asked.Sequence, p, rival).
					Cite(earlier, "uses the sequence").Cite(batch, "uses it again").CiteSlot(rival, "is never stored"))
			}
		}
	}
}

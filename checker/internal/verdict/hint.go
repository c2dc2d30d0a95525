package verdict

import (
	"slices"

	"github.com/oncesim/oncesim/checker/internal/evidence"
	"github.com/oncesim/oncesim/checker/internal/facts"
)

const lateRequestHint = "with transaction version 1, a late request from an abandoned connection " +
	"can end or join the wrong transaction, even on a correct broker (KAFKA-17754)"

// hint returns the possible causes of a finding.
func (c *Findings) hint(kind Kind, f evidence.Finding) string {
	version1 := func(cl *facts.Client) bool { return cl != nil && cl.TxnVersion == 1 }
	citesVersion1 := slices.ContainsFunc(f.Cited, func(cited evidence.Citation) bool {
		return version1(c.known.ClientByName[cited.Op.Client])
	})
	switch {
	case !citesVersion1 && (kind != Stuck || !slices.ContainsFunc(c.known.Clients, version1)):
		return f.Hint
	case f.Hint == "":
		return lateRequestHint
	}
	return f.Hint + "; also, " + lateRequestHint
}

package verdict

import (
	"fmt"
	"slices"

	"github.com/oncesim/oncesim/checker/internal/causes"
	"github.com/oncesim/oncesim/checker/internal/evidence"
	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/model"
)

// hint returns the possible cause of a finding: the one that its check saw, or else a late request.
func (c *Findings) hint(f evidence.Finding) string {
	// A late request changes which transaction a write belongs to, or how that ends. These do not depend on either.
	unaffected := []string{"sequences", "agreement", "idempotence", "fencing", "log", "acl", "protocol", "refusals"}
	if f.Hint != "" || slices.Contains(unaffected, c.promise.Name) {
		return f.Hint
	}
	late := causes.LateRequests(c.known, f.Cited)
	if len(late) == 0 {
		return ""
	}
	slices.Reverse(late)
	named := show.List(late, func(op *model.Op) string {
		return fmt.Sprintf("%s's %s at %s", op.Client, op.Asked.API, show.Seconds(op.Call))
	})
	return "no answer came to " + named + ". With transaction version 1, a late request from an abandoned connection " +
		"can end or join the wrong transaction, even on a correct broker (KAFKA-17754)"
}

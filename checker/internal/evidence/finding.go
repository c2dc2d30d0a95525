// Package evidence builds the description of a violation: what happened, and the operations that prove it.
package evidence

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/model"
)

// A Finding is a violation while its check is still describing it.
type Finding struct {
	Summary string
	// Hint names a possible cause.
	Hint   string
	Cited  []Citation
	Places []model.Position
}

// A Citation is an operation, and why it matters.
type Citation struct {
	Op   *model.Op
	Note string
}

// Found starts a finding with one sentence that says what happened.
func Found(format string, args ...any) Finding {
	return Finding{Summary: fmt.Sprintf(format, args...)}
}

// Cite adds an operation to the evidence, unless it is nil or there already.
func (f Finding) Cite(op *model.Op, note string) Finding {
	if op != nil && !slices.ContainsFunc(f.Cited, func(c Citation) bool { return c.Op == op }) {
		f.Cited = append(f.Cited, Citation{op, note})
	}
	return f
}

// CiteSlot adds a record's place, and the operation that shows it there.
func (f Finding) CiteSlot(s *facts.Slot, note string) Finding {
	if s == nil {
		return f
	}
	f.Places = append(f.Places, s.Position())
	if s.Owner != nil {
		return f.Cite(cmp.Or(s.Ack, s.Owner.Send.Op), note)
	}
	return f.Cite(s.FirstRead, note)
}

// CiteEnd adds what ended a transaction, as far as its client knew.
func (f Finding) CiteEnd(t *facts.Txn) Finding {
	switch {
	case t == nil:
		return f
	case t.Commit == nil && t.Abort != nil, t.AbortedFirst():
		return f.Cite(t.Abort, "the transaction is aborted")
	case t.Commit == nil:
		return f
	case t.Commit.Outcome == model.OK:
		return f.Cite(t.Commit.Op, "the commit is acknowledged")
	case t.Commit.Outcome == model.Failed:
		return f.Cite(t.Commit.Op, "the commit is refused")
	}
	return f.Cite(t.Commit.Op, "the commit's outcome is not known")
}

// CiteOutput adds what an application put out, and the end of its transaction.
func (f Finding) CiteOutput(o *facts.Output, note string) Finding {
	if o.Slot != nil {
		f.Places = append(f.Places, o.Slot.Position())
	}
	if o.Send != nil {
		return f.Cite(o.Op, note).CiteEnd(o.Send.Txn)
	}
	return f.Cite(o.Op, note)
}

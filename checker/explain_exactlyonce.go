package checker

import (
	"fmt"
	"slices"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/search"
	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/checker/plural"
	"github.com/oncesim/oncesim/model"
)

func (p *processor) showEvent(e *Operation) string {
	m := moveOf(e)
	offsets := show.List(m.cursors, func(c model.Cursor) string { return p.place(c.Input, c.Offset) })
	switch {
	case m.step == nil:
		return "fetch -> " + offsets
	case m.step.Txn == nil:
		return fmt.Sprintf("batch: %s, commits %s", plural.Of(len(m.step.Outputs), "record"), offsets)
	}
	return fmt.Sprintf("txn %d: %s, commits %s", m.step.Txn.Number, plural.Of(len(m.step.Outputs), "record"), offsets)
}

func (p *processor) explain(state []int64, done []*Operation, e *Operation) (Finding, bool) {
	m := moveOf(e)
	// citeCurrent adds the steps that left the inputs where they are.
	citeCurrent := func(f Finding, cursors ...model.Cursor) Finding {
		for _, c := range cursors[:min(len(cursors), 2)] {
			for _, d := range slices.Backward(done) {
				sameInput := func(o model.Cursor) bool { return o.Input == c.Input }
				if s := moveOf(d).step; s != nil && slices.ContainsFunc(moveOf(d).cursors, sameInput) {
					f = f.Cite(s.OffsetsOp, "the step before")
					break
				}
			}
		}
		return f
	}
	for _, c := range m.cursors {
		at := state[c.Input]
		switch {
		case m.step == nil && c.Offset != at:
			f := Found("A stable fetch of group %s returned %s when the application was at offset %d.",
				p.app.Group, p.place(c.Input, c.Offset), at)
			return citeCurrent(f, c).Cite(e.Op, ""), c.Offset < at
		case m.step != nil && c.Offset < at:
			f := Found("The offsets went back: %s committed %s when the application was at offset %d.",
				m.step, p.place(c.Input, c.Offset), at)
			return citeCurrent(f, c).Cite(m.step.OffsetsOp, "goes back").CiteEnd(m.step.Txn), true
		case m.step != nil && at < c.After:
			f := Found("The offsets went back: %s committed %s before another step committed offset %d.",
				m.step, p.place(c.Input, c.Offset), c.After)
			lower := search.LastOp(p.events, func(o *Operation) bool {
				return moveOf(o).step != nil && slices.ContainsFunc(moveOf(o).cursors, func(l model.Cursor) bool {
					return l.Input == c.Input && l.Offset == c.After
				})
			})
			return f.Cite(m.step.OffsetsOp, "").CiteEnd(m.step.Txn).Cite(lower, "goes back"), false
		}
	}
	return citeCurrent(p.explainOutput(state, m), m.cursors...), true
}

func (p *processor) explainOutput(state []int64, m *move) Finding {
	s := m.step
	balance := map[model.Digest]int{}
	var consumed []facts.InputRecord
	for _, c := range m.cursors {
		consumed = append(consumed, p.inputs[c.Input].Between(state[c.Input], c.Offset)...)
	}
	for _, r := range consumed {
		for _, result := range r.Results {
			balance[result.Digest()]++
		}
	}
	for _, o := range s.Effective() {
		if balance[o.Digest()]--; balance[o.Digest()] >= 0 {
			continue
		}
		if len(m.cursors) == 0 {
			return Found("%s is visible, but %s committed no input offsets with it.", o, s).CiteOutput(o, "")
		}
		return Found("%s is visible, but is no result of the %s that %s consumed.",
			o, plural.Of(len(consumed), "record"), s).
			CiteOutput(o, "not a result of this step").Cite(s.OffsetsOp, "")
	}
	for _, r := range consumed {
		for _, result := range r.Results {
			if balance[result.Digest()] > 0 {
				return Found("The result %s is missing from %s, which consumed its input %s.",
					show.Pair(result.Key, result.Value), s, show.Place(r.Slot.Position())).
					CiteSlot(r.Slot, "the input").Cite(s.OffsetsOp, "moves past it").CiteEnd(s.Txn)
			}
		}
	}
	return Found("The output of %s does not match the input it consumed.", s).Cite(s.Op(), "")
}

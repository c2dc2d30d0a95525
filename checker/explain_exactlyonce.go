package checker

import (
	"fmt"
	"slices"

	"github.com/oncesim/oncesim/model"
)

func (p *processor) showEvent(e *event) string {
	m := moveOf(e)
	offsets := list(m.cursors, func(c model.Cursor) string { return p.place(c.Input, c.Offset) })
	switch {
	case m.step == nil:
		return "fetch -> " + offsets
	case m.step.txn == nil:
		return fmt.Sprintf("batch: %s, commits %s", plural(len(m.step.outputs), "record"), offsets)
	}
	return fmt.Sprintf("txn %d: %s, commits %s", m.step.txn.number, plural(len(m.step.outputs), "record"), offsets)
}

func (p *processor) explain(state []int64, done []*event, e *event) (finding, bool) {
	m := moveOf(e)
	// citeCurrent adds the steps that left the inputs where they are.
	citeCurrent := func(f finding, cursors ...model.Cursor) finding {
		for _, c := range cursors[:min(len(cursors), 2)] {
			for _, d := range slices.Backward(done) {
				if s := moveOf(d).step; s != nil && slices.ContainsFunc(moveOf(d).cursors, func(o model.Cursor) bool { return o.Input == c.Input }) {
					f = f.cite(s.offsetsOp, "the step before")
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
			f := found("A stable fetch of group %s returned %s when the application was at offset %d.", p.app.Group, p.place(c.Input, c.Offset), at)
			return citeCurrent(f, c).cite(e.op, ""), c.Offset < at
		case m.step != nil && c.Offset < at:
			f := found("The offsets went back: %s committed %s when the application was at offset %d.", m.step, p.place(c.Input, c.Offset), at)
			return citeCurrent(f, c).cite(m.step.offsetsOp, "goes back").citeEnd(m.step.txn), true
		case m.step != nil && at < c.After:
			f := found("The offsets went back: %s committed %s before another step committed offset %d.", m.step, p.place(c.Input, c.Offset), c.After)
			lower := lastOp(p.events, func(o *event) bool {
				return moveOf(o).step != nil && slices.ContainsFunc(moveOf(o).cursors, func(l model.Cursor) bool { return l.Input == c.Input && l.Offset == c.After })
			})
			return f.cite(m.step.offsetsOp, "").citeEnd(m.step.txn).cite(lower, "goes back"), false
		}
	}
	return citeCurrent(p.explainOutput(state, m), m.cursors...), true
}

func (p *processor) explainOutput(state []int64, m *move) finding {
	s := m.step
	balance := map[model.Digest]int{}
	var consumed []inputRecord
	for _, c := range m.cursors {
		consumed = append(consumed, p.inputs[c.Input].between(state[c.Input], c.Offset)...)
	}
	for _, r := range consumed {
		for _, result := range r.results {
			balance[result.Digest()]++
		}
	}
	for _, o := range s.effective() {
		if balance[o.Digest()]--; balance[o.Digest()] >= 0 {
			continue
		}
		if len(m.cursors) == 0 {
			return found("%s is visible, but %s committed no input offsets with it.", o, s).citeOutput(o, "")
		}
		return found("%s is visible, but is no result of the %s that %s consumed.", o, plural(len(consumed), "record"), s).
			citeOutput(o, "not a result of this step").cite(s.offsetsOp, "")
	}
	for _, r := range consumed {
		for _, result := range r.results {
			if balance[result.Digest()] > 0 {
				return found("The result %s is missing from %s, which consumed its input %s.", pair(result.Key, result.Value), s, place(r.slot.position())).
					citeSlot(r.slot, "the input").cite(s.offsetsOp, "moves past it").citeEnd(s.txn)
			}
		}
	}
	return found("The output of %s does not match the input it consumed.", s).cite(s.op(), "")
}

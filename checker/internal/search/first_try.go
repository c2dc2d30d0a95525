package search

import (
	"slices"

	"github.com/oncesim/oncesim/checker/internal/facts"
)

// firstTry follows the order that Porcupine would try first: always the earliest event that is legal. It never takes
// a step back, and returns nil where that would be needed, which proves nothing. The trail lasts until the next call.
func (s *Search) firstTry(w *window, budget int) *trail {
	s.scratch = slices.Grow(s.scratch[:0], len(w.events))
	t, pending := w.trail, slices.Clone(w.events)
	// due is the first return among the events that were passed over. No event called after it can go before them.
	due := facts.Never
	for i := 0; i < len(pending); budget-- {
		e := pending[i]
		if budget <= 1 || e.Call > due || e.Return < e.Call {
			return nil
		}
		state, legal := s.Step(t.state, e)
		if !legal {
			if w.requires(e) {
				due = min(due, e.Return)
			}
			i++
			continue
		}
		s.scratch = append(s.scratch, trail{t, e, state, t.length + 1})
		t = &s.scratch[len(s.scratch)-1]
		copy(pending[1:], pending[:i])
		pending, i, due = pending[1:], 0, facts.Never
	}
	if slices.ContainsFunc(pending, w.requires) {
		return nil
	}
	return t
}

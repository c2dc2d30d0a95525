package search

import (
	"cmp"
	"slices"
)

// An Excerpt is a stretch of a search that is short enough to draw.
type Excerpt struct {
	Check    string
	Search   *Search
	Start    any
	Events   []*Operation
	Violated bool
	// Summary is that of the violation that it shows.
	Summary string
}

// excerptOf returns the operations around the fault of an illegal window, or the first of a legal one.
func (s *Search) excerptOf(w *window) *Excerpt {
	const before, after, legal = 5, 6, 16
	violated := w.outcome == illegal
	path := w.trail.path()
	var rest []*Operation
	if violated {
		rest = slices.DeleteFunc(w.without(path), func(e *Operation) bool { return e.Optional })
		slices.SortStableFunc(rest, func(a, b *Operation) int { return cmp.Compare(a.Return, b.Return) })
		// Only those that were under way with the first can have gone before it.
		blocked := rest[0].Return
		rest = slices.DeleteFunc(rest, func(e *Operation) bool { return e.Call > blocked })
		path, rest = path[max(0, len(path)-1-before):], rest[:min(len(rest), after)]
	} else {
		path = path[:min(len(path), legal+1)]
	}
	x := &Excerpt{Search: s, Start: path[0].state, Violated: violated}
	for _, t := range path[1:] {
		x.Events = append(x.Events, t.event)
	}
	x.Events = append(x.Events, rest...)
	return x
}

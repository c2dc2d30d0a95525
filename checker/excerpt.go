package checker

import (
	"cmp"
	"slices"
)

// An excerpt is a stretch of a search that is short enough to draw.
type excerpt struct {
	check    string
	search   *search
	start    any
	events   []*event
	violated bool
}

// offerExcerpt keeps the most telling window for the report: the first that is
// illegal, or else the first of the exactly-once model, or else the first.
func (c *check) offerExcerpt(s *search, w *window) {
	const before, after, legal = 5, 6, 16
	violated := w.verdict == Violated
	if old := c.result.excerpt; old != nil && (old.violated || !violated && (old.check == c.Name || c.Name != "exactly-once")) {
		return
	}
	path := w.trail.path()
	var rest []*event
	if violated {
		rest = slices.DeleteFunc(w.without(path), func(e *event) bool { return e.optional })
		slices.SortStableFunc(rest, func(a, b *event) int { return cmp.Compare(a.ret, b.ret) })
		// Only those that were under way with the first can have gone before it.
		blocked := rest[0].ret
		rest = slices.DeleteFunc(rest, func(e *event) bool { return e.call > blocked })
		path, rest = path[max(0, len(path)-1-before):], rest[:min(len(rest), after)]
	} else {
		path = path[:min(len(path), legal+1)]
	}
	x := &excerpt{check: c.Name, search: s, start: path[0].state, violated: violated}
	for _, t := range path[1:] {
		x.events = append(x.events, t.event)
	}
	x.events = append(x.events, rest...)
	c.result.excerpt = x
}

package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/search"
)

// pagePorcupine is Porcupine's own page, and what it is about.
type pagePorcupine struct {
	Check, Subject, HTML string
	Height               int
	Violated             bool
}

// inert swaps the characters of markup for look-alikes. Porcupine shows one
// description both as text and as HTML, so no escaping suits it.
var inert = strings.NewReplacer("->", "→", "<", "‹", ">", "›", "&", "＆").Replace

// Porcupine measures its text as it draws, which fails in a frame that has no
// size yet. An illegal history is then scrolled to its end, where the fault is.
const (
	renderCall      = "render(data)"
	renderWhenSized = `const start = () => { render(data); if (%t) scrollTo(document.documentElement.scrollWidth, 0) }
      if (innerWidth) start(); else addEventListener('resize', start, {once: true})`
)

// drawExcerpt has Porcupine check the excerpt once more, to get its picture of it.
func drawExcerpt(x *search.Excerpt, events []Event) (*pagePorcupine, error) {
	if len(x.Events) == 0 {
		return nil, nil
	}
	s := x.Search
	m := porcupine.Model{
		Init: func() any { return x.Start },
		Step: func(state, input, _ any) (bool, any) {
			next, ok := s.Step(state, input.(*search.Operation))
			return ok, next
		},
		Equal:         s.Equal,
		DescribeState: func(state any) string { return inert(s.ShowState(state)) },
		DescribeOperation: func(input, _ any) string {
			return inert(input.(*search.Operation).Op.Client + ": " + s.ShowEvent(input.(*search.Operation)))
		},
	}
	ops, lanes, first, last := operations(x)
	_, info := porcupine.CheckOperationsVerbose(m, ops, 0)
	// tags has the time at which each row of annotations is free again.
	tags := map[string]time.Duration{}
	for _, e := range events {
		if end := max(e.Start, e.End); e.Kind == FaultEvent && e.Start <= last && end >= first {
			tag := inert(cmp.Or(e.Lane, "cluster"))
			for free, used := tags[tag]; used && free >= e.Start; free, used = tags[tag] {
				tag += "\u200b" // another row of the same name
			}
			tags[tag] = end
			info.AddAnnotations([]porcupine.Annotation{{
				Tag: tag, Start: int64(max(e.Start, first)), End: int64(min(end, last)),
				Description: inert(e.Label), Details: inert(e.Detail), BackgroundColor: "#fecaca",
			}})
		}
	}
	var html strings.Builder
	if err := porcupine.Visualize(m, info, &html); err != nil {
		return nil, err
	}
	page := html.String()
	if at := strings.LastIndex(page, renderCall); at >= 0 {
		page = page[:at] + fmt.Sprintf(renderWhenSized, x.Violated) + page[at+len(renderCall):]
	}
	const margin, laneHeight = 100, 45
	return &pagePorcupine{x.Check, s.Subject, page, margin + laneHeight*(lanes+len(tags)), x.Violated}, nil
}

// operations gives each event a lane of its client on which it overlaps nothing.
func operations(x *search.Excerpt) (ops []porcupine.Operation, laneCount int, first, last time.Duration) {
	events := slices.SortedStableFunc(slices.Values(x.Events), func(a, b *search.Operation) int { return cmp.Compare(a.Call, b.Call) })
	for _, e := range events {
		if last = max(last, e.Call); e.Return != facts.Never {
			last = max(last, e.Return)
		}
	}
	type lane struct {
		client string
		free   time.Duration
	}
	var lanes []lane
	for _, e := range events {
		client, ret := laneOf(e.Op.Client), min(e.Return, last+1)
		i := slices.IndexFunc(lanes, func(l lane) bool { return l.client == client && l.free <= e.Call })
		if i < 0 {
			i, lanes = len(lanes), append(lanes, lane{client: client})
		}
		lanes[i].free = ret
		ops = append(ops, porcupine.Operation{ClientId: i, Input: e, Call: int64(e.Call), Return: int64(ret)})
	}
	return ops, len(lanes), events[0].Call, last
}

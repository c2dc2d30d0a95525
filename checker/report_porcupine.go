package checker

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"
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

// draw has Porcupine check the excerpt once more, to get its picture of it.
func (x *excerpt) draw(events []Event) (*pagePorcupine, error) {
	if len(x.events) == 0 {
		return nil, nil
	}
	s := x.search
	m := porcupine.Model{
		Init: func() any { return x.start },
		Step: func(state, input, _ any) (bool, any) {
			next, ok := s.step(state, input.(*event))
			return ok, next
		},
		Equal:         s.equal,
		DescribeState: func(state any) string { return inert(s.showState(state)) },
		DescribeOperation: func(input, _ any) string {
			return inert(input.(*event).op.Client + ": " + s.showEvent(input.(*event)))
		},
	}
	ops, lanes, first, last := x.operations()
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
		page = page[:at] + fmt.Sprintf(renderWhenSized, x.violated) + page[at+len(renderCall):]
	}
	const margin, laneHeight = 100, 45
	return &pagePorcupine{x.check, s.subject, page, margin + laneHeight*(lanes+len(tags)), x.violated}, nil
}

// operations gives each event a lane of its client on which it overlaps nothing.
func (x *excerpt) operations() (ops []porcupine.Operation, laneCount int, first, last time.Duration) {
	events := slices.SortedStableFunc(slices.Values(x.events), func(a, b *event) int { return cmp.Compare(a.call, b.call) })
	for _, e := range events {
		if last = max(last, e.call); e.ret != never {
			last = max(last, e.ret)
		}
	}
	type lane struct {
		client string
		free   time.Duration
	}
	var lanes []lane
	for _, e := range events {
		client, ret := laneOf(e.op.Client), min(e.ret, last+1)
		i := slices.IndexFunc(lanes, func(l lane) bool { return l.client == client && l.free <= e.call })
		if i < 0 {
			i, lanes = len(lanes), append(lanes, lane{client: client})
		}
		lanes[i].free = ret
		ops = append(ops, porcupine.Operation{ClientId: i, Input: e, Call: int64(e.call), Return: int64(ret)})
	}
	return ops, len(lanes), events[0].call, last
}

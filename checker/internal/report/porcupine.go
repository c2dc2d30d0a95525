package report

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/search"
	"github.com/oncesim/oncesim/checker/internal/show"
)

// pagePorcupine is Porcupine's own page, and what it is about.
type pagePorcupine struct {
	Check, Subject, HTML string
	Height               int
	// Reason is the summary of the violation that it shows, and Headline says that this is the page's first.
	Reason   string
	Headline bool
}

// frame is the data of porcupine.js. Times are nanoseconds on the history's clock.
type frame struct {
	Rows   []string      `json:"rows"`
	Reason string        `json:"reason"`
	Origin time.Duration `json:"origin,string"`
	// Last is the last time that is real. An operation that never returned is drawn past it.
	Last time.Duration `json:"last,string"`
}

// inert swaps the characters of markup for look-alikes. Porcupine shows one
// description both as text and as HTML, so no escaping suits it.
var inert = strings.NewReplacer("->", "→", "<", "‹", ">", "›", "&", "＆").Replace

// drawPorcupine has Porcupine check the view's excerpt once more, to get its picture of it.
func drawPorcupine(v view, events []Event, origin time.Duration) (*pagePorcupine, error) {
	if v.Excerpt == nil || len(v.Events) == 0 {
		return nil, nil
	}
	ops, rows, first, last := operations(v.Excerpt)
	m := v.model()
	_, info := porcupine.CheckOperationsVerbose(m, ops, 0)
	annotations, faultRows := annotate(events, first, last, origin)
	info.AddAnnotations(annotations)
	var html strings.Builder
	if err := porcupine.Visualize(m, info, &html); err != nil {
		return nil, err
	}
	data, err := json.Marshal(frame{slices.Concat(rows, faultRows), v.Summary, origin, last})
	if err != nil {
		return nil, err
	}
	// porcupine.js takes the place of the call that ends Porcupine's page.
	const renderCall = "render(data)"
	page := html.String()
	at := strings.LastIndex(page, renderCall)
	if at < 0 {
		return nil, errors.New("the page of this version of Porcupine has no call of render")
	}
	page = fmt.Sprintf("%sconst frame = %s;\n%s%s", page[:at], data, asset("porcupine.js"), page[at+len(renderCall):])
	const margin, rowHeight, roomForTooltip = 100, 45, 290
	return &pagePorcupine{
		Check: v.Check, Subject: v.Search.Subject, HTML: page, Reason: v.Summary, Headline: v.headline,
		Height: max(margin+rowHeight*(len(rows)+len(faultRows)), roomForTooltip),
	}, nil
}

func (v view) model() porcupine.Model {
	s := v.Search
	return porcupine.Model{
		Init: func() any { return v.Start },
		Step: func(state, input, _ any) (bool, any) {
			next, ok := s.Step(state, input.(*search.Operation))
			return ok, next
		},
		Equal:         s.Equal,
		DescribeState: func(state any) string { return inert(s.ShowState(state)) },
		DescribeOperation: func(input, _ any) string {
			e := input.(*search.Operation)
			return inert(e.Op.Client + ": " + s.ShowEvent(e))
		},
	}
}

// rows hands out rows by name, and another of the same name to whatever would overlap.
type rows struct {
	names []string
	free  []time.Duration
}

// take expects its spans in order of start.
func (r *rows) take(name string, start, end time.Duration) int {
	for i := range r.names {
		if r.names[i] == name && r.free[i] < start {
			r.free[i] = end
			return i
		}
	}
	r.names, r.free = append(r.names, name), append(r.free, end)
	return len(r.names) - 1
}

func operations(x *search.Excerpt) (ops []porcupine.Operation, names []string, first, last time.Duration) {
	events := slices.Clone(x.Events)
	slices.SortStableFunc(events, func(a, b *search.Operation) int { return cmp.Compare(a.Call, b.Call) })
	for _, e := range events {
		last = max(last, e.Call)
		if e.Return != facts.Never {
			last = max(last, e.Return)
		}
	}
	var clients rows
	for _, e := range events {
		end := min(e.Return, last+1)
		row := clients.take(LaneOf(e.Op.Client), e.Call, end)
		ops = append(ops, porcupine.Operation{ClientId: row, Input: e, Call: int64(e.Call), Return: int64(end)})
	}
	return ops, clients.names, events[0].Call, last
}

// annotate returns the faults that were in force between two times, and the names of their rows.
func annotate(events []Event, first, last, origin time.Duration) ([]porcupine.Annotation, []string) {
	events = slices.DeleteFunc(slices.Clone(events), func(e Event) bool {
		return e.Kind != FaultEvent || e.Start > last || max(e.Start, e.End) < first
	})
	slices.SortStableFunc(events, func(a, b Event) int { return cmp.Compare(a.Start, b.Start) })
	var annotations []porcupine.Annotation
	var lanes rows
	for _, e := range events {
		end := max(e.Start, e.End)
		row := lanes.take(cmp.Or(e.Lane, "cluster"), e.Start, end)
		annotations = append(annotations, porcupine.Annotation{
			Tag:   fmt.Sprintf("%05d", row), // Porcupine sorts rows by tag.
			Start: int64(max(e.Start, first)), End: int64(min(end, last)),
			Description: inert(e.Label), BackgroundColor: "#fecaca",
			Details: fmt.Sprintf("%s, from %s to %s",
				cmp.Or(e.Detail, e.Label), show.Seconds(e.Start-origin), show.Seconds(end-origin)),
		})
	}
	return annotations, lanes.names
}

// Package report draws a run as one HTML page.
package report

import (
	"cmp"
	"embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"sync"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/checker/internal/verdict"
	"github.com/oncesim/oncesim/model"
)

//go:embed page
var pageFiles embed.FS

func asset(name string) string {
	text, err := pageFiles.ReadFile("page/" + name)
	if err != nil {
		panic(err)
	}
	return string(text)
}

var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("report.html").Funcs(template.FuncMap{
		"style": func() template.CSS { return template.CSS(asset("report.css")) },
		"script": func() template.JS {
			return template.JS(asset("timeline.js") + asset("lanes.js") + asset("details.js") + asset("report.js"))
		},
		"inc": func(i int) int { return i + 1 },
	}).ParseFS(pageFiles, "page/report.html"))
})

// page is what report.html shows.
type page struct {
	Run
	*verdict.Result
	Findings  []pageFinding
	Faults    []pageFault
	Unfired   []Event
	Logs      []pageLog
	Timeline  *pageTimeline
	Porcupine *pagePorcupine
}

type pageFinding struct {
	verdict.Violation
	Rows []pageEvidence
}

type pageEvidence struct {
	verdict.Evidence
	Time string
	// Op is the operation's index in the timeline, or -1.
	Op int
}

type pageFault struct {
	Time, Text, Victims string
	// Events are its indexes in the timeline: one for each lane that it struck.
	Events []int
}

// faults has a line for each fault that fired.
func (tl *pageTimeline) faults() (list []pageFault) {
	for i, e := range tl.Events {
		if e.Kind != FaultEvent {
			continue
		}
		f := pageFault{fmt.Sprintf("%.4fs", e.Start), cmp.Or(e.Detail, e.Label), e.Lane, []int{i}}
		if last := len(list) - 1; last >= 0 && list[last].Time == f.Time && list[last].Text == f.Text {
			list[last].Victims += ", " + f.Victims
			list[last].Events = append(list[last].Events, i)
		} else {
			list = append(list, f)
		}
	}
	return list
}

// Write writes one HTML page that works offline. r is what Check returned
// for h, perhaps with more violations added. Of a long run, the timeline has
// only the parts around the evidence.
func Write(w io.Writer, h *model.History, r *verdict.Result, run Run) error {
	h = cmp.Or(h, &model.History{})
	f, err := factsFor(h, r)
	if err != nil {
		return err
	}
	run.Title = cmp.Or(run.Title, h.Header.Scenario, "history")
	p := page{Run: run, Result: r, Logs: drawLogs(f, r.Violations)}
	p.Timeline = drawTimeline(f, r.Violations, run.Events)
	p.Faults = p.Timeline.faults()
	p.Unfired = slices.DeleteFunc(slices.Clone(run.Events), func(e Event) bool { return e.Kind != UnfiredEvent })
	for _, v := range r.Violations {
		finding := pageFinding{Violation: v}
		for _, e := range v.Evidence {
			op, ok := p.Timeline.opAt[opKey{e.Client, e.ID}]
			if !ok {
				op = -1
			}
			finding.Rows = append(finding.Rows, pageEvidence{e, show.Seconds(e.Call - p.Timeline.origin), op})
		}
		p.Findings = append(p.Findings, finding)
	}
	p.Porcupine, err = drawPorcupine(chooseView(f, r), run.Events, p.Timeline.origin)
	if err != nil {
		return err
	}
	return pageTemplate().Execute(w, p)
}

func factsFor(h *model.History, r *verdict.Result) (*facts.Facts, error) {
	if f := verdict.FactsOf(r); f != nil {
		return f, nil
	}
	return facts.Survey(h, "")
}

package campaign

import (
	"cmp"
	_ "embed"
	"html/template"
	"io"
	"slices"
)

//go:embed index.html
var indexTemplate string

type findingView struct {
	reportedFinding
	Occurrence, Replay, FaultLines string
}

type coverageView struct {
	Title string
	Hit   int
	Rows  []coverageRow
}

type coverageRow struct {
	Name, Help string
	Runs       int
	Percent    float64
}

// coverage lists the rarest first, since those are what a reader should worry about.
func (r *summary) coverage(title string, runs map[string]int, help map[string]string) coverageView {
	view := coverageView{Title: title}
	for name, n := range runs {
		view.Rows = append(view.Rows, coverageRow{name, help[name], n, 100 * float64(n) / float64(max(r.Runs, 1))})
		view.Hit += min(n, 1)
	}
	slices.SortFunc(view.Rows, func(a, b coverageRow) int { return cmp.Or(a.Runs-b.Runs, cmp.Compare(a.Name, b.Name)) })
	return view
}

func (r *summary) writeIndex(w io.Writer) error {
	page, err := template.New(indexFile).Parse(indexTemplate)
	if err != nil {
		return err
	}
	catalog, help := r.suite.List(), map[string]string{}
	for _, p := range catalog.Probes {
		help[p.Name] = p.Help
	}
	for _, f := range catalog.Faults {
		help[f.Name] = f.Help
	}
	var findings []findingView
	for _, f := range r.Findings {
		findings = append(findings, findingView{f, f.occurrence(), r.replay(f), f.faultLines()})
	}
	table := r.table()
	return page.Execute(w, map[string]any{
		"Verdict": r.Verdict, "Headline": r.headline(), "Facts": r.facts(), "Problems": r.Problems,
		"Findings": findings, "Header": table[0], "Rows": table[1:],
		"Coverage": []coverageView{r.coverage("Probes", r.Probes, help), r.coverage("Faults", r.Faults, help)},
	})
}

package checker

import (
	"html/template"
	"io"

	"github.com/oncesim/oncesim/model"
)

// WriteReport writes one HTML page that works offline. r is what Check
// returned for h, perhaps with more violations added.
func WriteReport(w io.Writer, _ *model.History, r *Result, run Run) error {
	page := template.Must(template.New("").Parse(`<!doctype html><meta charset="utf-8"><h1>{{.Run.Title}}: {{.Result.Verdict}}</h1>{{range .Result.Violations}}<pre>{{.String}}</pre>{{end}}<pre>{{.Run.Replay}}</pre>`))
	return page.Execute(w, map[string]any{"Run": run, "Result": r})
}

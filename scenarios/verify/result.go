package verify

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios"
)

// Result is the outcome of a run. As JSON it is the line of "oncesim verify --json".
type Result struct {
	Scenario string `json:"scenario"`
	// ID names the run. Its topics, groups and transactional ids start with "oncesim-ID-".
	ID string `json:"id"`
	// Result holds the verdict, the checks and the violations.
	checker.Result
	Seconds float64 `json:"seconds"`
	// Faults counts those that fired, by kind, and Unfired has the others' lines.
	Faults  map[string]int `json:"faults"`
	Unfired []string       `json:"unfired,omitempty"`
	// Dir is where [Result.Save] wrote.
	Dir     string         `json:"dir,omitempty"`
	History *model.History `json:"-"`

	script *faults.Script
	events []checker.Event
	logs   map[string][]byte
}

// String sums the run up in one line.
func (r *Result) String() string {
	verdict := string(r.Verdict)
	if len(r.Violations) > 0 {
		verdict += " (" + string(r.Violations[0].Kind) + ")"
	}
	return fmt.Sprintf("%s: %s  committed=%d aborted=%d unknown=%d operations=%d faults=%d/%d took=%.1fs",
		r.Scenario, verdict, r.Txns.Committed, r.Txns.Aborted, r.Txns.Unknown, len(r.History.Ops),
		len(r.script.Faults)-len(r.Unfired), len(r.script.Faults), r.Seconds)
}

// Save writes the script, the history, the report and the logs of any nodes that
// the run started into dir, which it creates, and sets r.Dir. A real run cannot
// be had again, so a file that fails does not keep the others from being written.
func (r *Result) Save(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	var history, report bytes.Buffer
	err := errors.Join(r.History.Encode(&history), checker.WriteReport(&report, r.History, &r.Result, checker.Run{
		Title: fmt.Sprintf("%s on a real cluster, run %s", r.Scenario, r.ID), Replay: "oncesim check " + scenarios.HistoryFile,
		Script: r.script.String(), Events: r.events,
	}))
	files := map[string][]byte{
		scenarios.ScriptFile: []byte(r.script.String()), scenarios.HistoryFile: history.Bytes(), scenarios.ReportFile: report.Bytes(),
	}
	maps.Copy(files, r.logs)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), files[name], 0o666))
	}
	r.Dir = dir
	return err
}

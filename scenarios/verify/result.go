package verify

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/cluster/remote"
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

	run  *scenarios.Result
	logs map[string][]byte
}

func newResult(run *scenarios.Result, brokers *remote.Cluster, took time.Duration) *Result {
	run.Title = fmt.Sprintf("%s on a real cluster, run %s", run.Scenario, brokers.ID)
	run.Script.Seed, run.Script.Recorded = 0, faults.Recording{}
	run.Script.Settings = slices.DeleteFunc(run.Script.Settings, shapesSeeds)
	return &Result{
		Scenario: run.Scenario, ID: brokers.ID, Result: run.Result, Seconds: float64(took.Milliseconds()) / 1000,
		Faults: run.Faults, Unfired: run.Unfired, History: run.History, run: run, logs: brokers.Logs,
	}
}

// doubtIfCutShort keeps a run from being ok that did less than it was asked to.
func (r *Result) doubtIfCutShort(cause error) {
	if cause == nil || r.Verdict == checker.Violated {
		return
	}
	first, _, _ := strings.Cut(cause.Error(), "\n")
	r.Verdict = checker.Undecided
	r.Checks = append(r.Checks, checker.CheckResult{
		Name: "run", Verdict: checker.Undecided, Reason: "it was cut short: " + first,
	})
}

// String sums the run up in one line.
func (r *Result) String() string {
	verdict := string(r.Verdict)
	if len(r.Violations) > 0 {
		verdict += " (" + string(r.Violations[0].Kind) + ")"
	}
	return fmt.Sprintf("%s: %s  committed=%d aborted=%d unknown=%d operations=%d faults=%d/%d took=%.1fs",
		r.Scenario, verdict, r.Txns.Committed, r.Txns.Aborted, r.Txns.Unknown, len(r.History.Ops),
		len(r.run.Outcomes)-len(r.Unfired), len(r.run.Outcomes), r.Seconds)
}

// Save writes the script, the history, the report and the logs of any nodes that
// the run started into dir, which it creates, and sets r.Dir. A real run cannot
// be had again, so a file that fails does not keep the others from being written.
func (r *Result) Save(dir string) error {
	r.run.Result = r.Result
	err := r.run.Save(dir)
	for name, text := range r.logs {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), text, 0o666))
	}
	r.Dir = dir
	return err
}

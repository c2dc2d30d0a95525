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
	"github.com/oncesim/oncesim/scenarios/rerun"
)

// Result is the outcome of a run. As JSON it is the line of "oncesim verify --json".
type Result struct {
	Scenario string `json:"scenario"`
	// Seed is the script's, or 0 if it has none.
	Seed uint64 `json:"seed,omitempty,string"`
	// ID names the run. Its topics, groups and transactional ids start with "oncesim-ID-".
	ID string `json:"id"`
	// Result holds the verdict, the checks and the violations.
	checker.Result
	Seconds float64 `json:"seconds"`
	// Faults counts those that fired, by kind, and Unfired has the others' lines.
	Faults  map[string]int `json:"faults"`
	Unfired []string       `json:"unfired,omitempty"`
	// Findings are set by [Runner.Investigate].
	rerun.Findings
	// Dir is where [Result.Save] wrote.
	Dir     string         `json:"dir,omitempty"`
	History *model.History `json:"-"`
	// Run is the runner's own account, with the script and the time of each fault.
	Run *scenarios.Result `json:"-"`

	logs map[string][]byte
}

func newResult(run *scenarios.Result, seed uint64, brokers *remote.Cluster, took time.Duration) *Result {
	run.Title = fmt.Sprintf("%s on a real cluster, run %s", run.Scenario, brokers.ID)
	run.Seed, run.Script.Recorded = seed, faults.Recording{}
	run.Script.Settings = slices.DeleteFunc(run.Script.Settings, shapesSeeds)
	return &Result{
		Scenario: run.Scenario, Seed: seed, ID: brokers.ID, Result: run.Result,
		Seconds: float64(took.Milliseconds()) / 1000,
		Faults:  run.Faults, Unfired: run.Unfired, History: run.History, Run: run, logs: brokers.Logs,
	}
}

// doubtIfCutShort keeps a run from being ok that did less than it was asked to.
func (r *Result) doubtIfCutShort(cause error) {
	if cause == nil || r.Verdict == checker.Violated {
		return
	}
	first, _, _ := strings.Cut(cause.Error(), "\n")
	r.doubt("run", "it was cut short: "+first)
}

// doubtIfUnstruck keeps a run from being ok that had faults, all optional, and met none of them.
func (r *Result) doubtIfUnstruck() {
	if r.Verdict == checker.OK && len(r.Unfired) > 0 && len(r.Faults) == 0 {
		r.doubt("faults", "none of its faults fired; a longer --for gives them more to strike")
	}
}

func (r *Result) doubt(check, reason string) {
	r.Verdict = checker.Undecided
	r.Checks = append(r.Checks, checker.CheckResult{Name: check, Verdict: checker.Undecided, Reason: reason})
	r.Run.Result = r.Result
}

// Title names the scenario, and the seed if there is one.
func (r *Result) Title() string {
	if r.Seed == 0 {
		return r.Scenario
	}
	return fmt.Sprintf("%s seed %d", r.Scenario, r.Seed)
}

// String sums the run up in one line.
func (r *Result) String() string {
	verdict := string(r.Verdict)
	if len(r.Violations) > 0 {
		verdict += " (" + string(r.Violations[0].Kind) + ")"
	}
	return fmt.Sprintf("%s: %s  committed=%d aborted=%d unknown=%d operations=%d faults=%d/%d took=%.1fs",
		r.Title(), verdict, r.Txns.Committed, r.Txns.Aborted, r.Txns.Unknown, len(r.History.Ops),
		len(r.Run.Outcomes)-len(r.Unfired), len(r.Run.Outcomes), r.Seconds)
}

// Save writes the script, the history, the report and the logs of any nodes that
// the run started into dir, which it creates, and sets r.Dir. A real run cannot
// be had again, so a file that fails does not keep the others from being written.
func (r *Result) Save(dir string) error {
	err := r.Run.Save(dir)
	for name, text := range r.logs {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), text, 0o666))
	}
	r.Dir, r.Run.Dir = dir, dir
	return err
}

package app

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/rerun"
)

// The files that a saved run has beside those of [scenarios.Result.Save].
const (
	LogFile   = "instances.log"
	OutputDir = "output"
)

// Result is the outcome of a run. As JSON it is a line of "oncesim app --json".
type Result struct {
	*scenarios.Result
	// FaultFree is true of a run that was made to compare others with. One is
	// returned only if it is not fit for that, and then no script can be judged.
	FaultFree bool `json:"fault_free,omitempty"`
	// Starts counts the instances that were started.
	Starts int `json:"starts"`
	// Notes say where instances had to be restarted beyond the script.
	Notes []string `json:"notes,omitempty"`
	// Findings are set by [Test.Investigate].
	rerun.Findings
	// Judged is the last lines of a judge that refused the output.
	Judged string `json:"judged,omitempty"`

	run *run
}

// String sums the run up in one line.
func (r *Result) String() string {
	verdict := string(r.Verdict)
	if len(r.Violations) > 0 {
		verdict += " (" + string(r.Violations[0].Kind) + ")"
	}
	return fmt.Sprintf("%s: %s  committed=%d aborted=%d unknown=%d faults=%d/%d starts=%d simulated=%.1fs",
		r.Title, verdict, r.Txns.Committed, r.Txns.Aborted, r.Txns.Unknown,
		len(r.Outcomes)-len(r.Unfired), len(r.Outcomes), r.Starts, r.SimSeconds)
}

// Explain says which promise broke, on what evidence and under which faults, or why the run is undecided.
func (r *Result) Explain() string {
	var b strings.Builder
	b.WriteString(r.Result.Explain())
	if r.Judged != "" {
		fmt.Fprintln(&b, r.Judged)
	}
	for _, note := range r.Notes {
		fmt.Fprintln(&b, "  note:", note)
	}
	if r.Verdict != checker.OK {
		b.WriteString(r.ListFaults())
	}
	return b.String()
}

// Save writes the run's script, history, report, logs and output into dir.
func (r *Result) Save(dir string) error {
	if err := r.Result.Save(dir); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, LogFile), []byte(r.Log), 0o666),
		r.run.writeOutputs(filepath.Join(dir, OutputDir), r.History))
}

// doubt takes the verdict ok from a run.
func (r *Result) doubt(check, format string, args ...any) {
	r.Checks = slices.DeleteFunc(r.Checks, func(c checker.CheckResult) bool { return c.Name == check })
	reason := fmt.Sprintf(format, args...)
	r.Checks = append(r.Checks, checker.CheckResult{Name: check, Verdict: checker.Undecided, Reason: reason})
	if r.Verdict == checker.OK {
		r.Verdict = checker.Undecided
	}
}

// excuse turns a run whose only violation is a difference into an undecided one.
func (r *Result) excuse(format string, args ...any) {
	summary := r.Violations[0].Summary
	r.Verdict, r.Violations, r.Signature = checker.OK, nil, ""
	r.doubt(checkSameOutput, "%s %s", summary, fmt.Sprintf(format, args...))
}

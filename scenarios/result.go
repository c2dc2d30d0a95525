package scenarios

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
)

// Result is the outcome of a run. As JSON it is a line of "oncesim run --json".
type Result struct {
	Scenario string `json:"scenario"`
	Seed     uint64 `json:"seed,string"`
	// Result holds the verdict, the checks and the violations.
	checker.Result
	// Digest hashes all that was delivered or written. Equal digests mean the same run.
	Digest     string  `json:"digest"`
	SimSeconds float64 `json:"sim_seconds"`
	Events     uint64  `json:"events"`
	// Faults counts those that fired, by kind, and Probes those reached, by name.
	Faults map[string]int `json:"faults"`
	Probes map[string]int `json:"probes"`
	// Unfired has the line of each fault that never fired.
	Unfired []string `json:"unfired,omitempty"`
	// Signature is equal for violations that probably have one cause.
	Signature string `json:"signature,omitempty"`
	// Stack lists the calls that led to a panic.
	Stack []string `json:"stack,omitempty"`
	// Stale is set if the script records a run other than this one, and says so.
	Stale string `json:"stale,omitempty"`
	// Dir is where [Result.Save] wrote.
	Dir string `json:"dir,omitempty"`

	// Script replays the run: it pins every setting, and records the digest.
	Script *faults.Script `json:"-"`
	// Outcomes says when and where each of the script's faults struck.
	Outcomes []faults.Outcome `json:"-"`
	History  *model.History   `json:"-"`

	// Title, if set, heads the report in place of the seed and the digest.
	Title string `json:"-"`
	// Replay, if set, is the command that the report gives for seeing the run again.
	Replay string `json:"-"`
	// Log, if set, is what the application printed, for the report.
	Log string `json:"-"`

	suite Suite
	// timeline is what the report shows beside the history. If the run is
	// repeatable, it is left for Save to get by running the script again.
	timeline   []checker.Event
	repeatable bool
	// unmarked is true if the script was too old to say which faults are optional.
	unmarked bool
}

// String sums the run up in one line.
func (r *Result) String() string {
	verdict := string(r.Verdict)
	if len(r.Violations) > 0 {
		verdict += " (" + string(r.Violations[0].Kind) + ")"
	}
	return fmt.Sprintf("%s seed %d: %s  committed=%d aborted=%d unknown=%d faults=%d/%d simulated=%.1fs digest=%s",
		r.Scenario, r.Seed, verdict, r.Txns.Committed, r.Txns.Aborted, r.Txns.Unknown,
		len(r.Outcomes)-len(r.Unfired), len(r.Outcomes), r.SimSeconds, r.Digest)
}

// Explain says on one screen which promise broke and on what evidence, or why
// the run is undecided. It is empty for a run that is ok.
func (r *Result) Explain() string {
	var b strings.Builder
	b.WriteString(r.Result.Explain())
	for _, call := range r.Stack {
		fmt.Fprintf(&b, "    in %s\n", call)
	}
	return b.String()
}

// ListFaults has a line for each fault that fired, with its time and its machines. It is
// for the explanation of a run that cannot be replayed.
func (r *Result) ListFaults() string {
	var b strings.Builder
	fired := slices.DeleteFunc(slices.Clone(r.Outcomes), func(o faults.Outcome) bool { return !o.Fired })
	slices.SortStableFunc(fired, func(a, b faults.Outcome) int { return cmp.Compare(a.Start, b.Start) })
	for _, o := range fired {
		o.Fault.Optional = false
		fmt.Fprintf(&b, "  fault at %.4fs: %s  %v\n", o.Start.Seconds(), o.Fault, o.Machines)
	}
	return b.String()
}

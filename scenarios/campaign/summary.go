package campaign

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/scenarios"
)

// summary is all that a [Report] prints. As JSON it is the folder's summary.json.
type summary struct {
	suite scenarios.Suite

	Version int    `json:"version"`
	Build   string `json:"build"`
	// Verdict is the worst of any run. It is undecided for want of Finished, too.
	Verdict  checker.Verdict `json:"verdict"`
	Finished bool            `json:"finished"`
	// Seeds is "A..B", or "A.." for a campaign that only time ended.
	Seeds string `json:"seeds"`
	// RunsLeft counts the runs of "A..B" that a limit or an interrupt left unmade.
	RunsLeft uint64   `json:"runs_left,omitempty"`
	Settings []string `json:"settings,omitempty"`
	// Search is random or guided. Branches counts the runs that came from the
	// corpus, and Features the signals that the corpus has seen.
	Search   string `json:"search"`
	Branches int    `json:"branches,omitempty"`
	Features int    `json:"features,omitempty"`
	// Shards lists those that are counted here, out of ShardCount.
	Shards     []int `json:"shards"`
	ShardCount int   `json:"shard_count"`
	// Problems are what [Merge] found wrong with its folders.
	Problems []string `json:"problems,omitempty"`

	figures
	// Rechecked counts the runs that were made twice, to check determinism.
	Rechecked int `json:"rechecked"`
	// FirstFinding is what the search had cost when it first found something.
	FirstFinding *effort `json:"first_finding,omitempty"`
	// Memory is left out of a merged report.
	Memory memoryUse `json:"memory,omitzero"`
	// Findings has one for each signature, earliest seed first.
	Findings []reportedFinding `json:"findings"`
	// Undecided names the first few runs without a verdict.
	Undecided []runID           `json:"undecided,omitempty"`
	Scenarios []scenarioFigures `json:"scenarios"`
	// Probes and Faults count the runs that hit each one, zero included.
	Probes        map[string]int `json:"probes"`
	Faults        map[string]int `json:"faults"`
	ProbesUnhit   []string       `json:"probes_unhit"`
	FaultsUnfired []string       `json:"faults_unfired"`

	// Dir is the campaign's folder.
	Dir string `json:"dir"`
}

// figures add up runs.
type figures struct {
	Runs          int `json:"runs"`
	FailedRuns    int `json:"failed_runs"`
	UndecidedRuns int `json:"undecided_runs"`
	// MedianCommits is how many transactions the median run committed.
	MedianCommits int `json:"median_commits"`
	// LeaderKilledRuns counts those in which a leader died mid-transaction.
	LeaderKilledRuns int     `json:"leader_killed_runs"`
	Events           uint64  `json:"events"`
	SimSeconds       float64 `json:"sim_seconds"`
	// CPUSeconds is for a scenario the time of its runs. For a campaign it is all
	// time, with rechecking and shrinking.
	CPUSeconds float64 `json:"cpu_seconds"`
}

// scenarioFigures add up the runs of one scenario.
type scenarioFigures struct {
	Name string `json:"name"`
	figures
}

// effort is what some work cost.
type effort struct {
	Runs       int     `json:"runs"`
	CPUSeconds float64 `json:"cpu_seconds"`
}

// runID names a run.
type runID struct {
	Scenario string `json:"scenario"`
	Seed     uint64 `json:"seed,string"`
	// Branch is true of a run that came from the corpus in that seed's turn. Only
	// its script replays it.
	Branch bool `json:"branch,omitempty"`
}

func (s runID) String() string {
	if s.Branch {
		return fmt.Sprintf("%s follow-up %d", s.Scenario, s.Seed)
	}
	return fmt.Sprintf("%s seed %d", s.Scenario, s.Seed)
}

// reportedFinding stands for all failed runs with one signature.
type reportedFinding struct {
	Signature string `json:"signature"`
	Check     string `json:"check"`
	Kind      string `json:"kind"`
	// runID is the earliest of the runs, and Examples are the first few.
	runID
	Runs     int     `json:"runs"`
	Examples []runID `json:"examples"`
	// Summary is a sentence and Explanation a screen, on the run of the saved script.
	Summary     string `json:"summary"`
	Explanation string `json:"explanation"`
	// Shrunk is the size of the saved script, if it was shrunk.
	Shrunk *scriptSize `json:"shrunk,omitempty"`
	// Confirmed is true if the saved script failed alike in a fresh process.
	Confirmed  bool        `json:"confirmed"`
	Divergence *divergence `json:"divergence,omitempty"`
	// Dir is relative to the campaign's folder. It holds script.sim, which is
	// ScriptText, and if HasReport the run's history and report.
	Dir        string `json:"dir"`
	ScriptText string `json:"script_text"`
	HasReport  bool   `json:"has_report"`
}

// divergence is where two runs of one script part.
type divergence struct {
	Event uint64 `json:"event"`
	// Before has the last lines of trace that the runs share, and A and B the next of each.
	Before []string `json:"before"`
	A      string   `json:"a"`
	B      string   `json:"b"`
}

// String names the finding, which would otherwise print as its seed alone.
func (f reportedFinding) String() string { return f.Signature + " in " + f.runID.String() }

func seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }

func (t *totals) figures() figures {
	r := figures{
		Runs: t.runs(), FailedRuns: t.Verdicts[checker.Violated], UndecidedRuns: t.Verdicts[checker.Undecided],
		LeaderKilledRuns: t.LeaderKilled, Events: t.Events, SimSeconds: float64(t.SimMillis) / 1000, CPUSeconds: seconds(t.CPU),
	}
	below := 0
	for _, r.MedianCommits = range slices.Sorted(maps.Keys(t.Commits)) {
		if below += t.Commits[r.MedianCommits]; 2*below >= r.Runs {
			break
		}
	}
	return r
}

func (s *state) summary(suite scenarios.Suite, dir string) *summary {
	r := &summary{
		suite: suite, Version: formatVersion, Build: s.Build, Verdict: checker.OK, Finished: s.Finished, Dir: dir,
		Search: s.Plan.search(), Branches: s.Branches, Features: s.Features,
		Seeds: s.Plan.seeds(), Settings: s.Plan.settings(), Shards: s.Covered, ShardCount: s.Plan.Shards, Problems: s.Problems,
		figures: s.sum().figures(), Rechecked: s.Rechecked, FirstFinding: s.FirstFinding, Findings: []reportedFinding{}, Undecided: s.Undecided,
		Probes: maps.Clone(s.Probes), Faults: maps.Clone(s.Faults), Memory: s.Stint.Memory, ProbesUnhit: []string{}, FaultsUnfired: []string{},
	}
	r.CPUSeconds, r.RunsLeft = seconds(s.CPU), s.Plan.runsLeft(s.Covered, r.Runs)
	// The state stays finished, since a later merge may bring the other shards.
	if s.Merged && len(s.Covered) < s.Plan.Shards {
		r.Finished = false
	}
	if r.FailedRuns > 0 {
		r.Verdict = checker.Violated
	} else if r.UndecidedRuns > 0 || !r.Finished {
		r.Verdict = checker.Undecided
	}
	for _, name := range s.Plan.Scenarios {
		r.Scenarios = append(r.Scenarios, scenarioFigures{name, cmp.Or(s.Totals[name], newTotals()).figures()})
	}
	for _, f := range s.Findings {
		r.Findings = append(r.Findings, f.reportedFinding)
		r.Findings[len(r.Findings)-1].ScriptText = cmp.Or(f.ScriptText, f.Script)
	}
	slices.SortFunc(r.Findings, func(a, b reportedFinding) int { return s.Plan.compare(a.runID, b.runID) })
	catalog := suite.List()
	for _, p := range catalog.Probes {
		if r.Probes[p.Name] == 0 {
			r.Probes[p.Name], r.ProbesUnhit = 0, append(r.ProbesUnhit, p.Name)
		}
	}
	for _, f := range catalog.Faults {
		if r.Faults[f.Name] == 0 {
			r.Faults[f.Name], r.FaultsUnfired = 0, append(r.FaultsUnfired, f.Name)
		}
	}
	return r
}

func (r *summary) writeJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

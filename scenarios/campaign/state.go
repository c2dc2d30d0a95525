package campaign

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/scenarios/cluster"
	"github.com/oncesim/oncesim/scenarios/internal/worker"
)

const (
	formatVersion = 1
	// mostExamples is how many runs are named for a finding.
	mostExamples = 5
	// mostFindings ends the search: a build so broken needs no more of it.
	mostFindings = 100
)

// state is all that a campaign knows. Its size does not depend on the number of runs.
type state struct {
	Version int    `json:"version"`
	Build   string `json:"build"`
	Plan    plan   `json:"plan"`
	// Covered lists the shards that are counted here: one, unless Merged.
	Covered  []int    `json:"covered"`
	Merged   bool     `json:"merged"`
	Problems []string `json:"problems"`

	// Runs are numbered within the shard. All below Next are counted, but for Pending.
	Next    uint64   `json:"next"`
	Pending []uint64 `json:"pending"`
	// Stint is what has been spent towards the time limits.
	Stint struct {
		Wall   time.Duration `json:"wall"`
		CPU    time.Duration `json:"cpu"`
		Memory memoryUse     `json:"memory"`
	} `json:"stint"`
	Finished bool `json:"finished"`

	CPU          time.Duration      `json:"cpu"`
	Rechecked    int                `json:"rechecked"`
	Branches     int                `json:"branches"`
	Features     int                `json:"features"`
	Totals       map[string]*totals `json:"totals"`
	Probes       map[string]int     `json:"probes"`
	Faults       map[string]int     `json:"faults"`
	Undecided    []runID            `json:"undecided"`
	Findings     []*finding         `json:"findings"`
	FirstFinding *effort            `json:"first_finding"`
}

// totals add up the runs of one scenario.
type totals struct {
	Verdicts map[checker.Verdict]int `json:"verdicts"`
	// Commits counts runs by how many transactions they committed.
	Commits      map[int]int   `json:"commits"`
	LeaderKilled int           `json:"leader_killed"`
	Events       uint64        `json:"events"`
	SimMillis    int64         `json:"sim_millis"`
	CPU          time.Duration `json:"cpu"`
}

// finding holds the script of its first run, so it outlives any crash.
type finding struct {
	reportedFinding
	Script string `json:"script"`
	Digest string `json:"digest"`
	Died   bool   `json:"died"`
	// Studied is true once its folder is written.
	Studied bool `json:"studied"`

	claimed bool
}

func newState(build string, p plan) *state {
	return &state{
		Version: formatVersion, Build: build, Plan: p,
		Totals: map[string]*totals{}, Probes: map[string]int{}, Faults: map[string]int{},
	}
}

func newTotals() *totals { return &totals{Verdicts: map[checker.Verdict]int{}, Commits: map[int]int{}} }

func (s *state) totalsOf(scenario string) *totals {
	if s.Totals[scenario] == nil {
		s.Totals[scenario] = newTotals()
	}
	return s.Totals[scenario]
}

func addCounts[K comparable](sum, more map[K]int) {
	for key, n := range more {
		sum[key] += n
	}
}

func (t *totals) add(more *totals) {
	addCounts(t.Verdicts, more.Verdicts)
	addCounts(t.Commits, more.Commits)
	t.LeaderKilled += more.LeaderKilled
	t.Events += more.Events
	t.SimMillis += more.SimMillis
	t.CPU += more.CPU
}

func (t *totals) runs() int {
	return t.Verdicts[checker.OK] + t.Verdicts[checker.Violated] + t.Verdicts[checker.Undecided]
}

func (s *state) sum() *totals {
	all := newTotals()
	for _, t := range s.Totals {
		all.add(t)
	}
	return all
}

// count adds a run, in any order, and returns its finding if that is new.
func (s *state) count(run runID, script string, o *worker.Outcome) *finding {
	t := s.totalsOf(run.Scenario)
	t.Verdicts[o.Verdict]++
	t.Commits[o.Txns.Committed]++
	t.LeaderKilled += min(o.Probes[cluster.LeaderKilledMidTxn], 1)
	t.Events += o.Events
	t.SimMillis += int64(o.SimSeconds*1000 + 0.5)
	t.CPU += o.CPU
	if run.Branch {
		s.Branches++
	}
	for name := range o.Probes {
		s.Probes[name]++
	}
	for kind := range o.Faults {
		s.Faults[kind]++
	}
	switch o.Verdict {
	case checker.Undecided:
		s.Undecided = s.firstFew(s.Undecided, []runID{run})
	case checker.Violated:
		f := &finding{Script: script, Digest: o.Digest, Died: o.Died, reportedFinding: reportedFinding{
			Signature: o.Signature, Check: o.Check, Kind: o.Kind, Summary: o.Summary, Explanation: o.Explanation,
			runID: run, Runs: 1, Examples: []runID{run}, Dir: findingDir(o.Signature),
		}}
		if s.addFinding(f) {
			return f
		}
	case checker.OK:
	}
	return nil
}

// addFinding keeps, of two with one signature, the one with the earlier seed.
func (s *state) addFinding(f *finding) (isNew bool) {
	i := slices.IndexFunc(s.Findings, func(old *finding) bool { return old.Signature == f.Signature })
	if i < 0 {
		s.Findings = append(s.Findings, f)
		return true
	}
	old := s.Findings[i]
	if s.Plan.compare(f.runID, old.runID) < 0 && !old.claimed {
		s.Findings[i] = f
	}
	s.Findings[i].Runs, s.Findings[i].Examples = old.Runs+f.Runs, s.firstFew(old.Examples, f.Examples)
	return false
}

func (s *state) firstFew(a, b []runID) []runID {
	all := slices.SortedFunc(slices.Values(slices.Concat(a, b)), s.Plan.compare)
	return all[:min(len(all), mostExamples)]
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// findingDir is relative to the campaign's folder.
func findingDir(signature string) string {
	const longest = 48
	name, _, _ := strings.Cut(signature, ":")
	name = notInNames.ReplaceAllString(strings.ToLower(name), "-")
	return path.Join(findingsDir, fmt.Sprintf("%s-%08x", name[:min(len(name), longest)], uint32(xxhash.Sum64String(signature))))
}

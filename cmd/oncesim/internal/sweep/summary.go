package sweep

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/cluster"
)

// Summary adds up results, in memory that does not grow with their number. The
// zero value is ready to use.
type Summary struct {
	// RealTime says that the runs kept to the wall clock.
	RealTime bool

	runs, leaderKilled int
	simSeconds         float64
	verdicts           map[checker.Verdict]int
	// commits counts runs by how many transactions they committed.
	commits map[int]int
	// seen holds the kinds of fault that fired and the probes that were reached.
	seen     map[string]int
	findings []finding
}

type finding struct {
	signature string
	runs      int
	seeds     []string // the first few
}

// Add counts a result.
func (s *Summary) Add(r *scenarios.Result) {
	const seedsShown = 5
	if s.runs == 0 {
		s.verdicts, s.commits, s.seen = map[checker.Verdict]int{}, map[int]int{}, map[string]int{}
	}
	s.runs++
	s.simSeconds += r.SimSeconds
	s.verdicts[r.Verdict]++
	s.commits[r.Txns.Committed]++
	maps.Copy(s.seen, r.Faults)
	maps.Copy(s.seen, r.Probes)
	if r.Probes[cluster.LeaderKilledMidTxn] > 0 {
		s.leaderKilled++
	}
	if r.Signature == "" {
		return
	}
	i := slices.IndexFunc(s.findings, func(f finding) bool { return f.signature == r.Signature })
	if i < 0 {
		i, s.findings = len(s.findings), append(s.findings, finding{signature: r.Signature})
	}
	f := &s.findings[i]
	f.runs++
	if f.runs <= seedsShown {
		f.seeds = append(f.seeds, fmt.Sprint(r.Seed))
	}
}

// Verdict is the worst of all verdicts.
func (s *Summary) Verdict() checker.Verdict {
	switch {
	case s.verdicts[checker.Violated] > 0:
		return checker.Violated
	case s.verdicts[checker.Undecided] > 0 || s.runs == 0:
		return checker.Undecided
	}
	return checker.OK
}

func (s *Summary) medianCommits() int {
	below := 0
	for _, commits := range slices.Sorted(maps.Keys(s.commits)) {
		if below += s.commits[commits]; 2*below >= s.runs {
			return commits
		}
	}
	return 0
}

// Verdicts counts those, and says how much work the runs did.
func (s *Summary) Verdicts() string {
	var b strings.Builder
	unit := "simulated seconds"
	if s.RealTime {
		unit = "seconds"
	}
	fmt.Fprintf(&b, "%d runs: %d ok, %d violation, %d undecided; %.0f %s\n", s.runs,
		s.verdicts[checker.OK], s.verdicts[checker.Violated], s.verdicts[checker.Undecided], s.simSeconds, unit)
	fmt.Fprintf(&b, "the median run committed %d transactions; %d%% of runs killed a leader mid-transaction\n",
		s.medianCommits(), 100*s.leaderKilled/max(s.runs, 1))
	return b.String()
}

// Text gives the verdicts, what the runs never tried, and the findings.
func (s *Summary) Text(catalog scenarios.Catalog) string {
	var kinds, probes []string
	for _, f := range catalog.Faults {
		kinds = append(kinds, f.Name)
	}
	for _, p := range catalog.Probes {
		probes = append(probes, p.Name)
	}
	return s.Verdicts() + s.missed("faults never fired", kinds) + s.missed("probes never reached", probes) + s.Findings()
}

// Findings has a line for each cause of failure.
func (s *Summary) Findings() string {
	var b strings.Builder
	for _, f := range slices.SortedStableFunc(slices.Values(s.findings), func(a, b finding) int { return cmp.Compare(b.runs, a.runs) }) {
		fmt.Fprintf(&b, "%5d x %s  (seeds %s)\n", f.runs, f.signature, strings.Join(f.seeds, ", "))
	}
	return b.String()
}

func (s *Summary) missed(title string, all []string) string {
	missing := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return s.seen[name] > 0 })
	if len(missing) == 0 {
		return title + ": none\n"
	}
	return fmt.Sprintf("%s (%d of %d): %s\n", title, len(missing), len(all), strings.Join(missing, ", "))
}

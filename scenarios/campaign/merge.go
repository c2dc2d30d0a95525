package campaign

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/oncesim/oncesim/checker/plural"
	"github.com/oncesim/oncesim/scenarios"
)

// part is a folder that was given to Merge.
type part struct {
	dir string
	*state
}

// Merge joins the folders of a campaign's shards into out, and changes none of
// them. The report's Problems name each shard that is missing, unfinished,
// repeated or foreign. A repeated shard counts once. Foreign are those whose
// build or plan is not the one that most share, and they are left out.
func (s Suite) Merge(out string, dirs ...string) (*Report, error) {
	parts, problems, err := readParts(out, dirs)
	if err != nil {
		return nil, err
	}
	usual := slices.MaxFunc(parts, func(a, b part) int { return a.allies(parts) - b.allies(parts) })
	merged := newState(usual.Build, usual.Plan)
	merged.Merged, merged.Finished, merged.Problems = true, true, problems
	sources := merged.join(parts)

	folder, old, err := openFolder(out)
	if err != nil {
		return nil, err
	}
	defer folder.close()
	if merged.Plan.Guided {
		// Even a shard that is left out has runs worth keeping.
		corpus, err := poolCorpora(merged, append([]string{out}, dirs...)...)
		if err != nil {
			merged.Problems = append(merged.Problems, err.Error())
		}
		merged.Features = len(corpus.Signals)
		if err := folder.saveCorpus(merged, corpus); err != nil {
			return nil, err
		}
	}
	if old != nil {
		if _, err := folder.setAside(); err != nil {
			return nil, err
		}
	}
	if err := folder.save(merged); err != nil {
		return nil, err
	}
	for _, f := range merged.Findings {
		if err := copyFinding(folder.path(f.Dir), f, sources[f]); err != nil {
			return nil, err
		}
	}
	return folder.writeReports(scenarios.Suite(s), merged)
}

// readParts goes on past a folder that a failed machine left unreadable.
func readParts(out string, dirs []string) (parts []part, problems []string, err error) {
	outInfo, _ := os.Stat(out)
	for _, dir := range dirs {
		if info, err := os.Stat(dir); err == nil && outInfo != nil && os.SameFile(info, outInfo) {
			return nil, nil, fmt.Errorf("%s is one of the folders to merge; expected another for the result", out)
		}
		s, err := readState(dir)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			problems = append(problems, fmt.Sprintf("%s holds no campaign: it has no %s", dir, stateFile))
		case err != nil:
			problems = append(problems, err.Error())
		default:
			parts = append(parts, part{dir, s})
		}
	}
	if len(parts) == 0 {
		return nil, nil, fmt.Errorf("expected at least one campaign's folder: %s", strings.Join(problems, "; "))
	}
	return parts, problems, nil
}

func (p part) allies(parts []part) (n int) {
	for _, other := range parts {
		if other.Build == p.Build && other.Plan.equal(p.Plan) {
			n++
		}
	}
	return n
}

func (p part) String() string {
	return fmt.Sprintf("%s (%s)", shardNames(p.Covered, p.Plan.Shards), p.dir)
}

func shardNames(shards []int, of int) string {
	const most = 50
	var names []string
	for _, shard := range shards[:min(len(shards), most)] {
		names = append(names, fmt.Sprintf("%d/%d", shard, of))
	}
	if len(shards) > most {
		names = append(names, fmt.Sprintf("and %d more", len(shards)-most))
	}
	if len(shards) == 1 {
		return "shard " + names[0]
	}
	return "shards " + strings.Join(names, ", ")
}

// join adds up the parts that belong, and returns the folder that each finding came from.
func (s *state) join(parts []part) map[*finding]string {
	problem := func(format string, args ...any) { s.Problems = append(s.Problems, fmt.Sprintf(format, args...)) }
	sources, counted := map[*finding]string{}, map[int]string{}
	// Of two copies of a shard, the one that came further counts.
	slices.SortStableFunc(parts, func(a, b part) int { return b.sum().runs() - a.sum().runs() })
	for _, p := range parts {
		leftOut := fmt.Sprintf("left out, with its %s and %s",
			plural.Of(p.sum().runs(), "run"), plural.Of(len(p.Findings), "finding"))
		repeat := slices.IndexFunc(p.Covered, func(shard int) bool { return counted[shard] != "" })
		switch {
		case p.Build != s.Build:
			problem("%s is from another build, %s and not %s: %s", p, p.Build, s.Build, leftOut)
		case !p.Plan.equal(s.Plan):
			problem("%s is from another campaign, %s and not %s: %s", p, p.Plan, s.Plan, leftOut)
		case repeat >= 0:
			problem("%s is repeated, as %s has it too: %s", p, counted[p.Covered[repeat]], leftOut)
		default:
			if !p.Finished {
				problem("%s is unfinished: it stopped after %s", p, plural.Of(p.sum().runs(), "run"))
				s.Finished = false
			}
			for _, shard := range p.Covered {
				counted[shard] = p.dir
			}
			for _, f := range p.Findings {
				sources[f] = filepath.Join(p.dir, filepath.FromSlash(f.Dir))
			}
			s.add(p.state)
		}
	}
	var missing []int
	for shard := range s.Plan.Shards {
		if counted[shard] == "" {
			missing = append(missing, shard)
		}
	}
	if len(missing) > 0 {
		problem("missing: %s", shardNames(missing, s.Plan.Shards))
	}
	return sources
}

func (s *state) add(more *state) {
	s.Covered = slices.Sorted(slices.Values(slices.Concat(s.Covered, more.Covered)))
	s.CPU += more.CPU
	s.Rechecked += more.Rechecked
	s.Branches += more.Branches
	for scenario, t := range more.Totals {
		s.totalsOf(scenario).add(t)
	}
	addCounts(s.Probes, more.Probes)
	addCounts(s.Faults, more.Faults)
	s.Undecided = s.firstFew(s.Undecided, more.Undecided)
	for _, f := range more.Findings {
		s.addFinding(f)
	}
}

// copyFinding falls back on the state's script for a finding that has no folder yet.
func copyFinding(to string, f *finding, from string) error {
	if _, err := os.Stat(from); err == nil {
		return os.CopyFS(to, os.DirFS(from))
	}
	f.HasReport = false
	return f.writeBareFolder(to)
}

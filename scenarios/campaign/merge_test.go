package campaign

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/scenarios"
)

func runShards(t *testing.T, options Options, count int) (dirs []string) {
	root := t.TempDir()
	for shard := range count {
		options.Dir, options.Shard, options.Shards = filepath.Join(root, strconv.Itoa(shard)), shard, count
		mustRun(t, options)
		dirs = append(dirs, options.Dir)
	}
	return dirs
}

func mustMerge(t *testing.T, dirs ...string) *summary {
	t.Helper()
	report, err := (Suite{}).Merge(t.TempDir(), dirs...)
	if err != nil {
		t.Fatal(err)
	}
	return &report.summary
}

func TestMergedShardsEqualOneCampaign(t *testing.T) {
	t.Parallel()
	options := failing(t.TempDir())
	options.SkipShrinking, options.shrinkBudget = false, 30_000
	whole, dirs := mustRun(t, options), runShards(t, options, 3)
	if whole.Runs != 14 || whole.FailedRuns < 3 || whole.FailedRuns == whole.Runs || whole.Rechecked == 0 {
		t.Fatalf("the campaign is too dull to compare:\n%s", whole)
	}
	merged := mustMerge(t, dirs[2], dirs[0], dirs[1])
	sameResults(t, merged, whole)
	for _, f := range whole.Findings {
		for _, name := range []string{scenarios.ScriptFile, scenarios.HistoryFile, originalFile} {
			if read(t, filepath.Join(merged.Dir, f.Dir, name)) != read(t, filepath.Join(whole.Dir, f.Dir, name)) {
				t.Errorf("%s/%s differs", f.Dir, name)
			}
		}
	}
	sameResults(t, mustMerge(t, mustMerge(t, dirs[0], dirs[2]).Dir, dirs[1]), whole)
}

func TestMergeNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	dirs := runShards(t, small("", 3), 3)
	edited := func(old, text string) string {
		dir := t.TempDir()
		state := strings.Replace(read(t, filepath.Join(dirs[1], stateFile)), old, text, 1)
		if err := os.WriteFile(filepath.Join(dir, stateFile), []byte(state), 0o666); err != nil {
			t.Fatal(err)
		}
		return dir
	}
	for _, test := range []struct {
		more []string
		runs int
		want string
	}{
		{nil, 2, "missing: shard 1/3"},
		{[]string{dirs[1], edited("", "")}, 3, ") is repeated, as " + dirs[1]},
		{[]string{edited(`"build":"`, `"build":"other-`)}, 2, ") is from another build, other-"},
		{[]string{edited(`"last_seed":"3"`, `"last_seed":"4"`)}, 2, ") is from another campaign"},
		{[]string{edited(`"finished":true`, `"finished":false`)}, 3, ") is unfinished"},
		{[]string{edited(`"totals"`, `"tot`)}, 2, "is damaged"},
		{[]string{t.TempDir()}, 2, "holds no campaign"},
	} {
		report := mustMerge(t, append(test.more, dirs[0], dirs[2])...)
		mentions(t, strings.Join(report.Problems, "\n"), test.want, "shard 1/3")
		if report.Runs < 3 && (report.Finished || report.Verdict == checker.OK) {
			t.Errorf("%s: without a shard, finished is %v and the verdict %s", test.want, report.Finished, report.Verdict)
		}
		if report.Runs != test.runs {
			t.Errorf("%s: %d runs, want %d", test.want, report.Runs, test.runs)
		}
	}
	if _, err := (Suite{}).Merge(dirs[0], dirs...); err == nil {
		t.Error("merged into one of the shards")
	}
}

func TestCorpusIsPooledAndOutlivesItsBuild(t *testing.T) {
	t.Parallel()
	options := small("", 0)
	options.Seeds, options.Guided, options.Jobs, options.CPU = nil, true, 1, 100*time.Millisecond
	// CPU time buys a number of runs that differs between machines.
	untilBranches := func(o Options) (report *summary) {
		for report = mustRun(t, o); report.Branches < 3; report = mustRun(t, o) {
			if report.Runs > 10*warmUpRuns {
				t.Fatalf("no branches:\n%s", report)
			}
		}
		return report
	}
	var shards []*summary
	for options.Shard = range 2 {
		options.Dir, options.Shards = t.TempDir(), 2
		shards = append(shards, untilBranches(options))
	}
	merged := mustMerge(t, shards[0].Dir, shards[1].Dir)
	if merged.Features <= max(shards[0].Features, shards[1].Features) || merged.FailedRuns > 0 {
		t.Errorf("pooled from %d and %d features:\n%s", shards[0].Features, shards[1].Features, merged)
	}

	s, err := readState(merged.Dir)
	if err != nil {
		t.Fatal(err)
	}
	s.Build = "tomorrow's"
	if corpus, err := poolCorpora(s, merged.Dir); err != nil || len(corpus.Misses) < 10 {
		t.Errorf("another build has %d near misses, error %v", len(corpus.Misses), err)
	}
	s.Plan.Settings = nil
	if corpus, _ := poolCorpora(s, merged.Dir); len(corpus.Misses) > 0 {
		t.Error("a campaign with other settings took the corpus")
	}
}

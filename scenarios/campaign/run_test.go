package campaign

import (
	"bufio"
	"context"
	"encoding/xml"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/simtest"
)

func TestDisastersAreFindingsAndTheSearchGoesOn(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	options := small(dir, 7, plantDisasters)
	options.SkipShrinking, options.Limits = true, Limits{Spin: 500 * time.Millisecond, MemoryMiB: 200}
	report := mustRun(t, options)
	if report.Runs != 7 || report.FailedRuns != 4 || len(report.Findings) != 4 {
		t.Fatal(report)
	}
	for i, want := range [][]string{
		{"process/spin", "campaign.spin"},
		{"process/out-of-memory", "campaign.leak"},
		{"process/crash: fatal error: stack overflow", "campaign.recurse"},
		{"assertions/assertion", "campaign.plant"},
	} {
		f := report.Findings[i]
		mentions(t, f.Signature+f.Explanation, want...)
		mentions(t, read(t, filepath.Join(dir, f.Dir, scenarios.ScriptFile)), "\nseed "+strconv.Itoa(i+2)+"\n")
		if !f.Confirmed || f.Seed != uint64(i+2) {
			t.Errorf("%s: confirmed %v", f, f.Confirmed)
		}
	}

	// The panic's text is hostile to every format.
	if page := read(t, filepath.Join(dir, indexFile)); strings.Contains(page, "<script") || !strings.Contains(page, "&lt;script&gt;alert") {
		t.Error("the page does not keep the text as text")
	}
	mentions(t, read(t, filepath.Join(dir, markdownFile)), `\<script\>`, `\[link\]`, "\n````\n")
	var junit struct {
		Suite junitSuite `xml:"testsuite"`
	}
	if err := xml.Unmarshal([]byte(read(t, filepath.Join(dir, junitFile))), &junit); err != nil || junit.Suite.Failures != 5 || junit.Suite.Tests != 6 {
		t.Errorf("JUnit: %v, %+v", err, junit)
	}
}

func TestMapOrderIsReportedWithItsFirstDifferingEvent(t *testing.T) {
	t.Parallel()
	options := small(t.TempDir(), 3, plantMapOrder, "fault-count=0")
	options.RecheckEvery = 1
	report := mustRun(t, options)
	if len(report.Findings) != 1 || report.Findings[0].Signature != "determinism/mismatch" || report.Findings[0].Divergence == nil {
		t.Fatal(report)
	}
	// The plant sleeps for up to 50 ms, and its waking takes an event from the others.
	d := report.Findings[0].Divergence
	at, err := time.ParseDuration(strings.Fields(min(d.A, d.B))[0])
	if err != nil || at < plantedAt || at > plantedAt+100*time.Millisecond {
		t.Errorf("the runs part at %v (%v), expected just after %v:\n%s", at, err, plantedAt, d)
	}
	mentions(t, report.String(), "first differ at event "+strconv.FormatUint(d.Event, 10))

	options.Dir, options.Settings = t.TempDir(), small("", 0).Settings
	if clean := mustRun(t, options); clean.Verdict != checker.OK || clean.Rechecked != 3 {
		t.Error(clean)
	}
}

func TestResumesAfterKillAndInterrupt(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	victim := exec.CommandContext(t.Context(), os.Args[0])
	victim.Env = append(os.Environ(), victimKey+"="+dir)
	news, _ := victim.StdoutPipe()
	if err := victim.Start(); err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(news).ReadString('\n')
	if _, err := Run(t.Context(), failing(dir)); err == nil || !strings.Contains(err.Error(), "another campaign is using") {
		t.Errorf("two campaigns in one folder: %v", err)
	}
	_, _ = victim.Process.Kill(), victim.Wait()
	left, err := readState(dir)
	if err != nil || len(left.Findings) != 1 || left.Finished {
		t.Fatalf("after %q the folder holds %+v, %v", line, left, err)
	}
	mentions(t, line, left.Findings[0].Signature)

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	options := failing(dir)
	options.OnNews = func(string) { interrupt() }
	partial, err := Run(ctx, options)
	if err != nil || partial.Finished || len(partial.summary.Findings) != 1 {
		t.Fatal(partial, err)
	}
	mentions(t, read(t, filepath.Join(dir, partial.summary.Findings[0].Dir, scenarios.ScriptFile)), "read_uncommitted")

	sameResults(t, mustRun(t, failing(dir)), mustRun(t, failing(t.TempDir())))
}

func TestLimitsAndLaterCampaignsInOneFolder(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	options := small(dir, 0)
	options.Seeds, options.FirstSeed, options.CPU, options.Jobs = nil, 100, time.Nanosecond, 1
	if first := mustRun(t, options); first.Runs != 1 || !first.Finished {
		t.Fatal(first)
	}
	options.CPU = 100 * time.Millisecond
	more := mustRun(t, options)
	if more.Runs < 2 || more.CPUSeconds < 0.1 {
		t.Error(more)
	}

	options = failing(dir)
	options.StopAtFirst, options.Jobs = true, 1
	report := mustRun(t, options)
	if report.FailedRuns != 1 || report.FirstFinding.Runs != report.Runs || report.FirstFinding.CPUSeconds <= 0 {
		t.Error(report)
	}
	if earlier, err := readState(filepath.Join(dir, earlierDir, "1")); err != nil || earlier.sum().runs() != more.Runs {
		t.Errorf("the earlier campaign: %+v, %v", earlier, err)
	}
}

func TestFilesThatAreNotOursAreLeftAlone(t *testing.T) {
	for _, test := range []struct{ file, content, want string }{
		{indexFile, "my page", "belongs to no campaign"},
		{stateFile, `{"version":1,"plan":`, "is damaged"},
		{stateFile, `{"version":1}`, "is damaged"},
		{stateFile, `{"version":2}`, "expected version 1"},
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, test.file)
		if err := os.WriteFile(path, []byte(test.content), 0o666); err != nil {
			t.Fatal(err)
		}
		if _, err := Run(t.Context(), small(dir, 1)); err == nil || !strings.Contains(err.Error(), test.want) || read(t, path) != test.content {
			t.Errorf("%s: got %v, want %q", test.content, err, test.want)
		}
	}
}

func TestShrunkScriptIsARegressionTest(t *testing.T) {
	t.Parallel()
	options := small(t.TempDir(), 20, "isolation=read_uncommitted", "transactions=20", "abort-percent=30", "fault-count=6")
	options.StopAtFirst, options.Jobs, options.shrinkBudget = true, 1, 400_000
	f := mustRun(t, options).Findings[0]
	if f.Shrunk == nil || f.Shrunk.Faults > 3 || f.Shrunk.Transactions > 10 || !f.Confirmed {
		t.Fatalf("%s: %s", f, f.status())
	}
	saved := read(t, filepath.Join(options.Dir, f.Dir, scenarios.ScriptFile))
	if result := simtest.Script(t, saved+"expect violation "+f.Kind+"\n"); result.Stale != "" || result.Signature != f.Signature {
		t.Errorf("replayed as %s: %s", result.Signature, result.Stale)
	}

	original, err := faults.ParseFile(filepath.Join(options.Dir, f.Dir, originalFile))
	if err != nil {
		t.Fatal(err)
	}
	if again, err := (Suite{}).Shrink(t.Context(), original, ShrinkOptions{Budget: options.shrinkBudget}); err != nil || again.Script.String() != saved {
		t.Errorf("shrinking again gave %+v, %v", again, err)
	}
	original.Set("isolation", "read_committed")
	if _, err := (Suite{}).Shrink(t.Context(), original, ShrinkOptions{}); !errors.Is(err, faults.ErrPasses) {
		t.Errorf("shrinking a script that passes: %v", err)
	}
}

func TestShrinksAScriptThatCrashesItsProcess(t *testing.T) {
	t.Parallel()
	script, err := faults.Parse("crash", strings.NewReader(
		"version 1\nscenario append\nset heal-seconds 103\nset transactions 4\nat 1s: reset all\nat 2s: kill node 1 for 1s\nat 3s: reset all\n"))
	if err != nil {
		t.Fatal(err)
	}
	shrunk, err := (Suite{}).Shrink(t.Context(), script, ShrinkOptions{Budget: 30_000})
	if err != nil || shrunk.Kind != "crash" || len(shrunk.Script.Faults) != 1 {
		t.Errorf("%+v, %v", shrunk, err)
	}
}

func TestSeedsThatALimitCutsOffAreCounted(t *testing.T) {
	t.Parallel()
	options := small(t.TempDir(), 100)
	options.Scenarios, options.CPU, options.Jobs, options.Shard, options.Shards = []string{"pipeline"}, time.Nanosecond, 1, 1, 3
	for _, report := range []*summary{mustRun(t, options), mustMerge(t, options.Dir)} {
		if report.Runs != 1 || report.RunsLeft != 32 {
			t.Errorf("made %d runs and left %d, want 1 and 32", report.Runs, report.RunsLeft)
		}
		mentions(t, report.String(), "left 32 of their runs unmade")
	}
}

func TestResumingRestoresADeletedFinding(t *testing.T) {
	t.Parallel()
	options := failing(t.TempDir())
	options.StopAtFirst, options.Jobs = true, 1
	found := mustRun(t, options).Findings[0]
	if err := os.RemoveAll(filepath.Join(options.Dir, findingsDir)); err != nil || !found.HasReport {
		t.Fatal(found, err)
	}
	if again := mustRun(t, options); strings.Contains(again.String(), "report: ") {
		t.Errorf("it names a report that is gone:\n%s", again)
	}
	if script := read(t, filepath.Join(options.Dir, found.Dir, scenarios.ScriptFile)); script != found.ScriptText {
		t.Errorf("the script is now:\n%s", script)
	}
}

package scenarios_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/shell"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/cluster"
)

// small is a script of a few transactions, with more lines added.
func small(t testing.TB, lines ...string) *faults.Script {
	t.Helper()
	const header = "version 1\nset nodes 3\nset transactions 12\nset work-seconds 4\n"
	script, err := faults.Parse("small.sim", strings.NewReader(header+strings.Join(lines, "\n")))
	if err != nil {
		t.Fatal(err)
	}
	return script
}

func TestTracingShowsTheRunAndDoesNotChangeIt(t *testing.T) {
	script := small(t, "on txn.prepared 2: kill coordinator for 1s", "on request EndTxn 4: hold for 280ms")
	var trace bytes.Buffer
	traced, err := scenarios.Run(script, scenarios.Options{Trace: &trace})
	if err != nil {
		t.Fatal(err)
	}
	if plain := run(t, script); plain.Digest != traced.Digest || plain.Events != traced.Events {
		t.Errorf("traced: %v, %d events\nplain: %v, %d events", traced, traced.Events, plain, plain.Events)
	}
	for _, want := range []string{"Commit=true", "reply EndTxn", "leader group=", "probe txn.prepared 2", "kill coordinator for 1s  [node", "LATE request EndTxn", "heal"} {
		if !strings.Contains(trace.String(), want) {
			t.Errorf("the trace lacks %q", want)
		}
	}
	if strings.Contains(trace.String(), "undecodable") {
		t.Error("the trace has a message that it could not decode")
	}
}

func TestEveryKindOfFaultFires(t *testing.T) {
	t.Parallel()
	for _, kind := range scenarios.List().Faults {
		if kind.Name == string(faults.LoseWrite) {
			continue // our client writes at acks=all, so package apptest tests it
		}
		result := run(t, generate(t, "pipeline", 1, "fault-kinds="+kind.Name, "fault-count=6", "transactions=16", "work-seconds=5", "nodes=3"))
		if result.Faults[kind.Name] == 0 || result.Verdict != checker.OK {
			t.Errorf("%s: fired %v: %v\n%s", kind.Name, result.Faults, result, result.Explain())
		}
	}
}

func TestReseedBranchesARun(t *testing.T) {
	state := func(event uint64, lines ...string) string {
		var trace strings.Builder
		text, err := scenarios.Suite{}.Inspect(small(t, lines...), scenarios.Options{Trace: &trace}, event)
		if err != nil {
			t.Fatal(err)
		}
		return trace.String() + text
	}
	const branch = "at event 1500: reseed 5"
	if state(1499) != state(1499, branch) {
		t.Error("the runs differ before the branch")
	}
	if run(t, small(t)).Digest == run(t, small(t, branch)).Digest {
		t.Error("the runs are equal after the branch")
	}
}

func TestSavedRunReplaysAndChecks(t *testing.T) {
	result := run(t, small(t, "set isolation read_uncommitted", "set abort-percent 50", "at 2s: kill leader for 1s"))
	dir := filepath.Join(t.TempDir(), "run")
	if err := result.Save(dir); err != nil || result.Verdict != checker.Violated {
		t.Fatal(result, err)
	}
	script, err := faults.ParseFile(filepath.Join(dir, scenarios.ScriptFile))
	if err != nil {
		t.Fatal(err)
	}
	if again := run(t, script); again.Digest != result.Digest || again.Stale != "" || again.Signature != result.Signature {
		t.Errorf("replayed as %v (%s), want %v", again, again.Stale, result)
	}
	script.Faults = nil
	if edited := run(t, script); !strings.Contains(edited.Stale, result.Digest) {
		t.Errorf("an edited script is stale by %q", edited.Stale)
	}
	history, err := model.ReadFile(filepath.Join(dir, scenarios.HistoryFile))
	if err != nil {
		t.Fatal(err)
	}
	if checked, err := checker.Check(history, checker.Options{}); err != nil || !reflect.DeepEqual(checked.Violations, result.Violations) {
		t.Errorf("the saved history gives %+v, %v", checked, err)
	}
	if page, err := os.ReadFile(filepath.Join(dir, scenarios.ReportFile)); err != nil || !bytes.Contains(page, []byte("kill leader for 1s")) {
		t.Errorf("the report lacks the fault: %v", err)
	}
}

func TestRunsThatCannotEndAreStuck(t *testing.T) {
	for name, script := range map[string]*faults.Script{
		"budget of 3000 events": small(t, "set event-budget 3000"),
		// No reply can come in time.
		"had not finished": small(t, "set heal-seconds 1", "set net-latency-us 50000", "set request-timeout-ms 50"),
		// Nor can a node's.
		"possible cause: tick-ms": small(t, "set heal-seconds 1", "set net-latency-us 50000", "set request-timeout-ms 2000",
			"set txn-timeout-ms 5000", "set tick-ms 10", "set election-ticks 4"),
	} {
		result := run(t, script)
		if result.Verdict != checker.Violated || result.Violations[0].Kind != checker.Stuck || !strings.Contains(result.Explain(), name) {
			t.Errorf("%s: %v\n%s", name, result, result.Explain())
		}
	}
}

func TestSittingOutALongTimeoutIsNotStuck(t *testing.T) {
	result := run(t, small(t, "set heal-seconds 20", "set request-timeout-ms 60000", "on reply Produce 3: drop for 1s", "at 1s: power-off all for 1s"))
	if result.Verdict != checker.OK || result.SimSeconds < 60 {
		t.Errorf("%v\n%s", result, result.Explain())
	}
}

func TestRotThatASlowScrubHasNotReachedIsNotStuck(t *testing.T) {
	replaced := 0
	for seed := 0; seed < 12 && replaced == 0; seed++ {
		result := run(t, small(t, fmt.Sprint("seed ", seed), "set cleanup-interval-ms 86400000", "set heal-seconds 20", "at 5s: rot follower"))
		if result.Verdict != checker.OK {
			t.Errorf("%v\n%s", result, result.Explain())
		}
		if result.SimSeconds > 30 {
			replaced++
		}
	}
	if replaced == 0 {
		t.Error("no run waited for the scrub")
	}
}

// Settings repeat limits that the broker has too.
func TestTheLeastOfEachSizeRuns(t *testing.T) {
	var lines []string
	for _, s := range scenarios.List().Settings {
		if least, _, _ := strings.Cut(s.Allowed, ".."); strings.HasSuffix(s.Name, "-bytes") && slices.Contains(s.Scenarios, "pipeline") {
			lines = append(lines, "set "+s.Name+" "+least)
		}
	}
	if result := run(t, small(t, lines...)); result.Verdict != checker.OK || len(lines) == 0 {
		t.Errorf("%q: %v\n%s", lines, result, result.Explain())
	}
}

func TestUnmet(t *testing.T) {
	for lines, want := range map[string]string{
		"at 1s: reset all":                                "",
		"on txn.prepared 999: kill this":                  `small.sim: line 5: never fired: "on txn.prepared 999: kill this": that happened only`,
		"on txn.prepared 999: kill this (optional)":       "",
		"expect violation":                                `expected "violation", got "ok"`,
		"set event-budget 9":                              `expected "ok", got "violation stuck"`,
		"set event-budget 9\nexpect violation":            "",
		"set event-budget 9\nexpect violation lost stuck": "",
		"set event-budget 9\nexpect violation lost":       `expected "violation lost", got "violation stuck"`,
	} {
		if got := strings.Join(run(t, small(t, lines)).Unmet(), "\n"); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%q: got %q, want %q", lines, got, want)
		}
	}
}

func TestBadScriptsNameTheirLine(t *testing.T) {
	for line, want := range map[string]string{
		"scenario nope":                 "expected one of pipeline, fencing",
		"set nope 1":                    `no setting "nope"; expected one of`,
		"set fsync maybe":               "expected one of on, off",
		"set tick-ms 0":                 "expected a whole number from 10",
		"set fault-kinds kill,nope":     `has "nope", expected all, none`,
		"pinned 99":                     "expected at most",
		"at 1s: kill node 4":            "expected 1 to 3",
		"on txn.prepard: kill this":     "txn.prepared",
		"on raft.voted: stall for 1s":   "cannot wait at raft.voted",
		"at 1s: block node 1 to node 9": "no node 9",
	} {
		_, err := scenarios.Run(small(t, line), scenarios.Options{})
		if err == nil || !strings.HasPrefix(err.Error(), "small.sim: line 5: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want line 5 and %s", line, err, want)
		}
	}
}

func TestAShellReadsTheReplayCommandBack(t *testing.T) {
	for file, want := range map[string]string{
		"out/a-7/script.sim": "out/a-7/script.sim",
		"it's $(here).sim":   "it's $(here).sim",
		"-x.sim":             "./-x.sim",
	} {
		command := scenarios.Suite{}.ReplayCommand(file)
		words, err := shell.Fields(command, nil)
		if err != nil || !slices.Equal(words, []string{"oncesim", "run", want}) {
			t.Errorf("%s reads as %q: %v", command, words, err)
		}
	}
}

func Example() {
	script, err := faults.Parse("example", strings.NewReader(`
		version 1
		scenario pipeline
		seed 7
		on txn.prepared 3: kill coordinator for 2s
	`))
	if err != nil {
		fmt.Println(err)
		return
	}
	result, err := scenarios.Run(script, scenarios.Options{})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(result.Verdict, result.Faults, result.Probes[cluster.LeaderKilledMidTxn])
	// Output: ok map[kill:1] 1
}

func TestListsMayHaveSpacesAroundCommas(t *testing.T) {
	fromFlag, err := scenarios.Generate("pipeline", 1, faults.Setting{Name: "fault-kinds", Value: "kill , Pause"})
	if err != nil {
		t.Fatal(err)
	}
	for _, script := range []*faults.Script{fromFlag, small(t, "set fault-kinds kill, pause")} {
		if kinds, _ := script.Get("fault-kinds"); kinds != "kill,pause" {
			t.Errorf("got %q", kinds)
		}
	}
}

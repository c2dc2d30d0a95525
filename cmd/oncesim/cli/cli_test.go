package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/oncesim/oncesim/scenarios"
)

const (
	quick  = " --set transactions=10 --set work-seconds=3 --set nodes=3"
	unsafe = " --set isolation=read_uncommitted --set abort-percent=60"
)

// oncesim runs a command line, and demands an exit code.
func oncesim(t *testing.T, wantCode int, line string) (stdout, stderr string) {
	t.Helper()
	var out, errOut strings.Builder
	if code := execute(scenarios.Suite{}, strings.Fields(line), &out, &errOut); code != wantCode {
		t.Fatalf("oncesim %s: exit code %d, want %d\n%s%s", line, code, wantCode, &out, &errOut)
	}
	return out.String(), errOut.String()
}

func mentions(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%.3000s", part, text)
		}
	}
}

func write(t *testing.T, name, text string) {
	t.Helper()
	if err := os.WriteFile(name, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func jsonLines(t *testing.T, text string) (objects []map[string]any) {
	t.Helper()
	for line := range strings.Lines(text) {
		var object map[string]any
		if err := json.Unmarshal([]byte(line), &object); err != nil {
			t.Fatalf("%v: %s", err, line)
		}
		objects = append(objects, object)
	}
	return objects
}

func TestSeedsThatPassLeaveOnlyASummary(t *testing.T) {
	t.Chdir(t.TempDir())
	out, _ := oncesim(t, 0, "run --seeds 1..3"+quick)
	mentions(t, out, "pipeline seed 3: ok", "3 runs: 3 ok", "median run", "killed a leader", "faults never fired")
	if files, _ := os.ReadDir("."); len(files) > 0 {
		t.Errorf("left %v", files)
	}
}

func TestAScriptGivesItsSeedsDigest(t *testing.T) {
	t.Chdir(t.TempDir())
	script, _ := oncesim(t, 0, "script --scenario changelog --seed 5"+quick)
	write(t, "five.sim", script)
	bySeed, _ := oncesim(t, 0, "run --json --jobs 2 --scenario changelog --seeds 4..5"+quick)
	byFile, _ := oncesim(t, 0, "run --json --trace five.sim")
	seeds, file := jsonLines(t, bySeed), jsonLines(t, byFile)
	if len(seeds) != 2 || seeds[1]["seed"] != "5" || seeds[1]["digest"] != file[0]["digest"] {
		t.Errorf("seeds gave\n%sand the script\n%s", bySeed, byFile)
	}
	for _, field := range strings.Fields("scenario verdict sim_seconds events txns faults probes checks") {
		if file[0][field] == nil {
			t.Errorf("no %s in %s", field, byFile)
		}
	}
}

func TestAViolationIsExplainedSavedAndReplayed(t *testing.T) {
	t.Chdir(t.TempDir())
	dir := filepath.Join("oncesim-out", "pipeline-2")
	script, history := filepath.Join(dir, "script.sim"), filepath.Join(dir, "history.jsonl")
	out, _ := oncesim(t, 1, "run --seed 2"+quick+unsafe)
	mentions(t, out, "aborted-read", "promise:", "replay: oncesim run "+script)
	if lines := strings.Count(out, "\n"); lines > 24 {
		t.Errorf("%d lines do not fit a screen:\n%s", lines, out)
	}
	mentions(t, read(t, filepath.Join(dir, "report.html")), "aborted-read")
	if again, _ := oncesim(t, 1, "run "+script); again != out {
		t.Errorf("replayed as\n%swant\n%s", again, out)
	}
	out, _ = oncesim(t, 1, "check --json --report page.html "+history)
	mentions(t, out, `"seed":"2"`, `"kind":"aborted-read"`)
	mentions(t, read(t, "page.html"), "aborted-read", "oncesim check "+history)

	edited := read(t, script) + "at 1s: reset all\non txn.prepared 9999: kill this\n"
	write(t, script, edited)
	_, warnings := oncesim(t, 1, "run "+script)
	mentions(t, warnings, "no longer replays", "never fired")
	if read(t, script) != edited {
		t.Error("running an edited script overwrote it")
	}
}

func TestRunHoldsAScriptToItsWord(t *testing.T) {
	t.Chdir(t.TempDir())
	const never, stuck = "on txn.prepared 999: kill this", "set event-budget 9\n"
	for _, c := range []struct {
		lines string
		code  int
		says  string
	}{
		{"expect violation", 4, `line 5: expected "violation", got "ok"`},
		{stuck + "expect violation stuck", 1, "violation (stuck)"},
		{stuck + "expect violation lost", 4, `got "violation stuck"`},
		{stuck + "expect ok", 1, `expected "ok"`},
		{never, 3, "undecided (faults): s.sim: line 5: never fired"},
		{never + " (optional)", 0, "faults=0/1"},
		{"pinned 4\n" + never, 0, "warning: s.sim: line 6: never fired"},
		{"at 1s: kill leader order/0", 2, `no topic "order"; expected one of orders, shipments`},
		{"at 1s: kill leader orders/1", 2, "orders has no partition 1; expected 0 to 0"},
		{"at 1s: block any to client wroker-1", 2, "worker-1"},
		{"at 1s: reset leader __transaction_state/0\nat 1s: reset client worker-1", 0, "faults=2/2"},
	} {
		write(t, "s.sim", "version 1\nset transactions 3\nset work-seconds 1\nset partitions 1\n"+c.lines)
		stdout, stderr := oncesim(t, c.code, "run s.sim --report --out out")
		mentions(t, stdout+stderr, c.says)
		if _, replay, saved := strings.Cut(stdout, "replay: oncesim "); saved && strings.Contains(c.lines, never) {
			replay, _, _ = strings.Cut(replay, "\n")
			oncesim(t, c.code, replay)
		}
	}

	seeded, _ := oncesim(t, 0, "script --set transactions=3 --set work-seconds=1 --set fault-count=20 --set fault-kinds=stall")
	write(t, "s.sim", seeded)
	stdout, _ := oncesim(t, 0, "run s.sim --json")
	mentions(t, stdout, `"unfired":`)
	write(t, "s.sim", seeded+never)
	oncesim(t, 3, "run s.sim")
}

func TestCheckExitCodes(t *testing.T) {
	t.Chdir(t.TempDir())
	oncesim(t, 0, "run --seed 1 --report --out saved"+quick)
	const history = "saved/pipeline-1/history.jsonl"
	oncesim(t, 0, "check "+history)
	out, _ := oncesim(t, 3, "check --budget 1 "+history)
	mentions(t, out, "undecided (")
	oncesim(t, 2, "check --report "+history+" "+history)

	lines := strings.SplitAfter(read(t, history), "\n")
	write(t, "short.jsonl", strings.Join(lines[:len(lines)/2], ""))
	write(t, "empty.jsonl", "")
	oncesim(t, 2, "check short.jsonl")
	oncesim(t, 2, "check empty.jsonl")
}

func TestStopAt(t *testing.T) {
	out, _ := oncesim(t, 0, "run --seed 1 --set fault-kinds=none --stop-at 2000"+quick)
	mentions(t, out, "after event 2000", "node3: up", "__transaction_state/0")
}

func TestBadInputExitsWithTwo(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "bad.sim", "version 1\n\nat 4: kill node 1\n")
	write(t, "good.sim", "version 1\n")
	write(t, "typo.sim", "version 1\nexpect violation aborted-raed\n")
	for line, want := range map[string]string{
		"run bad.sim":                            "bad.sim: line 3: expected a time",
		"run missing.sim":                        "missing.sim",
		"run .":                                  "is a directory",
		"run good.sim --scenario append":         "is a script for pipeline",
		"run --seeds 9..1":                       "lower seed first",
		"run --seeds 1-9":                        "such as 1..50",
		"run --seed -1":                          "whole number",
		"run --seed 1 --seeds 1..2":              "expected --seed or --seeds, not both",
		"run --jobs 0":                           "--jobs",
		"run --scenario nope":                    "expected one of pipeline",
		"run --set nodes":                        "KEY=VALUE",
		"run --set nodes=2":                      "expected one of 1, 3, 4",
		"run --stop-at 5":                        "needs one run",
		"run --seed 1 --stop-at 9999999" + quick: "the run ends at event",
		"run --seed 1 --report --out good.sim" + quick: "good.sim",
		"script --set nope=1":                          `no setting "nope"`,
		"check":                                        "one history file",
		"check x --profile lax":                        "kafka or strict",
		"list nope":                                    "expected some of scenarios, settings",
		"run typo.sim":                                 `typo.sim: line 2: unknown kind of violation "aborted-raed"`,
		"run --out good.sim/runs":                      "good.sim is a file",
		"run --out=":                                   "--out: expected a folder",
		"merge a --out=":                               "--out: expected a folder",
		"run 7":                                        "or --seeds 7",
		"run append":                                   "or --scenario append",
		"run a b":                                      "expected one script file",
		"run --json --stop-at 1":                       "not both",
		"script 7":                                     "such as --seed 7",
		"campaign --for 10":                            "--for: expected a time with its unit",
		"serve --checkpoint-bytes 16MiB":               "expected a whole number",
		"completion bsh":                               "bash, zsh",
		"help nope":                                    "unknown command",
		"version":                                      "--version",
		"test":                                         "in no Go module",
		"nope":                                         "unknown command",
	} {
		_, stderr := oncesim(t, 2, line)
		mentions(t, stderr, want)
	}
}

func TestListHelpAndCompletion(t *testing.T) {
	for line, want := range map[string][]string{
		"list":                                   {"wordcount", "late-requests", "power-off TARGET", "txn.prepared", "leader-killed-mid-txn"},
		"list --json faults":                     {`{"faults":[{"name":"kill"`},
		"--version":                              {"oncesim version " + scenarios.Build(), "devel/"},
		"help run":                               {"--stop-at"},
		"completion --help":                      {"Examples:"},
		"__complete verify --sasl P":             {"PLAIN"},
		"__complete list faults t":               {"targets"},
		"__complete run --set fault-kinds=kill,": {"fault-kinds=kill,pause"},
		"run --help":                             {"Examples:"},
		"completion bash":                        {"__start_oncesim"},
		"__complete run --scenario word":         {"wordcount"},
		"__complete run --set fsync=":            {"fsync=off"},
	} {
		out, _ := oncesim(t, 0, line)
		mentions(t, out, want...)
	}
}

func TestAUsersHistoryIsNotOverwritten(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.Mkdir("pipeline-1", 0o777); err != nil {
		t.Fatal(err)
	}
	write(t, "pipeline-1/history.jsonl", "mine")
	out, _ := oncesim(t, 0, "run --seed 1 --report --out ."+quick)
	if mentions(t, out, "pipeline-1.2"); read(t, "pipeline-1/history.jsonl") != "mine" {
		t.Error("the history was overwritten")
	}
}

func TestTestRefusesBadSeeds(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("ONCESIM_SEEDS", "5..1")
	_, stderr := oncesim(t, 2, "test")
	mentions(t, stderr, "ONCESIM_SEEDS: expected the lower seed first")
}

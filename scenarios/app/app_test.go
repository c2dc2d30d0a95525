//go:build unix

package app_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/app"
	"github.com/oncesim/oncesim/scenarios/cluster"
	"github.com/oncesim/oncesim/scenarios/internal/loopback"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// options are for a short run of this binary, as the program with a flaw.
func options(t *testing.T, flaw string, settings ...string) app.Options {
	var lines strings.Builder
	for i := range 12 {
		fmt.Fprintf(&lines, `{"key":"k%d","value":"v%d"}`+"\n", i%2, i)
	}
	path := filepath.Join(t.TempDir(), "in.jsonl")
	if err := os.WriteFile(path, []byte(lines.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	quick := []string{
		"transactions=4", "work-seconds=1", "settle-seconds=1", "workers=1", "partitions=1",
		"evict-after-ms=50", "restart-delay-ms=10", "net-latency-us=100", "disk-latency-us=100",
	}
	return app.Options{
		Command: []string{os.Args[0], "program", flaw}, Inputs: []string{"in=" + path}, Outputs: []string{"out=all"},
		Settings: must(scenarios.ParseSettings(append(quick, settings...)...))(t), Jobs: 2,
	}
}

func runScript(t *testing.T, o app.Options, lines string) (*app.Test, *app.Result, error) {
	t.Helper()
	test := must(app.New(t.Context(), o))(t)
	script := must(test.Suite().Parse("test.sim", strings.NewReader("version 1\n"+lines)))(t)
	for _, s := range o.Settings {
		script.Set(s.Name, s.Value)
	}
	result, err := test.Run(script)
	return test, result, err
}

func expect(t *testing.T, result *app.Result, verdict checker.Verdict, texts ...string) {
	t.Helper()
	explanation := result.Explain()
	if result.Verdict != verdict {
		t.Fatalf("expected %s, got %v\n%s\n%s", verdict, result, explanation, result.Log)
	}
	for _, text := range texts {
		if !strings.Contains(explanation, text) {
			t.Errorf("expected %q in:\n%s", text, explanation)
		}
	}
}

func TestASeedKillsALeaderAndAnInstance(t *testing.T) {
	t.Parallel()
	o := options(t, "none", "partitions=2", "fault-kinds=kill", "fault-count=1")
	result := must(must(app.New(t.Context(), o))(t).Seed(1))(t)
	expect(t, result, checker.OK)
	if result.Probes[cluster.LeaderKilledMidTxn] == 0 || result.Starts < 2 || result.Txns.Aborted == 0 {
		t.Errorf("expected a leader and an instance to die in mid-transaction: %v", result)
	}
}

func TestStateOnTheHeapIsExplainedAndShrunk(t *testing.T) {
	t.Parallel()
	o := options(t, "heap")
	o.Outputs = []string{"out=last"}
	const kill = "on worker.committed 2: kill client for 10ms"
	test, result, err := runScript(t, o, kill+"\non request EndTxn 1: hold for 10ms")
	expect(t, must(result, err)(t), checker.Violated,
		`key "k0" has the last value "3", where a fault-free run has the last value "6"`, "worker-1.2", kill)

	test.Investigate(result, time.Hour)
	if result.FailedAgain != 2 || result.Shrunk == nil || result.Shrunk.Faults[0].String() != kill {
		t.Errorf("failed again %d times, and shrank to %v", result.FailedAgain, result.Shrunk)
	}
	dir := t.TempDir()
	if err := result.Save(dir); err != nil {
		t.Fatal(err)
	}
	report := must(os.ReadFile(filepath.Join(dir, scenarios.ReportFile)))(t)
	if !strings.Contains(string(report), "copying") {
		t.Error("expected the instances' logs in the report")
	}
}

func TestOutputOutsideATransactionNeedsAtLeastOnce(t *testing.T) {
	t.Parallel()
	const kill = "on worker.sent 5: kill client for 10ms"
	_, result, err := runScript(t, options(t, "no-transactions"), kill)
	expect(t, must(result, err)(t), checker.Violated, "wrote to out outside a transaction")
	_, result, err = runScript(t, options(t, "no-transactions", "guarantee=at-least-once"), kill)
	expect(t, must(result, err)(t), checker.OK)
}

func TestReadingUncommittedInputIsCaughtByDefault(t *testing.T) {
	t.Parallel()
	_, result, err := runScript(t, options(t, "uncommitted", "transactions=12"), "")
	expect(t, must(result, err)(t), checker.Violated, "aborted-read", "isolation.level=read_uncommitted")
}

func TestARuleThatFaultFreeRunsBreakIsRefused(t *testing.T) {
	t.Parallel()
	o := options(t, "clock")
	_, result, err := runScript(t, o, "")
	expect(t, must(result, err)(t), checker.Undecided, "Two runs without faults", "--ignore")

	o.Ignored = []string{"at"}
	_, result, err = runScript(t, o, "on txn.prepared 999: kill this (optional)")
	expect(t, must(result, err)(t), checker.Undecided, "1 of its 1 faults never fired")
}

func TestAJudgeAndAFixedAddress(t *testing.T) {
	t.Parallel()
	o := options(t, "heap")
	o.Listen = loopback.Address(loopback.Reserve(t))
	o.Command = append([]string{"env", "ONCESIM_BOOTSTRAP=" + o.Listen}, o.Command...)
	o.Outputs = []string{"out"}
	o.Judge = `grep -q '"key":"k0","value":"6"' "$ONCESIM_OUTPUT/out.jsonl" || { echo k0 is short; exit 1; }`
	_, result, err := runScript(t, o, "on worker.committed 2: restart client")
	expect(t, must(result, err)(t), checker.Violated, "k0 is short")
}

func TestAProgramThatDoesNotRunStopsTheTest(t *testing.T) {
	t.Parallel()
	o := options(t, "poison")
	if _, _, err := runScript(t, o, ""); err == nil || !strings.Contains(err.Error(), "crashes in a loop") ||
		!strings.Contains(err.Error(), "cannot digest v0") {
		t.Errorf("got %v", err)
	}
	o.Command = []string{"sh", "-c", "echo no class in $0; exit 7", "{instance}"}
	if _, _, err := runScript(t, o, ""); err == nil || !strings.Contains(err.Error(), "(exit status 7)") ||
		!strings.Contains(err.Error(), "no class in worker-") {
		t.Errorf("got %v", err)
	}
}

func TestBadOptionsSayWhatWasExpected(t *testing.T) {
	for want, change := range map[string]func(*app.Options){
		"expected the program after --": func(o *app.Options) { o.Command = nil },
		"without a shell":               func(o *app.Options) { o.Command = []string{"java -jar app.jar"} },
		"expected TOPIC=RULE":           func(o *app.Options) { o.Outputs = []string{"out=first"} },
		"expected --judge":              func(o *app.Options) { o.Outputs = []string{"out=judge"} },
		"is an output too":              func(o *app.Options) { o.Outputs = []string{"in=all"} },
		"expected a topic":              func(o *app.Options) { o.Outputs = []string{"../out=all"} },
		"expected TOPIC=FILE":           func(o *app.Options) { o.Inputs = []string{"in.txt"} },
		"with a topic of --output":      func(o *app.Options) { o.Ignored = []string{"other=at"} },
		"expected HOST:PORT":            func(o *app.Options) { o.Listen = "9092" },
	} {
		o := options(t, "none")
		change(&o)
		if _, err := app.New(t.Context(), o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("expected %q, got %v", want, err)
		}
	}
}

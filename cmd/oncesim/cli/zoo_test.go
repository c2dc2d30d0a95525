package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/shell"

	"github.com/oncesim/oncesim/cmd/oncesim/internal/zoo"
	"github.com/oncesim/oncesim/scenarios/simtest"
)

func TestTheRotationReachesEveryBug(t *testing.T) {
	all, _ := oncesim(t, 0, "zoo --list --json")
	var turns strings.Builder
	for turn := 100; turn < 100+strings.Count(all, "\n")/3+1; turn++ {
		few, _ := oncesim(t, 0, fmt.Sprint("zoo --list --json --rotate 3 --turn ", turn))
		if strings.Count(few, "\n") != 3 {
			t.Fatalf("turn %d has:\n%s", turn, few)
		}
		turns.WriteString(few)
	}
	mentions(t, turns.String(), strings.Split(all, "\n")...)
}

func TestTheReplayOfABugQuotesItsPaths(t *testing.T) {
	var r zoo.Result
	r.Found, r.Overlay, r.Script = true, "$HOME/overlay.json", "`it's`/script.sim"
	_, command, _ := strings.Cut(summarizeZoo([]zoo.Result{r}), "go run ")
	command, _, _ = strings.Cut(command, "\n")
	words, err := shell.Fields(command, func(string) string { return "" })
	if want := []string{"-overlay", r.Overlay, "./cmd/oncesim", "run", r.Script}; err != nil || !slices.Equal(words, want) {
		t.Errorf("a shell reads %s as %q (%v), want %q", command, words, err, want)
	}
}

func TestZooSaysWhatItNeeds(t *testing.T) {
	dir := t.TempDir()
	notes, stale := filepath.Join(dir, "notes.diff"), filepath.Join(dir, "stale.diff")
	write(t, notes, "--- /dev/null\n+++ b/docs/notes.md\n@@ -0,0 +1 @@\n+A note.\n")
	write(t, stale, "--- a/broker/broker.go\n+++ b/broker/broker.go\n@@ -1 +1 @@\n-package gone\n+package broker\n")
	for line, want := range map[string]string{
		"zoo kafka-1":             `unknown name "kafka-1"`,
		"zoo --budget 0s":         "--budget: expected",
		"zoo --patch " + notes:    "nothing that is compiled",
		"zoo --patch " + stale:    "while searching for:\npackage gone",
		"zoo --patch zoo_test.go": "zoo_test.go: expected a unified diff",
	} {
		_, stderr := oncesim(t, 2, line)
		mentions(t, stderr, want)
	}
	t.Setenv("PATH", dir)
	for _, line := range []string{"zoo KAFKA-5376", "mutate --count 3"} {
		if _, stderr := oncesim(t, 2, line); !strings.Contains(stderr, "needs Go") || strings.Contains(stderr, "hunting") {
			t.Errorf("%s without Go printed %q", line, stderr)
		}
	}
	t.Chdir(dir)
	_, stderr := oncesim(t, 2, "zoo")
	mentions(t, stderr, "not in a checkout")
}

func TestAUsersDiffIsHunted(t *testing.T) {
	if os.Getenv("ONCESIM_ZOO") == "" {
		t.Skip("this builds oncesim twice; set ONCESIM_ZOO=1")
	}
	dir := t.TempDir()
	hunt := func(wantCode int, diff, budget string) (r zoo.Result) {
		write(t, filepath.Join(dir, "mine.diff"), strings.ReplaceAll(diff, "\n", "\r\n"))
		stdout, _ := oncesim(t, wantCode, fmt.Sprintf("zoo --json --budget %s --out %s --patch %s", budget, dir, filepath.Join(dir, "mine.diff")))
		if err := json.Unmarshal([]byte(stdout), &r); err != nil {
			t.Fatal(err)
		}
		return r
	}
	if r := hunt(1, read(t, "../../../faults/zoo/bugs/kafka-5376.patch"), "30s"); !r.Found || r.Name != "mine" || r.CaughtBy != "client" {
		t.Errorf("a bug gave %+v", r)
	}
	if r := hunt(0, "--- /dev/null\n+++ b/cmd/oncesim/idle.go\n@@ -0,0 +1 @@\n+package main\n", "1s"); r.Found || r.Runs == 0 {
		t.Errorf("a harmless diff gave %+v", r)
	}
}

// eachKnownBug runs a subtest for each bug of the zoo, with the path of its script.
func eachKnownBug(t *testing.T, test func(*testing.T, *zoo.Checkout, zoo.Bug, string)) {
	checkout, err := zoo.FindCheckout(".")
	if err != nil {
		t.Fatal(err)
	}
	bugs, err := checkout.Bugs()
	if err != nil {
		t.Fatal(err)
	}
	for _, bug := range bugs {
		t.Run(bug.Name, func(t *testing.T) { test(t, checkout, bug, "../../../faults/zoo/scripts/"+bug.Name+".sim") })
	}
}

// A script whose faults no longer fire, or that is undecided, guards nothing.
func TestTheScriptsOfKnownBugsPassWithoutThem(t *testing.T) {
	eachKnownBug(t, func(t *testing.T, _ *zoo.Checkout, _ zoo.Bug, path string) {
		t.Parallel()
		simtest.Script(t, read(t, path))
	})
}

func TestTheScriptsOfKnownBugsFailWithThem(t *testing.T) {
	if os.Getenv("ONCESIM_ZOO") == "" {
		t.Skip("this builds oncesim once for each bug; set ONCESIM_ZOO=1")
	}
	eachKnownBug(t, func(t *testing.T, checkout *zoo.Checkout, bug zoo.Bug, path string) {
		output, err := checkout.Replay(t.Context(), bug, path, t.TempDir())
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != int(exitViolation) {
			t.Errorf("want a violation, got %v; \"oncesim zoo %s --shrink\" makes a new script\n%s", err, bug.Name, output)
		}
	})
}

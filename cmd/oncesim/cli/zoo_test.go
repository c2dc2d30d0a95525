package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/cmd/oncesim/internal/zoo"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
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
	mentions(t, summarizeZoo([]zoo.Result{r}), "-overlay '$HOME/overlay.json' ./cmd/oncesim run '`it'\\''s`/script.sim'\n")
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

// With its bug patched in, each of these fails.
func TestTheScriptsOfKnownBugsPassWithoutThem(t *testing.T) {
	scripts, err := filepath.Glob("../../../faults/zoo/scripts/*.sim")
	if err != nil || len(scripts) == 0 {
		t.Fatalf("found %d scripts, %v", len(scripts), err)
	}
	for _, name := range scripts {
		script, err := faults.ParseFile(name)
		if err != nil {
			t.Fatal(err)
		}
		if result, err := scenarios.Run(script, scenarios.Options{}); err != nil || result.Verdict == checker.Violated {
			t.Errorf("%s: %v, %v", name, result, err)
		}
	}
}

package apptest

import (
	"flag"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/internal/seeded"
)

const (
	childVariable = "ONCESIM_SELFCHECK_CHILD"
	childMarker   = "oncesim self-check: "
)

func isChild() bool { return os.Getenv(childVariable) != "" }

// selfCheck runs the subtest t again in a fresh process, which has other
// addresses and no state from earlier runs, and demands the same result.
func (s *suite) selfCheck(t *testing.T, r *scenarios.Result, byDefault bool) {
	t.Helper()
	switch mode := os.Getenv("ONCESIM_SELFCHECK"); {
	case mode != "" && mode != "all" && mode != "off":
		t.Fatalf("ONCESIM_SELFCHECK is %q, expected all or off", mode)
	case !seeded.Runtime || mode == "off" || mode == "" && !byDefault:
		return
	}
	binary, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	child := exec.CommandContext(t.Context(), binary, childArguments(t.Name())...)
	child.Env = append(os.Environ(), childVariable+"=1", "ONCESIM_TRACE=")
	child.Dir = startDir
	output, err := child.CombinedOutput()
	_, again, ran := strings.Cut(string(output), childMarker)
	switch again, _, _ = strings.Cut(again, "\n"); {
	case !ran:
		t.Errorf("the self-check could not repeat this run in a fresh process (%v); ONCESIM_SELFCHECK=off skips it\n%s", err, output)
	case again != r.String():
		t.Errorf("this run does not replay:\n  here:               %s\n  in a fresh process: %s\n"+
			"Something outside the seed reaches the application: state left by an earlier run, a large map keyed by pointers, "+
			"a real socket or file. See \"What breaks replay\" in docs/applications.md; ONCESIM_SELFCHECK=off skips this check.", r, again)
	}
}

// childArguments selects one test, and keeps the flags that may shape its App.
func childArguments(test string) []string {
	args := []string{"-test.run=" + runPattern(test)}
	flag.Visit(func(f *flag.Flag) {
		if f.Name == "test.short" || !strings.HasPrefix(f.Name, "test.") {
			args = append(args, "-"+f.Name+"="+f.Value.String())
		}
	})
	return args
}

// startDir is where go test started the binary, whatever a test has done since.
var startDir, _ = os.Getwd()

// runPattern is the -run argument that selects a test.
func runPattern(name string) string {
	levels := strings.Split(name, "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	return strings.Join(levels, "/")
}

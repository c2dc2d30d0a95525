package bubbled

import (
	"flag"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/internal/gotest"
	"github.com/oncesim/oncesim/scenarios/internal/seeded"
)

const (
	// childVariable tells a fresh process which of the test's suites to repeat.
	childVariable = "ONCESIM_SELFCHECK_CHILD"
	childMarker   = "oncesim self-check: "
)

func isChild() bool { return os.Getenv(childVariable) != "" }

// suitesSoFar counts the suites of each running test.
var suitesSoFar sync.Map

// nextSuite numbers a test's suites from 1. The names of their subtests cannot
// tell them apart, since those depend on where the earlier suites stopped.
func nextSuite(t *testing.T) int {
	count, known := suitesSoFar.LoadOrStore(t, new(atomic.Int32))
	if !known {
		t.Cleanup(func() { suitesSoFar.Delete(t) })
	}
	return int(count.(*atomic.Int32).Add(1))
}

// passedOver reports whether this process is a self-check of another suite.
func (s *Test) passedOver() bool {
	return isChild() && os.Getenv(childVariable) != strconv.Itoa(s.number)
}

// repeatedName ends the name of a subtest that an earlier suite had too.
var repeatedName = regexp.MustCompile(`#\d+$`)

// selfCheck runs the subtest t again in a fresh process, which has other
// addresses and no state from earlier runs, and demands the same result.
func (s *Test) selfCheck(t *testing.T, r *scenarios.Result, byDefault bool) {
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
	child := exec.CommandContext(t.Context(), binary, childArguments(repeatedName.ReplaceAllString(t.Name(), ""))...)
	child.Env = append(os.Environ(), childVariable+"="+strconv.Itoa(s.number), "ONCESIM_TRACE=")
	child.Dir = startDir
	output, err := child.CombinedOutput()
	_, again, ran := strings.Cut(string(output), childMarker)
	switch again, _, _ = strings.Cut(again, "\n"); {
	case !ran:
		t.Errorf("the self-check could not repeat this run in a fresh process (%v); ONCESIM_SELFCHECK=off skips it\n%s", err, output)
	case again != r.String():
		t.Errorf("this run does not replay:\n  here:               %s\n  in a fresh process: %s\n"+
			"Something outside the seed reaches the code under test: state left by an earlier run, a large map keyed by pointers, "+
			"a real socket or file. See \"What breaks replay\" in docs/applications.md; ONCESIM_SELFCHECK=off skips this check.", r, again)
	}
}

// childArguments selects one test, and keeps the flags that may shape its subject.
func childArguments(test string) []string {
	args := []string{"-test.run=" + gotest.RunPattern(test)}
	flag.Visit(func(f *flag.Flag) {
		if f.Name == "test.short" || !strings.HasPrefix(f.Name, "test.") {
			args = append(args, "-"+f.Name+"="+f.Value.String())
		}
	})
	return args
}

// startDir is where go test started the binary, whatever a test has done since.
var startDir, _ = os.Getwd()

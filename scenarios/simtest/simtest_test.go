package simtest_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/oncesim/oncesim/scenarios/simtest"
)

func TestThreeSeeds(t *testing.T) {
	simtest.Seeds(t, "pipeline", "1..3", "transactions=8", "work-seconds=3")
}

// seedsRun runs TestThreeSeeds in a new process, and returns what its seeds logged.
func seedsRun(t *testing.T, env ...string) (seeds []string) {
	cmd := exec.Command(os.Args[0], "-test.run=^TestThreeSeeds$", "-test.v")
	cmd.Env = slices.Concat(os.Environ(), []string{"ONCESIM_SEED=", "ONCESIM_SEEDS="}, env)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, match := range regexp.MustCompile(`seed (\d+):.* digest=([0-9a-f]{16})`).FindAllStringSubmatch(string(out), -1) {
		seeds = append(seeds, match[1]+" "+match[2])
	}
	slices.Sort(seeds)
	return seeds
}

func TestTheEnvironmentPicksSeeds(t *testing.T) {
	one, two := seedsRun(t, "ONCESIM_SEED=7", "GOMAXPROCS=1"), seedsRun(t, "ONCESIM_SEEDS=7..8", "GOMAXPROCS=4")
	if len(one) != 1 || len(two) != 2 || one[0] != two[0] || !strings.HasPrefix(two[1], "8 ") {
		t.Errorf("seed 7 logged %v, and seeds 7..8 logged %v", one, two)
	}
}

// spy keeps the errors that a real test would fail on.
type spy struct {
	testing.TB
	errors []string
}

func (s *spy) Errorf(format string, args ...any) {
	s.errors = append(s.errors, fmt.Sprintf(format, args...))
}

func TestAFaultThatNeverFiresFailsTheTest(t *testing.T) {
	out := t.TempDir()
	t.Setenv("ONCESIM_OUT", out)
	s := &spy{TB: t}
	simtest.Script(s, "version 1\nset transactions 5\nset work-seconds 2\non txn.prepared 500: kill this")
	if len(s.errors) != 1 || !strings.Contains(s.errors[0], "line 4: never fired") {
		t.Errorf("got %q", s.errors)
	}
	if saved, _ := filepath.Glob(filepath.Join(out, "*", "script.sim")); len(saved) != 1 {
		t.Errorf("saved %v", saved)
	}
}

// quiet stands in for the *testing.T of a real test.
type quiet struct{ testing.TB }

func (quiet) Helper()    {}
func (quiet) Log(...any) {}

func ExampleScript() {
	var t quiet
	result := simtest.Script(t, `
		version 1
		scenario fencing
		set transactions 10
		on txn.prepared 3: power-off all for 1s
	`)
	fmt.Println(result.Verdict, result.Faults)
	// Output: ok map[power-off:1]
}

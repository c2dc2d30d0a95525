package apptest

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/oncesim/oncesim/scenarios/internal/bubbled"
	"github.com/oncesim/oncesim/scenarios/internal/gotest"
)

// mustFail runs body in a fresh process, and demands that it fails and says each
// of wants. It returns the output.
func mustFail(t *testing.T, body func(*testing.T), env []string, wants ...string) string {
	t.Helper()
	const inside = "APPTEST_FAILING"
	if os.Getenv(inside) != "" {
		body(t)
		t.SkipNow()
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+gotest.RunPattern(t.Name()))
	child.Env = append(os.Environ(), inside+"=1", "ONCESIM_SEED=", "ONCESIM_SEEDS=", "ONCESIM_SHRINK=0", "ONCESIM_OUT="+t.TempDir())
	child.Env = append(child.Env, env...)
	output, _ := child.CombinedOutput()
	for _, want := range append(wants, "--- FAIL") {
		if !strings.Contains(string(output), want) {
			t.Fatalf("expected %q in:\n%s", want, output)
		}
	}
	return string(output)
}

func TestAMissingTagIsNamed(t *testing.T) {
	if bubbled.HasSynctestsTag {
		t.Skip("the tag is not missing")
	}
	mustFail(t, func(t *testing.T) { Run(t, validApp()) }, nil, "go test -tags synctests")
}

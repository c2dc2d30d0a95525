//go:build !synctests

package conformance

import (
	"bytes"
	"os/exec"
	"testing"
)

// Without the synctests tag franz-go waits on mutexes, which stops a bubble's
// clock. So this builds and runs the test of the same name that has the tag.
func TestFranzGoCommitsInTheSimulation(t *testing.T) {
	t.Parallel()
	output, err := exec.CommandContext(t.Context(), "go", "test", "-tags=synctests", "-count=1", "-v", "-run=^"+t.Name()+"$", ".").CombinedOutput()
	if err != nil || !bytes.Contains(output, []byte("--- PASS: "+t.Name())) {
		t.Errorf("go test -tags synctests: %v\n%s", err, output)
	}
}

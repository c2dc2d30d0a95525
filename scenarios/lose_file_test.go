package scenarios_test

import (
	"strings"
	"testing"
)

func TestALostFileIsMadeGood(t *testing.T) {
	trace := traceOf(t, "set checkpoint-bytes 1024",
		"at 2s: lose-file node 1 for 200ms",
		"at 3s: lose-file node 1 for 200ms",
		"at 4s: lose-file node 1 for 200ms")
	noticed := strings.Contains(trace, "probe disk.replica-repaired") || strings.Contains(trace, "rebuilding")
	if lost := strings.Count(trace, "disk-lose"); lost != 3 || !noticed {
		t.Errorf("%d files were lost, want 3; the node noticed: %v", lost, noticed)
	}
}

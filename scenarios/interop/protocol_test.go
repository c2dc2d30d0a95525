//go:build interop

package interop

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/oncesim/oncesim/scenarios/interop/internal/apachekafka"
)

// TestProtocolAgainstKafka gives the tests of ./conformance the Apache Kafka
// without which they skip. ONCESIM_SEQUENCES reaches them through the environment.
func TestProtocolAgainstKafka(t *testing.T) {
	t.Parallel()
	tests := []string{"TestSuiteAgreesWithKafka", "TestDifferential"}
	kafka := apachekafka.Start(t, 1)
	cmd := exec.CommandContext(t.Context(), "go", "test", "-count=1", "-v", "-timeout=1h", "-run", strings.Join(tests, "|"), "./conformance")
	cmd.Env = append(cmd.Environ(), "ONCESIM_KAFKA="+kafka.Addresses[0])
	printed, err := cmd.CombinedOutput()
	for _, test := range tests {
		if err != nil || !strings.Contains(string(printed), "\n--- PASS: "+test+" ") {
			t.Fatalf("%s did not pass (%v):\n%s", test, err, printed)
		}
	}
	for line := range strings.Lines(string(printed)) {
		if strings.Contains(line, "steps compared") {
			t.Log(strings.TrimSpace(line))
		}
	}
}

//go:build interop

package interop

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/internal/apachekafka"
	"github.com/oncesim/oncesim/scenarios/verify"
)

// TestVerifyAgainstKafka holds our clients and checker to a broker that we did
// not write: an alarm here is our mistake until it is shown to be Kafka's.
func TestVerifyAgainstKafka(t *testing.T) {
	kafka := apachekafka.Start(t, 3,
		// Brisk enough that a short run meets failover, compaction, retention and timeouts.
		"broker.session.timeout.ms=6000", "broker.heartbeat.interval.ms=1000",
		"log.cleaner.backoff.ms=1000", "log.retention.check.interval.ms=2000", "log.initial.task.delay.ms=1000",
		"transaction.abort.timed.out.transaction.cleanup.interval.ms=1000")
	t.Setenv("KAFKA_SCRIPT", apachekafka.Script())
	t.Setenv("KAFKA_DIR", kafka.Dir)
	options := verify.Options{
		Bootstrap: kafka.Addresses, Reach: patience, Settle: patience,
		FaultCommand: `"$KAFKA_SCRIPT" "$ONCESIM_ACTION" "$KAFKA_DIR" "$ONCESIM_NODE"`,
	}

	t.Run("calm", func(t *testing.T) {
		for _, scenario := range []string{"pipeline", "fencing", "append", "changelog", "rebalance", "wordcount", "windows", "join"} {
			t.Run(scenario, func(t *testing.T) {
				t.Parallel()
				verifyScript(t, options, checker.OK, "scenario %s\nset work-seconds 10", scenario)
			})
		}
		t.Run("version 1", func(t *testing.T) {
			t.Parallel()
			verifyScript(t, options, checker.OK, "set work-seconds 10\nset txn-version 1")
		})
		t.Run("read_uncommitted is caught", func(t *testing.T) {
			t.Parallel()
			verifyScript(t, options, checker.Violated, "set work-seconds 5\nset isolation read_uncommitted\nset abort-percent 60")
		})
	})
	for _, run := range [][2]string{{"pipeline", "coordinator"}, {"wordcount", "leader"}} {
		t.Run(run[0]+" with its "+run[1]+" killed", func(t *testing.T) {
			verifyScript(t, options, checker.OK, "scenario %s\nset work-seconds 25\nat 5s: kill %s for 8s", run[0], run[1])
		})
	}
}

func verifyScript(t *testing.T, options verify.Options, want checker.Verdict, format string, args ...any) {
	script, err := faults.Parse("script", strings.NewReader("version 1\n"+fmt.Sprintf(format, args...)))
	if err != nil {
		t.Fatal(err)
	}
	result, err := verify.Run(t.Context(), script, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Log(result)
	if result.Verdict != want {
		// Not the test's own folder, which would go with the evidence in it.
		dir, err := os.MkdirTemp("", "oncesim-verify-kafka-")
		if err == nil {
			err = result.Save(dir)
		}
		t.Errorf("want %s\n%ssaved in %s (%v)", want, scenarios.Explain(&result.Result), dir, err)
	}
}

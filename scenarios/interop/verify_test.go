//go:build interop

package interop

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/interop/internal/apachekafka"
	"github.com/oncesim/oncesim/scenarios/verify"
)

// TestVerifyAgainstKafka holds our clients and checker to a broker that we did
// not write: an alarm here is our mistake until it is shown to be Kafka's.
func TestVerifyAgainstKafka(t *testing.T) {
	t.Parallel()
	kafka := apachekafka.Start(t, 3,
		// Brisk enough that a short run meets failover, compaction, retention and timeouts.
		"broker.session.timeout.ms=6000", "broker.heartbeat.interval.ms=1000",
		"log.cleaner.backoff.ms=1000", "log.retention.check.interval.ms=2000", "log.initial.task.delay.ms=1000",
		"transaction.abort.timed.out.transaction.cleanup.interval.ms=1000")
	options := verify.Options{
		Bootstrap: kafka.Addresses, Reach: patience, Settle: patience,
		FaultCommand: fmt.Sprintf(`%s "$ONCESIM_ACTION" %s "$ONCESIM_NODE"`, shellQuote(apachekafka.Script()), shellQuote(kafka.Dir)),
	}

	// Not t.Parallel, which would keep the cluster waiting behind other tests.
	var running sync.WaitGroup
	slots := make(chan struct{}, 3)
	calm := func(name string, want checker.Verdict, script string) {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(name, func(t *testing.T) { verifyScript(t, options, want, "set work-seconds 10\n"+script) })
		})
	}
	for _, scenario := range []string{"pipeline", "fencing", "append", "changelog", "rebalance", "wordcount", "windows", "join"} {
		calm(scenario, checker.OK, "scenario "+scenario)
	}
	calm("version 1", checker.OK, "set txn-version 1")
	calm("read_uncommitted is caught", checker.Violated, "set isolation read_uncommitted\nset abort-percent 60")
	running.Wait()

	for _, run := range [][2]string{{"pipeline", "coordinator"}, {"wordcount", "leader"}} {
		t.Run(run[0]+" with its "+run[1]+" killed", func(t *testing.T) {
			verifyScript(t, options, checker.OK, fmt.Sprintf("scenario %s\nset work-seconds 25\nat 5s: kill %s for 8s", run[0], run[1]))
		})
	}
}

func shellQuote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

func verifyScript(t *testing.T, options verify.Options, want checker.Verdict, lines string) {
	script, err := faults.Parse("script", strings.NewReader("version 1\n"+lines))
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
		t.Errorf("want %s\n%ssaved in %s (%v)", want, result.Explain(), dir, err)
	}
}

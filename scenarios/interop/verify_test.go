//go:build interop

package interop

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/interop/internal/apachekafka"
	"github.com/oncesim/oncesim/scenarios/verify"
)

var foreignScenarios = []string{
	"pipeline", "fencing", "append", "changelog", "rebalance", "wordcount", "windows", "join",
}

// TestVerifyAgainstKafka holds our clients and checker to a broker that we did
// not write: an alarm here is our mistake until it is shown to be Kafka's.
// ONCESIM_VERIFY_SEEDS adds so many seeds with kills, of about a minute each.
func TestVerifyAgainstKafka(t *testing.T) {
	t.Parallel()
	kafka := apachekafka.Start(t, 3,
		// Brisk enough that a short run meets failover, compaction, retention and timeouts.
		"broker.session.timeout.ms=6000", "broker.heartbeat.interval.ms=1000",
		"log.cleaner.backoff.ms=1000", "log.retention.check.interval.ms=2000", "log.initial.task.delay.ms=1000",
		"transaction.abort.timed.out.transaction.cleanup.interval.ms=1000")
	harmless := verify.Options{Bootstrap: kafka.Addresses, Reach: patience, Settle: patience}
	killing := harmless
	killing.FaultCommand = fmt.Sprintf(`%s "$ONCESIM_ACTION" %s "$ONCESIM_NODE"`,
		shellQuote(apachekafka.Script()), shellQuote(kafka.Dir))

	// Not t.Parallel, which would keep the cluster waiting behind other tests.
	var running sync.WaitGroup
	slots := make(chan struct{}, 3)
	beside := func(name string, want checker.Kind, script *faults.Script) {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(name, func(t *testing.T) { verifyScript(t, harmless, want, script) })
		})
	}
	const short = "set work-seconds 10\n"
	for _, scenario := range foreignScenarios {
		beside(scenario, "", parseScript(t, short+"scenario "+scenario))
	}
	beside("version 1", "", parseScript(t, short+"set txn-version 1"))
	beside("read_uncommitted is caught", checker.AbortedRead,
		parseScript(t, short+"set isolation read_uncommitted\nset abort-percent 60"))
	beside("first batches are overtaken", "", parseScript(t, short+"scenario append\nset garble-percent 40"))
	seconds := faults.Setting{Name: "work-seconds", Value: "10"}
	beside("a seed", "", must(verify.Runner{}.Generate("pipeline", 1, harmless, seconds))(t))
	for version, want := range map[string]checker.Kind{"1": checker.AbortedRead, "2": ""} {
		script := must(faults.ParseFile("../testdata/late-endtxn-anywhere.sim"))(t)
		script.Set("txn-version", version)
		beside("a late EndTxn in version "+version, want, script)
	}
	running.Wait()

	for scenario, fault := range map[string]string{
		"pipeline":  "on txn.replying 5: kill coordinator for 8s",
		"wordcount": "at 5s: kill leader for 8s",
	} {
		t.Run(scenario+" "+fault, func(t *testing.T) {
			verifyScript(t, killing, "", parseScript(t, "set work-seconds 25\nscenario "+scenario+"\n"+fault))
		})
	}
	for seed := 1; seed <= countFromEnv(t, "ONCESIM_VERIFY_SEEDS", 0); seed++ {
		scenario := foreignScenarios[seed%len(foreignScenarios)]
		t.Run(fmt.Sprint(scenario, " seed ", seed), func(t *testing.T) {
			verifyScript(t, killing, "", must(verify.Runner{}.Generate(scenario, uint64(seed), killing))(t))
		})
	}
}

func shellQuote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

func parseScript(t *testing.T, lines string) *faults.Script {
	return must(faults.Parse("script", strings.NewReader("version 1\n"+lines)))(t)
}

// verifyScript wants a violation of that kind, or with none the verdict ok.
func verifyScript(t *testing.T, options verify.Options, want checker.Kind, script *faults.Script) {
	result := must(verify.Run(t.Context(), script, options))(t)
	t.Log(result)
	isWanted := func(v checker.Violation) bool { return v.Kind == want }
	if want == "" && result.Verdict == checker.OK || slices.ContainsFunc(result.Violations, isWanted) {
		return
	}
	// Not the test's own folder, which would go with the evidence in it.
	dir, err := os.MkdirTemp("", "oncesim-verify-kafka-")
	if err == nil {
		err = result.Save(dir)
	}
	t.Errorf("want %s\n%ssaved in %s (%v)", cmp.Or(want, "ok"), result.Explain(), dir, err)
}

package conformance

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/oncesim/oncesim/broker"
)

// comparison is the tally over many sequences.
type comparison struct {
	steps    int
	outcomes map[string]int
	listed   map[string]int
}

// add returns the index of the first unlisted difference, or -1.
func (c *comparison) add(theirs, ours []step, allowed []difference) int {
	for i := range min(len(theirs), len(ours)) {
		c.steps++
		if theirs[i] == ours[i] {
			c.outcomes[strings.Fields(ours[i].request)[0]+" "+strings.TrimSuffix(strings.Fields(ours[i].outcome)[0], ";")]++
			continue
		}
		known := slices.IndexFunc(allowed, func(d difference) bool { return d.explains(theirs[i], ours[i]) })
		if known < 0 {
			return i
		}
		if c.listed[allowed[known].name]++; allowed[known].lasting {
			break
		}
	}
	return -1
}

func playAll(t *testing.T, cl cluster, first uint64, count int, transactionVersion int16) [][]step {
	cl.one(t, (*client).awaitCluster)
	// Each seed has two parts, so that a lasting difference in the first does not hide the second.
	played := make([][]step, 2*count)
	failures := cl.each(len(played), 24, func(c *client, i int) {
		if seed := first + uint64(i/2); i%2 == 0 {
			played[i] = play(c, seed, transactionVersion)
		} else {
			played[i] = playManaged(c, seed)
		}
	})
	for i, failed := range failures {
		if failed != "" {
			t.Errorf("sequence %d on %v: %s", first+uint64(i/2), cl.nodes, failed)
		}
	}
	return played
}

// comparedConfig has no initial delay, so that timing decides nothing.
func comparedConfig() broker.Config {
	cfg := baseConfig()
	cfg.InitialRebalanceDelay = -1
	return cfg
}

func compare(t *testing.T, reference cluster, first uint64, count int, allowed []difference) {
	var version int16
	reference.one(t, func(c *client) {
		c.awaitCluster()
		version = max(1, c.transactionVersion())
	})
	cfg := comparedConfig()
	cfg.TransactionVersion = int(version)
	theirs, ours := playAll(t, reference, first, count, version), playAll(t, simulatedCluster(t, cfg), first, count, version)

	tally := comparison{outcomes: map[string]int{}, listed: map[string]int{}}
	for i := range ours {
		at := tally.add(theirs[i], ours[i], allowed)
		if at < 0 {
			continue
		}
		var story strings.Builder
		for _, s := range theirs[i][:at] {
			fmt.Fprintf(&story, "%s -> %s\n", s.request, s.outcome)
		}
		t.Errorf("ONCESIM_FIRST_SEQUENCE=%d ONCESIM_SEQUENCES=1 differs:\n%s%s\n  reference: %s\n  simulated: %s",
			first+uint64(i/2), &story, ours[i][at].request, theirs[i][at].outcome, ours[i][at].outcome)
	}
	for _, outcome := range slices.Sorted(maps.Keys(tally.outcomes)) {
		t.Logf("%7d %s", tally.outcomes[outcome], outcome)
	}
	t.Logf("transaction version %d: %d sequences, %d steps compared, listed differences: %v", version, count, tally.steps, tally.listed)
}

func setting(t *testing.T, name, fallback string) int {
	n, err := strconv.Atoi(cmp.Or(os.Getenv(name), fallback))
	if err != nil || n < 1 {
		t.Fatalf("%s is %q, expected a positive number", name, os.Getenv(name))
	}
	return n
}

// TestDifferential needs a Kafka cluster that assigns without delay, as those of ../kafka do.
func TestDifferential(t *testing.T) {
	kafka := kafkaCluster(t)
	compare(t, kafka, uint64(setting(t, "ONCESIM_FIRST_SEQUENCE", "1")), setting(t, "ONCESIM_SEQUENCES", "100"), differences)
}

func TestBothHostsAnswerAlike(t *testing.T) {
	t.Parallel()
	compare(t, realCluster(t, comparedConfig()), 1, 12, nil)
}

func TestComparisonFindsAnUnlistedDifference(t *testing.T) {
	theirs := []step{{"Produce", "NONE"}, {"EndTxn", "NONE"}, {"read", "committed [0:a]"}}
	ours := []step{{"Produce", "NONE"}, {"EndTxn", "PRODUCER_FENCED"}, {"read", "committed []"}}
	listed := difference{request: "EndTxn", kafka: "NONE", ours: "PRODUCER_FENCED"}
	lasting := listed
	lasting.lasting = true
	for want, allowed := range map[int][]difference{1: {{request: "Produce", kafka: "NONE", ours: "PRODUCER_FENCED"}}, 2: {listed}, -1: {lasting}} {
		tally := comparison{outcomes: map[string]int{}, listed: map[string]int{}}
		if got := tally.add(theirs, ours, allowed); got != want {
			t.Errorf("with %v allowed, the difference is at step %d, want %d", allowed, got, want)
		}
	}
}

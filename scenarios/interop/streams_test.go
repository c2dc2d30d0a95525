//go:build interop

package interop

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
)

const (
	application     = "app"
	exactlyOnce     = "processing.guarantee=exactly_once_v2"
	atLeastOnce     = "processing.guarantee=at_least_once"
	streamsProtocol = "group.protocol=streams"
	// commitOften is the default of exactly_once_v2. That of at_least_once is 30 s.
	commitOften = "commit.interval.ms=100"
)

// streamsSettings shortens the 45 s that any broker waits for a killed instance.
// On the Streams protocol that is a setting of the broker.
func (c *cluster) streamsSettings(instance string, more ...string) []string {
	settings := append([]string{"state.dir=" + filepath.Join(c.dir, instance)}, more...)
	if slices.Contains(more, streamsProtocol) {
		return settings
	}
	return append(settings, "session.timeout.ms=6000", "heartbeat.interval.ms=1000")
}

// startStreams starts an instance. One of the same name inherits its state folder.
func (t *traffic) startStreams(client javaClient, instance string, settings ...string) *process {
	t.c.tb.Helper()
	args := slices.Concat([]string{"application.id=" + application, "topologies=" + strings.Join(t.topologies, ",")},
		t.c.streamsSettings(instance, settings...))
	return t.c.start(instance, t.c.java(client, "StreamsApp", args...))
}

// expectQueriedCounts reads the word count's state store, with the traffic paused.
func (t *traffic) expectQueriedCounts(instance *process) {
	t.c.tb.Helper()
	var want []string
	for word, updates := range expected("word-count", t.sent()) {
		want = append(want, word+"="+strconv.Itoa(len(updates)))
	}
	slices.Sort(want)
	t.c.await("an interactive query to give the word counts", func() error {
		return equal(fmt.Sprint(slices.Sorted(strings.FieldsSeq(instance.ask("counts")))), fmt.Sprint(want))
	})
}

// expectTransactionVersion tells the versions apart by their epochs: version 2
// raises the producer's with every transaction, and version 1 does not.
func (t *traffic) expectTransactionVersion(version int) {
	t.c.tb.Helper()
	epoch := func() (sum int) {
		t.c.retry("the application's epoch", func(ctx context.Context) error {
			described, err := t.c.admin.DescribeTransactions(ctx)
			sum = 0
			described.Each(func(d kadm.DescribedTransaction) { sum, err = sum+int(d.ProducerEpoch), errors.Join(err, d.Err) })
			return errors.Join(err, atLeast(len(described), 1))
		})
		return sum
	}
	// A timeout raises the epoch under either version, so one rise proves nothing.
	const rounds = 3
	rises := 0
	for range rounds {
		before := epoch()
		t.awaitProgress()
		if epoch() > before {
			rises++
		}
	}
	if (rises == rounds) != (version == 2) {
		t.c.tb.Errorf("the epoch rose in %d of %d rounds of commits, which is not transaction version %d", rises, rounds, version)
	}
}

func TestStreams(t *testing.T) {
	t.Parallel()
	for _, run := range []struct {
		name               string
		client             func(testing.TB) javaClient
		broker             clusterOptions
		transactionVersion int
		protocol           string
	}{
		{"3.9", kafka3, clusterOptions{}, 1, "classic"},
		{"4.x", kafka4, clusterOptions{}, 2, "streams"},
		{"4.x-falls-back", kafka4, clusterOptions{transactionVersion1: true}, 1, "classic"},
	} {
		t.Run(run.name, func(t *testing.T) {
			t.Parallel()
			client := run.client(t)
			c := startCluster(t, run.broker)
			traffic := c.startTraffic(allTopologies...)
			settings := []string{exactlyOnce}
			if run.protocol == "streams" {
				settings = append(settings, streamsProtocol)
			}
			first := traffic.startStreams(client, "first", settings...)
			traffic.awaitProgress()
			c.awaitGroup(application, run.protocol)
			traffic.expectTransactionVersion(run.transactionVersion)
			c.crash(traffic.awaitProgress, leaderOf("word-count", 0), transactionCoordinator(application), groupCoordinator(application))

			t.Log("a second instance joins, works and is killed")
			second := traffic.startStreams(client, "second", settings...)
			c.await("the second instance to get tasks", func() error {
				return atLeast(must(strconv.Atoi(second.ask("tasks")))(t), 1)
			})
			traffic.awaitProgress()
			second.kill()
			traffic.awaitProgress()

			t.Log("the first is killed, and restores its wiped state")
			first.kill()
			check(t, os.RemoveAll(filepath.Join(c.dir, "first")))
			first = traffic.startStreams(client, "first", settings...)
			traffic.awaitProgress()
			c.await("six stores to be restored", func() error {
				return equal(len(slices.Compact(slices.Sorted(slices.Values(first.seen("restored"))))), 6)
			})

			traffic.pause()
			traffic.expectQueriedCounts(first)
			first.stop()
			c.awaitConsumed(application, "events")
			traffic.expectExact()
		})
	}
}

// countWords runs the word count, kills a leader mid-traffic and, if asked,
// the instance too. It returns how the output differs from the true counts.
func countWords(t *testing.T, victim role, killInstance bool, settings ...string) difference {
	client := kafka4(t)
	c := startCluster(t, clusterOptions{})
	traffic := c.startTraffic("word-count")
	instance := traffic.startStreams(client, "instance", settings...)
	traffic.awaitProgress()
	c.crash(traffic.awaitProgress, victim)
	if killInstance {
		instance.kill()
		instance = traffic.startStreams(client, "instance", append(settings, commitOften)...)
	}
	traffic.awaitProgress()
	traffic.pause()
	c.awaitConsumed(application, "events")
	instance.stop()
	return traffic.judge()["word-count"]
}

func TestWordCountIsExact(t *testing.T) {
	t.Parallel()
	topics := []string{"word-count", "events", application + "-counts-changelog", application + "-counts-repartition"}
	for run := range countFromEnv(t, "ONCESIM_INTEROP_RUNS", 2) {
		t.Run(strconv.Itoa(run+1), func(t *testing.T) {
			t.Parallel()
			victim := leaderOf(topics[run%len(topics)], int32(run%partitions))
			if d := countWords(t, victim, run%2 == 1, exactlyOnce); d != (difference{}) {
				t.Errorf("the word count is not exact: %v", d)
			}
		})
	}
}

// This is the control: the test above can see a duplicate when there is one.
func TestWordCountDuplicatesAtLeastOnce(t *testing.T) {
	t.Parallel()
	// A commit just before the kill would leave nothing to repeat.
	d := countWords(t, leaderOf("word-count", 0), true, atLeastOnce, "commit.interval.ms=3600000")
	t.Log(d)
	if d.duplicates == 0 {
		t.Error("the word count shows no duplicates")
	}
}

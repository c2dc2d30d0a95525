//go:build interop

package interop

import "testing"

// The pattern of ksqlDB's persistent queries: see java/src/CommandServer.java.
func TestQueriesFromCommandTopic(t *testing.T) {
	t.Parallel()
	client := kafka4(t)
	c := startCluster(t, clusterOptions{})
	c.createTopics(1, "commands")
	c.createTopics(partitions, "tumbling", "hopping", "session")
	traffic := c.startTraffic("filter-map", "word-count")
	argv := c.java(client, "CommandServer", append(c.streamsSettings("server"), commitOften)...)
	server := c.start("server", argv)
	expectRunning := func(order, want string) {
		t.Helper()
		if got := server.ask(order); got != want {
			t.Fatalf("after %q the queries are %q, want %q", order, got, want)
		}
	}

	expectRunning("commit create word-count exactly_once_v2", "word-count")
	expectRunning("abort create hopping exactly_once_v2", "word-count")
	expectRunning("commit create filter-map at_least_once", "filter-map,word-count")
	traffic.awaitProgress()
	c.crash(func() {
		expectRunning("commit create tumbling exactly_once_v2", "filter-map,tumbling,word-count")
		traffic.awaitProgress()
	}, leaderOf("commands", 0))
	expectRunning("commit terminate tumbling", "filter-map,word-count")
	c.crash(traffic.awaitProgress, transactionCoordinator("query-word-count"))
	expectRunning("leave-open terminate word-count", "filter-map,word-count")

	server.kill()
	server = c.start("server", argv)
	expectRunning("queries", "filter-map,word-count")
	traffic.awaitProgress()
	// The next statement aborts the one left open, and must be read past it.
	expectRunning("commit create session at_least_once", "filter-map,session,word-count")

	traffic.pause()
	// Duplicates can make up a key's count early, so only the offsets tell that this query is through.
	c.awaitConsumed("query-word-count", "events")
	c.awaitConsumed("query-filter-map", "events")
	server.stop()
	differences := traffic.judge()
	if d := differences["word-count"]; d != (difference{}) {
		t.Errorf("the exactly-once query is not exact: %v", d)
	}
	if d := differences["filter-map"]; d.missing > 0 {
		t.Errorf("the at-least-once query lost records: %v", d)
	}
}

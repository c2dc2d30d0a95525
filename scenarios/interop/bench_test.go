//go:build interop

package interop

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/oncesim/oncesim/scenarios/internal/loopback"
)

// These benchmarks measure for a fixed time or amount, and ignore b.N. With
// -short they do a tenth of the work, which only shows that they run.

const (
	recordsPerTransaction = 10
	manyProducers         = 32
	// kafkaProductionFlags are those of Kafka's own start script.
	kafkaProductionFlags = "-Xms1G -Xmx1G -server -XX:+UseG1GC -XX:MaxGCPauseMillis=20 -XX:InitiatingHeapOccupancyPercent=35"
)

func scaled[N time.Duration | int64](n N) N {
	if testing.Short() {
		return n / 10
	}
	return n
}

// BenchmarkTransactions puts the same load on three processes of each broker.
func BenchmarkTransactions(b *testing.B) {
	b.Setenv("KAFKA_JVM_FLAGS", kafkaProductionFlags)
	must(oncesimBinary())(b)
	installed(b, "broker")
	b.Run("kafka", func(b *testing.B) {
		c := newCluster(b, clusterOptions{})
		c.startKafka()
		load := newLoad(c, 100)
		load.warmUp()
		c.awaitQuiet()
		load.report("acks=all, no sync before a write is acknowledged")
		c.makeKafkaSync()
		load.report("acks=all, log.flush.interval.messages=1: every replica syncs every append")
		b.ReportMetric(0, "ns/op")
		load.expectStored()
	})
	b.Run("oncesim", func(b *testing.B) {
		c := newCluster(b, clusterOptions{})
		c.startOncesim()
		load := newLoad(c, 100)
		load.warmUp()
		c.awaitQuiet()
		load.report("a majority has synced each write before it is acknowledged")
		b.ReportMetric(0, "ns/op")
		load.expectStored()
	})
}

// warmUp works until compilers take under a twentieth of the nodes' CPU time.
func (l *load) warmUp() {
	for deadline := time.Now().Add(scaled(15 * time.Minute)); time.Now().Before(deadline); {
		before := l.c.cpuTimes()
		l.runFor(manyProducers, scaled(10*time.Second))
		if used := l.c.cpuTimes().since(before); used.compiling < used.nodes/20 {
			break
		}
	}
	l.c.tb.Logf("warmed up with %d transactions", l.committed.Load())
}

// makeKafkaSync changes the running cluster, whose JVMs are warm by now.
func (c *cluster) makeKafkaSync() {
	c.retry("Kafka to sync every append", func(ctx context.Context) error {
		_, err := c.admin.AlterBrokerConfigs(ctx, []kadm.AlterConfig{{Name: "log.flush.interval.messages", Value: new("1")}})
		topics, describeErr := c.admin.DescribeTopicConfigs(ctx, "load", "__transaction_state")
		syncing := 0
		for _, topic := range topics {
			if slices.ContainsFunc(topic.Configs, func(c kadm.Config) bool { return c.Key == "flush.messages" && c.MaybeValue() == "1" }) {
				syncing++
			}
		}
		return errors.Join(err, describeErr, equal(syncing, 2))
	})
}

// report measures one producer and then many.
func (l *load) report(syncSetting string) {
	l.c.tb.Log(syncSetting)
	for _, producers := range []int{1, manyProducers} {
		before := l.c.cpuTimes()
		m := l.runFor(producers, scaled(15*time.Second))
		used := l.c.cpuTimes().since(before)
		perTransaction := func(seconds float64) float64 { return 1000 * seconds / float64(len(m.wholes)) }
		l.c.tb.Logf("%2d producers: %5.0f txn/s; commit call %s; whole transaction %s; nodes' CPU %.2f ms/txn, and %.2f compiling; peak %.0f MiB; other processes took %.2f cores",
			producers, m.rate(), quantiles(m.commits), quantiles(m.wholes),
			perTransaction(used.nodes-used.compiling), perTransaction(used.compiling), l.c.peakMiB(), used.others/m.elapsed.Seconds())
	}
}

// BenchmarkReady measures serve with its defaults, three nodes in one process,
// from its start to its ready line and to the first commit.
func BenchmarkReady(b *testing.B) {
	var ready, committed []time.Duration
	for range scaled[int64](10) {
		c := newCluster(b, clusterOptions{})
		c.addresses = []string{loopback.Address(loopback.Reserve(b))}
		argv := []string{must(oncesimBinary())(b), "serve", "--dir", filepath.Join(c.dir, "data"), "--listen", c.addresses[0]}
		began := time.Now()
		server := c.start("server", argv)
		server.awaitEvent("ready", 1)
		ready = append(ready, time.Since(began))
		c.admin = kadm.NewClient(c.client())
		load := newLoad(c, 100)
		load.run(1, func() bool { return load.committed.Load() > 0 })
		committed = append(committed, time.Since(began))
		server.kill()
	}
	b.Logf("%d starts: ready %s; a topic created and a transaction committed %s", len(ready), quantiles(ready), quantiles(committed))
	b.ReportMetric(slices.Max(ready).Seconds(), "slowest-ready-s")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkLongLog measures our memory and start as the log grows tenfold.
func BenchmarkLongLog(b *testing.B) {
	const recordBytes = 2000
	c := newCluster(b, clusterOptions{})
	nodes := c.startOncesim()
	load := newLoad(c, recordBytes)
	load.abortEvery = 10
	for _, transactions := range []int64{scaled[int64](5_000), scaled[int64](50_000)} {
		load.run(manyProducers, func() bool { return load.begun.Load() >= transactions })
		b.Logf("after %d transactions, %d MB: peak %.0f MiB", transactions, transactions*recordsPerTransaction*recordBytes/1e6, c.peakMiB())
	}
	b.ReportMetric(c.peakMiB(), "peak-MiB")
	b.ReportMetric(0, "ns/op")
	for node := 1; node <= nodeCount; node++ {
		nodes.Kill(node)
	}
	began := time.Now()
	nodes.start(1, 2, 3)
	b.Logf("after kill -9 of all three: ready in %.2f s, peak %.0f MiB", time.Since(began).Seconds(), c.peakMiB())
	load.expectStored()
}

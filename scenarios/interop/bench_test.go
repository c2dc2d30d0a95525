//go:build interop

package interop

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/oncesim/oncesim/scenarios/internal/loopback"
)

// These benchmarks measure for a fixed amount of work, and ignore b.N. With
// -short they do a tenth of it, which only shows that they run.

const (
	recordsPerTransaction = 10
	manyProducers         = 32
)

func scaled(n int64) int64 {
	if testing.Short() {
		return n / 10
	}
	return n
}

// BenchmarkReady measures serve with its defaults, three nodes in one process,
// from its start to its ready line and to the first commit.
func BenchmarkReady(b *testing.B) {
	var ready, committed []time.Duration
	for range scaled(10) {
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
	for _, transactions := range []int64{scaled(5_000), scaled(50_000)} {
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

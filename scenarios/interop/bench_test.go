//go:build interop

package interop

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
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
	must(output("", "./install", "broker"))(b)
	for _, broker := range []struct {
		name, sync string
		start      func(*cluster)
	}{
		{"oncesim", "a majority has synced each write before it is acknowledged",
			func(c *cluster) { c.startOncesim() }},
		{"kafka-synced", "acks=all, log.flush.interval.messages=1: replicas sync every append",
			func(c *cluster) { c.startKafka("log.flush.interval.messages=1") }},
		{"kafka-default", "acks=all, no sync before a write is acknowledged",
			func(c *cluster) { c.startKafka() }},
	} {
		b.Run(broker.name, func(b *testing.B) {
			c := newCluster(b, clusterOptions{})
			began := time.Now()
			broker.start(c)
			ready := time.Since(began)
			load := newLoad(c, 100)
			load.runFor(manyProducers, scaled(60*time.Second)) // The JVM compiles meanwhile.
			b.Logf("%s; ready in %.2f s", broker.sync, ready.Seconds())
			for _, producers := range []int{1, manyProducers} {
				m := load.runFor(producers, scaled(15*time.Second))
				b.Logf("%2d producers: %6.0f txn/s; commit call %s; whole transaction %s", producers, m.rate(), quantiles(m.commits), quantiles(m.wholes))
				b.ReportMetric(m.rate(), fmt.Sprintf("txn/s@%d", producers))
			}
			b.ReportMetric(c.peakMiB(), "peak-MiB")
			b.ReportMetric(0, "ns/op")
			load.expectStored()
		})
	}
}

// BenchmarkLongLog measures our memory and start as the log grows tenfold.
func BenchmarkLongLog(b *testing.B) {
	const recordBytes = 1000
	c := newCluster(b, clusterOptions{})
	nodes := c.startOncesim()
	load := newLoad(c, recordBytes)
	load.abortEvery = 10
	for _, transactions := range []int64{scaled[int64](20_000), scaled[int64](200_000)} {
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

// A load is transactional producers that each write every partition of one topic.
type load struct {
	c          *cluster
	producers  []*kgo.Client
	value      []byte
	abortEvery int64

	begun, committed atomic.Int64
}

type measurement struct {
	elapsed         time.Duration
	commits, wholes []time.Duration
}

func newLoad(c *cluster, recordBytes int) *load {
	c.createTopics(partitions, "load")
	l := &load{c: c, value: make([]byte, recordBytes)}
	for i := range l.value {
		l.value[i] = byte(rand.Uint32())
	}
	for i := range manyProducers {
		l.producers = append(l.producers, c.client(
			kgo.TransactionalID("load-"+strconv.Itoa(i)), kgo.DefaultProduceTopic("load"), kgo.UnknownTopicRetries(-1),
			kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression())))
	}
	return l
}

func (l *load) runFor(producers int, span time.Duration) measurement {
	end := time.Now().Add(span)
	return l.run(producers, func() bool { return time.Now().After(end) })
}

func (l *load) run(producers int, done func() bool) (m measurement) {
	var (
		running sync.WaitGroup
		mu      sync.Mutex
		failure error
	)
	began := time.Now()
	for _, producer := range l.producers[:producers] {
		running.Go(func() {
			for err := error(nil); err == nil && !done(); {
				var commit, whole time.Duration
				commit, whole, err = l.transact(producer)
				mu.Lock()
				m.commits, m.wholes, failure = append(m.commits, commit), append(m.wholes, whole), errors.Join(failure, err)
				mu.Unlock()
			}
		})
	}
	running.Wait()
	m.elapsed = time.Since(began)
	check(l.c.tb, failure)
	return m
}

func (l *load) transact(producer *kgo.Client) (commit, whole time.Duration, err error) {
	ctx, began := l.c.tb.Context(), time.Now()
	number := l.begun.Add(1)
	if err := producer.BeginTransaction(); err != nil {
		return 0, 0, err
	}
	records := make([]*kgo.Record, recordsPerTransaction)
	for i := range records {
		records[i] = &kgo.Record{Partition: int32(i % partitions), Value: l.value}
	}
	if err := producer.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return 0, 0, err
	}
	written := time.Now()
	if l.abortEvery > 0 && number%l.abortEvery == 0 {
		err = producer.EndTransaction(ctx, kgo.TryAbort)
	} else if err = producer.EndTransaction(ctx, kgo.TryCommit); err == nil {
		l.committed.Add(1)
	}
	return time.Since(written), time.Since(began), err
}

// expectStored reads everything back, so that no figure comes from work left undone.
func (l *load) expectStored() {
	want, got := l.committed.Load()*recordsPerTransaction, int64(0)
	reader := l.c.client(kgo.ConsumeTopics("load"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	for got < want {
		l.c.retry("the committed records", func(ctx context.Context) error {
			fetches := reader.PollFetches(ctx)
			fetches.EachRecord(func(record *kgo.Record) {
				if bytes.Equal(record.Value, l.value) {
					got++
				}
			})
			return atLeast(fetches.NumRecords(), 1)
		})
	}
	check(l.c.tb, equal(got, want))
}

func (m measurement) rate() float64 { return float64(len(m.wholes)) / m.elapsed.Seconds() }

func quantiles(times []time.Duration) string {
	slices.Sort(times)
	millis := func(percent int) float64 { return times[len(times)*percent/100].Seconds() * 1000 }
	return fmt.Sprintf("p50 %.2f ms, p99 %.2f ms", millis(50), millis(99))
}

var peakResident = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// peakMiB adds up the greatest resident sizes that the nodes have had.
func (c *cluster) peakMiB() (sum float64) {
	for node := 1; node <= nodeCount; node++ {
		status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", c.PID(node))))(c.tb)
		sum += must(strconv.ParseFloat(string(peakResident.FindSubmatch(status)[1]), 64))(c.tb) / 1024
	}
	return sum
}

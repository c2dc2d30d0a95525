//go:build interop

package interop

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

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

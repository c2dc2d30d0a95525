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

// run has so many producers work until done.
func (l *load) run(producers int, done func() bool) {
	var running sync.WaitGroup
	failures := make([]error, producers)
	for i, producer := range l.producers[:producers] {
		running.Go(func() {
			for failures[i] == nil && !done() {
				failures[i] = l.transact(producer)
			}
		})
	}
	running.Wait()
	check(l.c.tb, errors.Join(failures...))
}

func (l *load) transact(producer *kgo.Client) error {
	ctx := l.c.tb.Context()
	number := l.begun.Add(1)
	if err := producer.BeginTransaction(); err != nil {
		return err
	}
	records := make([]*kgo.Record, recordsPerTransaction)
	for i := range records {
		records[i] = &kgo.Record{Partition: int32(i % partitions), Value: l.value}
	}
	if err := producer.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	if l.abortEvery > 0 && number%l.abortEvery == 0 {
		return producer.EndTransaction(ctx, kgo.TryAbort)
	}
	if err := producer.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return err
	}
	l.committed.Add(1)
	return nil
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

func quantiles(times []time.Duration) string {
	slices.Sort(times)
	millis := func(percent int) float64 { return times[len(times)*percent/100].Seconds() * 1000 }
	return fmt.Sprintf("p50 %.2f ms, p99 %.2f ms", millis(50), millis(99))
}

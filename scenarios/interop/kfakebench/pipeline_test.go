//go:build synctests

package kfakebench

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

const nodes, workers, partitions, recordsPerTxn = 3, 2, 2, 5

var (
	bursts = flag.Int("bursts", 20, "bursts of input in a run")
	runs   = flag.Int("runs", 1, "runs, each on a new cluster")
)

// TestPipeline prints how many transactions the workers committed.
func TestPipeline(t *testing.T) {
	var committed atomic.Int64
	for range *runs {
		synctest.Test(t, func(t *testing.T) { runPipeline(t, &committed) })
	}
	fmt.Println("committed", committed.Load())
}

func runPipeline(t *testing.T, committed *atomic.Int64) {
	var network kfake.VirtualNetwork
	cluster, err := kfake.NewCluster(kfake.NumBrokers(nodes), kfake.Ports(9092, 9093, 9094), kfake.ListenFn(network.Listen),
		kfake.SeedTopics(partitions, "orders", "shipments"))
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	options := func(more ...kgo.Opt) []kgo.Opt {
		return append(more, kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.Dialer(network.DialContext), kgo.ProducerBatchCompression(kgo.NoCompression()))
	}

	ctx, finish := context.WithTimeout(t.Context(), time.Hour)
	defer finish()
	var left atomic.Int64
	left.Store(int64(*bursts * recordsPerTxn))
	var running sync.WaitGroup
	for i := range workers {
		session, err := kgo.NewGroupTransactSession(options(
			kgo.TransactionalID(fmt.Sprint("worker-", i)), kgo.ConsumerGroup("confirm"), kgo.ConsumeTopics("orders"),
			kgo.FetchIsolationLevel(kgo.ReadCommitted()))...)
		if err != nil {
			t.Fatal(err)
		}
		defer session.Close()
		running.Go(func() {
			for ctx.Err() == nil {
				if taken := transact(ctx, t, session); taken > 0 {
					committed.Add(1)
					if left.Add(-taken) == 0 {
						finish()
					}
				}
			}
		})
	}
	// Virtual time is free, so the group settles before the input comes.
	time.Sleep(20 * time.Second)
	feed(ctx, t, options(kgo.RecordPartitioner(kgo.ManualPartitioner())))
	running.Wait()
	if left.Load() != 0 {
		t.Errorf("%d records were not processed", left.Load())
	}
}

func feed(ctx context.Context, t *testing.T, options []kgo.Opt) {
	source, err := kgo.NewClient(options...)
	if err != nil {
		t.Error(err)
		return
	}
	defer source.Close()
	for burst := range *bursts {
		records := make([]*kgo.Record, recordsPerTxn)
		for i := range records {
			records[i] = &kgo.Record{
				Topic: "orders", Partition: int32(burst % partitions),
				Key: fmt.Appendf(nil, "c%d", (burst*7+i*3)%20), Value: fmt.Appendf(nil, "order-%d.%d", burst, i),
			}
		}
		if err := source.ProduceSync(ctx, records...).FirstErr(); err != nil && ctx.Err() == nil {
			t.Error(err)
		}
	}
}

// transact returns how many input records it committed.
func transact(ctx context.Context, t *testing.T, session *kgo.GroupTransactSession) int64 {
	records := session.PollRecords(ctx, recordsPerTxn).Records()
	if len(records) == 0 {
		return 0
	}
	if err := session.Begin(); err != nil {
		t.Error(err)
	}
	for _, in := range records {
		session.Produce(ctx, &kgo.Record{Topic: "shipments", Key: in.Key, Value: append([]byte("OK "), bytes.ToUpper(in.Value)...)}, nil)
	}
	done, err := session.End(ctx, kgo.TryCommit)
	if err != nil {
		t.Error(err)
	}
	if !done {
		return 0
	}
	return int64(len(records))
}

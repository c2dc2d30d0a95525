//go:build synctests && unix

package application

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// runOnKfake is the test that one would write by hand: start the application, feed it, and read its output.
func runOnKfake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var network kfake.VirtualNetwork
		cluster, err := kfake.NewCluster(kfake.NumBrokers(nodes), kfake.Ports(9092, 9093, 9094),
			kfake.ListenFn(network.Listen), kfake.SeedTopics(partitions, inputTopic, outputTopic))
		if err != nil {
			t.Fatal(err)
		}
		defer cluster.Close()
		connect := func(more ...kgo.Opt) []kgo.Opt {
			return append(more, kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.Dialer(network.DialContext))
		}

		var running sync.WaitGroup
		defer running.Wait()
		ctx, stop := context.WithTimeout(t.Context(), time.Hour)
		defer stop()
		for i := range workers {
			running.Go(func() {
				if err := confirm(ctx, fmt.Sprint("worker-", i+1), connect()...); err != nil && ctx.Err() == nil {
					t.Error(err)
				}
			})
		}
		want := feed(ctx, t, connect(kgo.ProducerLinger(0)))
		await(ctx, t, want, connect(kgo.ConsumeTopics(outputTopic), kgo.FetchIsolationLevel(kgo.ReadCommitted())))
	})
}

// feed returns the values that the input should give.
func feed(ctx context.Context, t *testing.T, options []kgo.Opt) map[string]bool {
	source, err := kgo.NewClient(options...)
	if err != nil {
		t.Fatal(err)
	}
	defer source.Close()
	want := map[string]bool{}
	size := (*records + bursts - 1) / bursts
	for first := 0; first < *records; first += size {
		var burst []*kgo.Record
		for i := first; i < min(first+size, *records); i++ {
			key, value := order(i)
			burst = append(burst, &kgo.Record{Topic: inputTopic, Key: key, Value: value})
			want[string(shipment(value))] = true
		}
		if err := source.ProduceSync(ctx, burst...).FirstErr(); err != nil {
			t.Fatal(err)
		}
		time.Sleep(workSeconds * time.Second / bursts)
	}
	return want
}

// await reads until it has had each wanted value.
func await(ctx context.Context, t *testing.T, want map[string]bool, options []kgo.Opt) {
	reader, err := kgo.NewClient(options...)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	for len(want) > 0 {
		fetches := reader.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			t.Fatalf("%d results are missing: %v", len(want), err)
		}
		for _, r := range fetches.Records() {
			if !want[string(r.Value)] {
				t.Fatalf("%q is repeated or wrong", r.Value)
			}
			delete(want, string(r.Value))
		}
	}
}

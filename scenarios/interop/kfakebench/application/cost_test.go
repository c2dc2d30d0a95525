//go:build synctests && unix

package application

import (
	"context"
	"flag"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncesim/oncesim/scenarios/apptest"
)

// Both sides have this cluster, and get their input in this many bursts over this time.
const (
	nodes, workers, partitions = 3, 2, 2
	bursts, workSeconds        = 40, 10
)

var (
	records = flag.Int("records", 200, "input records in a run")
	runs    = flag.Int("runs", 1, "runs, each on a new cluster")
)

// TestKfake has no replication, disk, fault or history. It compares the output with the input at the end.
func TestKfake(t *testing.T) {
	measure(t, func() {
		for range *runs {
			runOnKfake(t)
		}
	})
}

// TestApptestSteady does what kfake does, on a cluster with a broker's usual sizes.
func TestApptestSteady(t *testing.T) {
	measure(t, func() {
		steady := app(
			"abort-percent=0", "txn-version=2", "tick-ms=100",
			"internal-partitions=2", "internal-segment-bytes=1048576", "checkpoint-bytes=1048576",
			"catch-up-entries=1024", "net-latency-us=200", "disk-latency-us=500",
			"net-spikes-per-mille=0", "net-splits-per-mille=0",
		)
		for seed := range *runs {
			// It has no faults, and is pinned so that the seed draws no setting that was added since.
			steady.Script = fmt.Sprintf("version 1\nscenario application\nseed %d\npinned 4\n", seed+1)
			apptest.Run(t, steady)
		}
	})
}

// TestApptestFaults leaves the faults and the sizes to the seeds, as a user's test does.
func TestApptestFaults(t *testing.T) {
	measure(t, func() { apptest.Run(t, app()) })
}

func app(settings ...string) apptest.App {
	input := make([]apptest.Record, *records)
	for i := range input {
		input[i].Topic = inputTopic
		input[i].Key, input[i].Value = order(i)
	}
	return apptest.App{
		Main: func(ctx context.Context, in *apptest.Instance) error {
			return confirm(ctx, in.Name, kgo.SeedBrokers(in.Brokers...), kgo.Dialer(in.Dial))
		},
		Group: group, Input: input, Outputs: []string{outputTopic},
		Expect: func(in apptest.Record) []apptest.Record {
			return []apptest.Record{{Key: in.Key, Value: shipment(in.Value)}}
		},
		Seeds: fmt.Sprint("1..", *runs),
		Settings: append(settings, fmt.Sprint("nodes=", nodes), fmt.Sprint("workers=", workers),
			fmt.Sprint("partitions=", partitions), fmt.Sprint("work-seconds=", workSeconds)),
	}
}

// measure logs the CPU time of a run. Under "oncesim test" no run is repeated in a fresh process.
func measure(t *testing.T, allRuns func()) {
	t.Setenv("ONCESIM_SELFCHECK", "off")
	start := cpuTime(t)
	allRuns()
	each := (cpuTime(t) - start) / time.Duration(*runs)
	t.Logf("%d runs of %d records: %.1f CPU-ms each", *runs, *records, each.Seconds()*1000)
}

func cpuTime(t *testing.T) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		t.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

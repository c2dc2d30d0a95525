//go:build linux

package scenarios_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
)

func usage(b *testing.B) (cpu time.Duration, peakMB float64) {
	var u syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &u); err != nil {
		b.Fatal(err)
	}
	return time.Duration(u.Utime.Nano() + u.Stime.Nano()), float64(u.Maxrss) / 1024
}

func mustHold(b *testing.B, script *faults.Script) *scenarios.Result {
	result := run(b, script)
	if result.Verdict != checker.OK {
		b.Errorf("%v\n%s", result, result.Explain())
	}
	return result
}

// BenchmarkSeeds generates, simulates and checks seeds from 1 of every scenario, in
// one job. CPU time and peak memory are the whole process's, so run it alone:
//
//	GOMAXPROCS=1 go test ./scenarios -run '^$' -bench Seeds -benchtime 20x
func BenchmarkSeeds(b *testing.B) {
	scenarios.CollectSeldom(1)
	all := scenarios.List().Scenarios
	start, _ := usage(b)
	var seed uint64
	var simulated, committed float64
	for b.Loop() {
		seed++
		for _, scenario := range all {
			result := mustHold(b, generate(b, scenario.Name, seed))
			simulated += result.SimSeconds
			committed += float64(result.Txns.Committed)
		}
	}
	end, peak := usage(b)
	cpu := (end - start).Seconds()
	b.ReportMetric(float64(b.N*len(all))/cpu, "runs/cpu-s")
	b.ReportMetric(simulated/cpu, "sim-s/cpu-s")
	b.ReportMetric(committed/cpu, "txn/cpu-s")
	b.ReportMetric(peak, "peak-MB")
}

// BenchmarkScale runs the same seeds ten times as long, and ten times as wide.
func BenchmarkScale(b *testing.B) {
	scenarios.CollectSeldom(1)
	for _, size := range []struct {
		name     string
		settings []string
	}{
		{"base", []string{"transactions=80", "work-seconds=24", "fault-count=8", "partitions=3"}},
		{"longer", []string{"transactions=800", "work-seconds=240", "fault-count=80", "partitions=3"}},
		{"wider", []string{"transactions=80", "work-seconds=24", "fault-count=8", "partitions=30"}},
	} {
		b.Run(size.name, func(b *testing.B) {
			start, _ := usage(b)
			var seed uint64
			for b.Loop() {
				seed++
				mustHold(b, generate(b, "pipeline", seed, size.settings...))
			}
			end, _ := usage(b)
			b.ReportMetric((end-start).Seconds()*1000/float64(seed), "cpu-ms/seed")
		})
	}
}

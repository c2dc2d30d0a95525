//go:build linux

package scenarios_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/oncesim/oncesim/checker"
)

func usage(b *testing.B) (cpu time.Duration, peakMB float64) {
	var u syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &u); err != nil {
		b.Fatal(err)
	}
	return time.Duration(u.Utime.Nano() + u.Stime.Nano()), float64(u.Maxrss) / 1024
}

// BenchmarkSeeds generates, simulates and checks pipeline seeds from 1, in one
// job. CPU time and peak memory are the whole process's, so run it alone:
//
//	go test ./scenarios -run '^$' -bench Seeds -benchtime 200x
func BenchmarkSeeds(b *testing.B) {
	start, _ := usage(b)
	var seed uint64
	var simulated, committed float64
	for b.Loop() {
		seed++
		result := run(b, generate(b, "pipeline", seed))
		if result.Verdict != checker.OK {
			b.Errorf("%v\n%s", result, result.Explain())
		}
		simulated += result.SimSeconds
		committed += float64(result.Txns.Committed)
	}
	end, peak := usage(b)
	cpu := (end - start).Seconds()
	b.ReportMetric(float64(seed)/cpu, "seeds/cpu-s")
	b.ReportMetric(simulated/cpu, "sim-s/cpu-s")
	b.ReportMetric(committed/cpu, "txn/cpu-s")
	b.ReportMetric(peak, "peak-MB")
}

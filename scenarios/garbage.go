package scenarios

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
)

// jobBytes is the memory that Go may use for one job before it collects. With the
// program's own code, that keeps a job under 100 MB.
const jobBytes = 68 << 20

var collector struct {
	allowed atomic.Int64
	started sync.Once
}

// CollectSeldom sets the garbage collector of the whole process for so many runs at a
// time. It is for a program that does little else, and does nothing if GOGC or
// GOMEMLIMIT is set.
//
// A run keeps a few megabytes alive and allocates far more, so by default half of its
// time goes to the collector. After this call garbage builds up to a fixed size. While
// the runs keep too much alive for that, the collector has its usual settings.
func CollectSeldom(jobs int) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	collector.allowed.Store(int64(min(jobs, runtime.GOMAXPROCS(0))) * jobBytes)
	collector.started.Do(func() { adjustCollector(0) })
}

// adjustCollector runs again after each collection. The limit in force is 0 at first.
func adjustCollector(inForce int64) {
	const usualPercent, noLimit = 100, math.MaxInt64
	limit, percent := collector.allowed.Load(), -1
	if usualPeak() > limit {
		limit, percent = noLimit, usualPercent
	}
	if limit != inForce {
		debug.SetMemoryLimit(limit)
		debug.SetGCPercent(percent)
	}
	// An object with a pointer has its memory to itself, so the next collection frees it.
	runtime.AddCleanup(new(*byte), adjustCollector, limit)
}

// usualPeak is the memory at which the usual settings would collect next.
func usualPeak() int64 {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(samples)
	value := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	live, total, objects, free, released := value(0), value(1), value(2), value(3), value(4)
	overhead := total - objects - free - released
	return overhead + 2*live
}

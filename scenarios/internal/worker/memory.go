package worker

import (
	"fmt"
	"os"
	"runtime/metrics"
)

// Memory is the resident size of this process in bytes. Where the system has no
// /proc, it is what Go has mapped and not given back, which is more.
func Memory() uint64 {
	var mapped, resident uint64
	if text, err := os.ReadFile("/proc/self/statm"); err == nil {
		if _, err := fmt.Sscan(string(text), &mapped, &resident); err == nil {
			return resident * uint64(os.Getpagesize())
		}
	}
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64() - samples[1].Value.Uint64()
}

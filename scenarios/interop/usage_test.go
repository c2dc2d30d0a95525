//go:build interop

package interop

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// ticksPerSecond is the unit of CPU time in /proc.
const ticksPerSecond = 100

// cpuSeconds is the CPU time that the nodes have used.
func (c *cluster) cpuSeconds() (sum float64) {
	for node := 1; node <= nodeCount; node++ {
		stat := must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", c.PID(node))))(c.tb)
		afterName := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		for _, ticks := range afterName[11:13] { // utime, stime
			sum += must(strconv.ParseFloat(ticks, 64))(c.tb) / ticksPerSecond
		}
	}
	return sum
}

var peakResident = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// peakMiB adds up the greatest resident sizes that the nodes have had.
func (c *cluster) peakMiB() (sum float64) {
	for node := 1; node <= nodeCount; node++ {
		sum += c.nodePeakMiB(node)
	}
	return sum
}

func (c *cluster) nodePeakMiB(node int) float64 {
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", c.PID(node))))(c.tb)
	return must(strconv.ParseFloat(string(peakResident.FindSubmatch(status)[1]), 64))(c.tb) / 1024
}

// awaitIdle waits until the nodes have done what they were given.
func (c *cluster) awaitIdle() {
	c.await("the nodes to be idle", func() error {
		const sample, idleCores = 2 * time.Second, 0.1
		before := c.cpuSeconds()
		time.Sleep(sample)
		return equal(c.cpuSeconds()-before < idleCores*sample.Seconds(), true)
	})
}

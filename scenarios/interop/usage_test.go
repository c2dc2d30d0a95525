//go:build interop

package interop

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

// ticksPerSecond is the unit of CPU time in /proc.
const ticksPerSecond = 100

// cpuTimes are in seconds. The others, neither a node nor the load, show
// whether the machine was quiet enough for wall-clock figures.
type cpuTimes struct {
	nodes, others float64
	// compiling is the part of nodes that went to a JVM's compilers.
	compiling float64
}

func (t cpuTimes) since(before cpuTimes) cpuTimes {
	return cpuTimes{t.nodes - before.nodes, max(0, t.others-before.others), t.compiling - before.compiling}
}

func (c *cluster) cpuTimes() (t cpuTimes) {
	seconds := func(fields []string) (sum float64) {
		for _, field := range fields {
			sum += must(strconv.ParseFloat(field, 64))(c.tb) / ticksPerSecond
		}
		return sum
	}
	used := func(stat []byte) float64 {
		return seconds(strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))[11:13]) // utime, stime
	}
	ofProcess := func(pid int) float64 { return used(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)))(c.tb)) }
	for node := 1; node <= nodeCount; node++ {
		t.nodes += ofProcess(c.PID(node))
		for _, thread := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", c.PID(node))))(c.tb) {
			// A thread may have ended since it was listed.
			if stat, err := os.ReadFile(thread); err == nil && bytes.Contains(stat, []byte(" CompilerThre")) {
				t.compiling += used(stat)
			}
		}
	}
	machine := seconds(strings.Fields(string(must(os.ReadFile("/proc/stat"))(c.tb)))[1:4]) // user, nice, system
	t.others = machine - t.nodes - ofProcess(os.Getpid())
	return t
}

// awaitQuiet gives other processes some time to finish before a wall-clock measurement.
func (c *cluster) awaitQuiet() {
	const sample, quietCores = 2 * time.Second, 0.2
	for deadline := time.Now().Add(10 * time.Minute); !testing.Short() && time.Now().Before(deadline); {
		before := c.cpuTimes()
		time.Sleep(sample)
		if c.cpuTimes().since(before).others < quietCores*sample.Seconds() {
			return
		}
	}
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
		before := c.cpuTimes()
		time.Sleep(sample)
		return equal(c.cpuTimes().since(before).nodes < idleCores*sample.Seconds(), true)
	})
}

//go:build interop

package interop

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
)

// ticksPerSecond is the unit of CPU time in /proc.
const ticksPerSecond = 100

// cpuTimes are in seconds. The others, neither a node nor the load, show
// whether the machine was quiet enough for wall-clock figures.
type cpuTimes struct{ nodes, others float64 }

func (t cpuTimes) since(before cpuTimes) cpuTimes {
	return cpuTimes{t.nodes - before.nodes, max(0, t.others-before.others)}
}

func (c *cluster) cpuTimes() (t cpuTimes) {
	seconds := func(fields []string) (sum float64) {
		for _, field := range fields {
			sum += must(strconv.ParseFloat(field, 64))(c.tb) / ticksPerSecond
		}
		return sum
	}
	ofProcess := func(pid int) float64 {
		stat := string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)))(c.tb))
		return seconds(strings.Fields(stat[strings.LastIndex(stat, ")")+1:])[11:13]) // utime, stime
	}
	for node := 1; node <= nodeCount; node++ {
		t.nodes += ofProcess(c.PID(node))
	}
	machine := seconds(strings.Fields(string(must(os.ReadFile("/proc/stat"))(c.tb)))[1:4]) // user, nice, system
	t.others = machine - t.nodes - ofProcess(os.Getpid())
	return t
}

var peakResident = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// peakMiB adds up the greatest resident sizes that the nodes have had.
func (c *cluster) peakMiB() (sum float64) {
	for node := 1; node <= nodeCount; node++ {
		status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", c.PID(node))))(c.tb)
		sum += must(strconv.ParseFloat(string(peakResident.FindSubmatch(status)[1]), 64))(c.tb) / 1024
	}
	return sum
}

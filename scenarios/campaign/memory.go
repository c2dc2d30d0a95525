package campaign

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oncesim/oncesim/scenarios/internal/worker"
)

// mostMemorySteps bounds a memoryUse, however long the campaign.
const mostMemorySteps = 16

// memoryUse is the resident size of a campaign and its workers, added up, over time.
type memoryUse struct {
	// PeakMiB has the most that was seen in each step of StepSeconds.
	StepSeconds int   `json:"step_seconds"`
	PeakMiB     []int `json:"peak_mib"`
}

func (m *memoryUse) step() time.Duration { return time.Duration(m.StepSeconds) * time.Second }

// note doubles the step whenever the list is full.
func (m *memoryUse) note(at time.Duration, mib int) {
	m.StepSeconds = max(m.StepSeconds, 1)
	for at/m.step() >= mostMemorySteps {
		var joined []int
		for pair := range slices.Chunk(m.PeakMiB, 2) {
			joined = append(joined, slices.Max(pair))
		}
		m.StepSeconds, m.PeakMiB = 2*m.StepSeconds, joined
	}
	i := int(at / m.step())
	for len(m.PeakMiB) <= i {
		m.PeakMiB = append(m.PeakMiB, mib)
	}
	m.PeakMiB[i] = max(m.PeakMiB[i], mib)
}

func (m *memoryUse) sentence() string {
	return fmt.Sprintf("Memory of all processes in MiB, the most in each %v: %s.", m.step(), strings.Trim(fmt.Sprint(m.PeakMiB), "[]"))
}

// measureMemory takes each worker's size from the end of its latest run.
func (c *campaign) measureMemory() (mib int) {
	bytes := worker.Memory()
	for _, size := range c.workerMemory {
		bytes += size
	}
	c.chargeTime()
	c.state.Stint.Memory.note(c.state.Stint.Wall, int(bytes>>20))
	return int(bytes >> 20)
}

package workload

import "fmt"

// A run keeps its whole history in memory.
const (
	// MaxSize bounds [Values.RunSize], so that any run fits in a few gibibytes.
	MaxSize = 650_000
	// SizePerMiB is the size of run that a mebibyte holds, with room for the work that faults repeat.
	SizePerMiB = 100
	// maxDrawnSize bounds the bursts that a seed draws, to what a campaign allows by default.
	maxDrawnSize = 100_000
)

// RunSize is about how many records a run's history holds, with its other
// operations counted as the records that would take as much memory.
func (v Values) RunSize() int { return v.Int(Size)*v.burstSize() + v.idleSize() }

// CheckSize refuses a run beyond [MaxSize].
func (v Values) CheckSize() error {
	if v.RunSize() <= MaxSize {
		return nil
	}
	return fmt.Errorf("the run is too large to keep in memory: its size is %d, expected at most %d; "+
		"the size is transactions × (txn-records + 12) × (readers + 8) / 10 + "+
		"work-seconds × (readers + workers) / 2, so lower one of those, and run more seeds", v.RunSize(), MaxSize)
}

// Settings count as no less than the most that a seed draws for them, so that
// the same given values are legal with every seed.

func (v Values) readers() int { return max(v.IntOr("readers", 0), 2) }

func (v Values) burstSize() int { return (v.IntOr("txn-records", 0) + 12) * (v.readers() + 8) / 10 }

// idleSize is for the polls that go on whether or not there is work.
func (v Values) idleSize() int {
	return max(v.IntOr(Span, 0), 30) * (v.readers() + max(v.IntOr("workers", 0), 3)) / 2
}

// mostBursts is how many fit beside the other settings, but at least one.
func (v Values) mostBursts() int {
	return max(1, min(maxDrawnSize, MaxSize-v.idleSize())/v.burstSize())
}

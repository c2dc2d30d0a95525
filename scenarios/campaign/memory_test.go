package campaign

import (
	"slices"
	"testing"
	"time"
)

func TestMemoryKeepsItsPeaksInBoundedSpace(t *testing.T) {
	var m memoryUse
	for at := time.Duration(0); at < 30*time.Minute; at += time.Second {
		mib := 50
		if at == 5*time.Minute {
			mib = 900
		}
		m.note(at, mib)
	}
	want := slices.Repeat([]int{50}, 15)
	want[2] = 900
	if m.StepSeconds != 128 || !slices.Equal(m.PeakMiB, want) {
		t.Error(m.sentence())
	}
}

func TestMemoryShowsAWorkerThatGrows(t *testing.T) {
	peak := func(more ...string) int {
		options := small(t.TempDir(), 2, more...)
		options.Jobs = 1
		return slices.Max(mustRun(t, options).Memory.PeakMiB)
	}
	if flat, growing := peak(), peak(plantHoard); growing-flat < hoardMiB {
		t.Errorf("%d MiB, and %d MiB when each of two runs keeps %d", flat, growing, hoardMiB)
	}
}

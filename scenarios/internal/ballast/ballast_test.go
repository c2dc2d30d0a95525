package ballast

import (
	"runtime"
	"testing"
)

func TestBallastFollowsTheRunsThatOverlap(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	process.blocks = nil
	expect := func(when string, runs uint64) {
		t.Helper()
		if got := Bytes(); got != runs*bytesPerRun {
			t.Errorf("%s: %d bytes, expected those of %d runs", when, got, runs)
		}
	}
	Hold()()
	defer Hold()()
	expect("one run after another", 1)
	defer Hold()()
	expect("two at once", 2)
	defer Hold()()
	expect("more runs than cores", 2)
}

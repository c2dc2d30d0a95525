// Package ballast makes garbage collection rare while runs are simulated. A run
// keeps a few megabytes alive and allocates far more, so by default half of its
// time goes to the collector. Ballast is never touched, and so takes no memory
// itself, but it lets that much garbage build up between collections. Unlike a
// higher GOGC it adds nothing in proportion to a large history.
package ballast

import (
	"runtime"
	"sync"
)

const bytesPerRun = 56 << 20

var process struct {
	sync.Mutex
	running int
	// blocks are kept for good, because memory that is used again must be zeroed.
	blocks [][]byte
}

// Hold provides ballast for one more run, until release is called.
func Hold() (release func()) {
	process.Lock()
	defer process.Unlock()
	process.running++
	if len(process.blocks) < min(process.running, runtime.GOMAXPROCS(0)) {
		process.blocks = append(process.blocks, make([]byte, bytesPerRun))
	}
	return func() {
		process.Lock()
		defer process.Unlock()
		process.running--
	}
}

// Bytes is how much of the heap is ballast.
func Bytes() uint64 {
	process.Lock()
	defer process.Unlock()
	return uint64(len(process.blocks)) * bytesPerRun
}

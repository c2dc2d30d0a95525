package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// A heapKeeper keeps the memory of a check low, at little cost in time. A long history and its facts make a large heap,
// nearly all of it alive. Go would search that for garbage again and again as it grows, and then let it double.
//
// So collections come between the steps of a check instead, when most of what the last step left is garbage. Go's own
// are off until the facts are known.
type heapKeeper struct {
	// paused is true while the collector is off.
	paused bool
	// kept is the size of the heap after the last collection.
	kept uint64
}

const (
	// heapGrowth is how many times its size the heap may reach between two collections.
	heapGrowth = 1.13
	// smallHeap is the size below which the usual collections are enough.
	smallHeap = 128 << 20
)

// pause turns the collector off, unless the user has set it.
func (k *heapKeeper) pause() {
	k.paused = os.Getenv("GOGC") == ""
	if k.paused {
		debug.SetGCPercent(-1)
	}
}

func (k *heapKeeper) resume() {
	const defaultPercent = 100
	if k.paused {
		debug.SetGCPercent(defaultPercent)
	}
	k.paused = false
}

func (k *heapKeeper) beforePromise() {
	k.collect()
	k.resume()
}

// collect does so only if the heap has grown enough.
func (k *heapKeeper) collect() {
	if size := heapSize(); size > smallHeap && float64(size) > heapGrowth*float64(k.kept) {
		runtime.GC()
		k.kept = heapSize()
	}
}

func heapSize() uint64 {
	size := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(size)
	return size[0].Value.Uint64()
}

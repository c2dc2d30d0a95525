//go:build oncesim_seeded

package seeded

import _ "unsafe" // for go:linkname

// Runtime reports whether this binary has the seeded runtime.
const Runtime = true

// NextBubble seeds the next synctest bubble that the calling goroutine starts.
// If the linker cannot find it, the build tag was given without the overlay:
// run the tests with "oncesim test".
//
//go:linkname NextBubble runtime.oncesimSeedNextBubble
func NextBubble(seed uint64)

// CatchPanics has catch called for a panic that would end the process, on the calling goroutine
// or on any that descends from it, also through time.AfterFunc. catch runs on the
// goroutine that panicked, which then ends.
//
//go:linkname CatchPanics runtime.oncesimCatchPanics
func CatchPanics(catch func(value any))

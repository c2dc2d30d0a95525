//go:build !oncesim_seeded

package seeded

// Runtime reports whether this binary has the seeded runtime.
const Runtime = false

// NextBubble does nothing without the seeded runtime.
func NextBubble(uint64) {}

// CatchPanics does nothing without the seeded runtime.
func CatchPanics(func(value any)) {}

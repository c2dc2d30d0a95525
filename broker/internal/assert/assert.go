// Package assert stops a node whose own invariants no longer hold, before it can
// store or send what follows from that. Assertions are always on, so they must be
// cheap. Bad input from a client, a file or a disk gets an error, never an
// assertion. The package imports nothing.
package assert

// That panics unless an invariant holds. The text says what should be true.
func That(holds bool, invariant string) {
	if !holds {
		panic("broken invariant: " + invariant)
	}
}

// Package seeded is the test binary's side of the runtime that package overlay
// builds. It imports nothing of ours.
package seeded

// Package model says what clients saw and what they should have seen.
//
// It owns the history (a [Header] and a list of [Op]), its file format, the
// sequential reference functions, and the models that Porcupine checks, as
// pure functions. It imports nothing else of oncesim. docs/history.md is the
// manual for programs that record a history.
package model

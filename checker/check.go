// Package checker judges a history: it gives a verdict, and evidence for each
// broken promise. It also writes the HTML report of a run.
//
// It sees only what clients saw, and imports only package model of oncesim.
// docs/promises.md lists the promises.
package checker

import "github.com/oncesim/oncesim/model"

// Options adjust a check. The zero value is ready to use.
type Options struct {
	// Profile overrides the profile in the history's header.
	Profile model.Profile
	// References holds, by application name, the function of each
	// application whose reference is "custom".
	References map[string]model.Reference
	// Budget bounds the model steps of each Porcupine search, after which its
	// check is Undecided. Zero means two million.
	Budget int
}

// Check judges h, which it does not change. The same history always gets the
// same result. An error means that h is malformed, not that a promise broke.
func Check(h *model.History, _ Options) (*Result, error) {
	if err := h.Validate(); err != nil {
		return nil, err
	}
	return &Result{Verdict: Undecided}, nil
}

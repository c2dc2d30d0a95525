package faults

import (
	"slices"
	"strconv"
	"time"
)

// Outcome is what became of one fault of a script.
type Outcome struct {
	Fault Fault
	Fired bool
	// Event and Start say when it fired, and End when its effect was over.
	Event      uint64
	Start, End time.Duration
	// Machines names those that it struck.
	Machines []string
	// Reason says why it did not fire.
	Reason string
}

// Outcomes says what has become of each fault, in the script's order.
func (in *Injector) Outcomes() []Outcome {
	outcomes := make([]Outcome, len(in.strikes))
	for i, s := range in.strikes {
		outcomes[i] = s.Outcome
		if !s.Fired && s.Reason == "" {
			outcomes[i].Reason = in.whyUnfired(s)
		}
	}
	for _, e := range in.effects {
		outcomes[slices.Index(in.strikes, e.strike)].End = in.world.Now()
	}
	return outcomes
}

func (in *Injector) whyUnfired(s *strike) string {
	t := s.Fault.Trigger
	switch {
	case s.triggered || !t.onSomething():
		return "the run ended first"
	case s.due == never:
		return "the fault above it never struck"
	}
	seen := in.occurrences(s) - int(s.due-t.Count)
	if seen == 0 {
		return "that never happened before healing"
	}
	return "that happened only " + times(seen) + " before healing"
}

func times(n int) string {
	if n == 1 {
		return "once"
	}
	return strconv.Itoa(n) + " times"
}

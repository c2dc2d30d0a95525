package scenarios

import (
	"fmt"
	"iter"
	"strconv"
	"strings"
)

// Seeds is a range of seeds, with both ends included.
type Seeds struct {
	First, Last uint64
}

// ParseSeeds reads "A..B", or a single seed.
func ParseSeeds(text string) (Seeds, error) {
	first, last, isRange := strings.Cut(text, "..")
	if !isRange {
		last = first
	}
	a, errFirst := strconv.ParseUint(strings.TrimSpace(first), 10, 64)
	b, errLast := strconv.ParseUint(strings.TrimSpace(last), 10, 64)
	switch {
	case errFirst != nil || errLast != nil:
		return Seeds{}, fmt.Errorf("expected a seed such as 7 or a range such as 1..50, found %q", text)
	case a > b:
		return Seeds{}, fmt.Errorf("expected the lower seed first, found %q", text)
	}
	return Seeds{a, b}, nil
}

// All yields the seeds in order.
func (s Seeds) All() iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for seed := s.First; seed <= s.Last; seed++ {
			if !yield(seed) || seed == s.Last {
				return
			}
		}
	}
}

package scenarios

import (
	"fmt"
	"iter"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/oncesim/oncesim/faults"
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

// ParseSettings reads settings that are each written KEY=VALUE.
func ParseSettings(texts ...string) ([]faults.Setting, error) {
	var list []faults.Setting
	for _, text := range texts {
		name, value, ok := strings.Cut(text, "=")
		if !ok {
			return nil, fmt.Errorf("expected KEY=VALUE, found %q", text)
		}
		list = append(list, faults.Setting{Name: strings.ToLower(strings.TrimSpace(name)), Value: value})
	}
	return list, nil
}

// ShellWord makes a path or a pattern one word of a printed command, which
// cannot be taken for a flag.
func ShellWord(text string) string {
	if strings.HasPrefix(text, "-") {
		text = "./" + text
	}
	return ShellQuote(text)
}

// ShellQuote makes any argument one word of a printed command.
func ShellQuote(text string) string {
	// Only a NUL byte cannot be quoted, and no argument has one.
	word, _ := syntax.Quote(text, syntax.LangBash)
	return word
}

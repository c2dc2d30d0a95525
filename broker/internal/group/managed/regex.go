package managed

import (
	"regexp/syntax"
)

// maxRegexSize bounds the time that each byte of a topic's name takes to match.
// An expression's length does not, since a count such as {1000} multiplies it.
const maxRegexSize = 4096

// checkRegex accepts only what regexp.Compile does, and does not pay for compiling it.
func checkRegex(regex string) *Refusal {
	parsed, err := syntax.Parse(regex, syntax.Perl)
	if err != nil {
		return Refuse(errInvalidRegex, "%.250s", err.Error())
	}
	if size := expandedSize(parsed); size > maxRegexSize {
		return Refuse(errInvalidRegex,
			"the expression has %d parts once its repeats are written out, expected at most %d", size, maxRegexSize)
	}
	return nil
}

func expandedSize(re *syntax.Regexp) int {
	size := 1
	for _, sub := range re.Sub {
		size += expandedSize(sub)
	}
	switch re.Op {
	case syntax.OpLiteral:
		return len(re.Rune)
	case syntax.OpRepeat:
		return size * max(re.Min, re.Max, 1)
	}
	return size
}

package faults

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// words is the rest of one line. It keeps the first error, after which it
// yields nothing, so that a parser need not check each step.
type words struct {
	rest []string
	err  error
}

func splitWords(line string) *words {
	return &words{rest: strings.Fields(strings.ReplaceAll(line, ":", " : "))}
}

func (w *words) done() bool { return len(w.rest) == 0 || w.err != nil }

func (w *words) fail(err error) {
	if w.err == nil {
		w.err = err
	}
}

// peek returns the next word in lower case, or "".
func (w *words) peek() string {
	if w.done() {
		return ""
	}
	return strings.ToLower(w.rest[0])
}

func (w *words) expected(what string) error {
	if w.done() {
		return fmt.Errorf("expected %s, found the end of the line", what)
	}
	return fmt.Errorf("expected %s, found %s", what, quote(w.rest[0]))
}

func quote(word string) string {
	const longest = 40
	if len(word) > longest {
		return strconv.Quote(word[:longest]) + "..."
	}
	return strconv.Quote(word)
}

func (w *words) word(what string) string {
	if w.done() || w.rest[0] == ":" {
		w.fail(w.expected(what))
		return ""
	}
	word := w.rest[0]
	w.rest = w.rest[1:]
	return word
}

func (w *words) keyword(what string) string { return strings.ToLower(w.word(what)) }

func (w *words) accept(keyword string) bool {
	if w.peek() != keyword {
		return false
	}
	w.rest = w.rest[1:]
	return true
}

// acceptLast takes a keyword off the end of the line.
func (w *words) acceptLast(keyword string) bool {
	last := len(w.rest) - 1
	if last < 0 || !strings.EqualFold(w.rest[last], keyword) {
		return false
	}
	w.rest = w.rest[:last]
	return true
}

func (w *words) oneOf(keywords ...string) string {
	next := w.peek()
	if !slices.Contains(keywords, next) {
		w.fail(w.expected(`"` + strings.Join(keywords, `" or "`) + `"`))
		return ""
	}
	w.rest = w.rest[1:]
	return next
}

func (w *words) number(what string, least, most uint64) uint64 {
	n, err := strconv.ParseUint(w.peek(), 10, 64)
	switch {
	case err == nil && n >= least && n <= most:
	case err == nil && n > most, most == math.MaxUint64:
		w.fail(w.expected(fmt.Sprintf("%s, a whole number from %d to %d", what, least, most)))
	default:
		w.fail(w.expected(fmt.Sprintf("%s, a whole number from %d", what, least)))
	}
	w.word(what)
	return n
}

func (w *words) duration() time.Duration {
	const what = "a time with its unit, such as 500ms or 2s"
	d, err := time.ParseDuration(w.peek())
	if err != nil {
		w.fail(w.expected(what))
	}
	w.word(what)
	return d
}

func (w *words) percent() int {
	const what = "a whole percentage, such as 10% or -5%"
	digits, marked := strings.CutSuffix(w.peek(), "%")
	n, err := strconv.Atoi(digits)
	if err != nil || !marked {
		w.fail(w.expected(what))
	}
	w.word(what)
	return n
}

// end returns the first error, counting words left over as one.
func (w *words) end() error {
	if !w.done() {
		w.fail(w.expected("the end of the line"))
	}
	return w.err
}

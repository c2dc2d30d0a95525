package checker

import (
	"fmt"
	"strings"
	"time"
	"unicode"
)

// String lays the violation out for a terminal: what happened, the promise,
// and the evidence. It ends with a newline.
func (v Violation) String() string {
	var b strings.Builder
	line := func(format string, args ...any) {
		b.WriteString(printable(fmt.Sprintf(format, args...)))
		b.WriteByte('\n')
	}
	line("%s (%s): %s", v.Kind, v.Check, v.Summary)
	if v.Promise != "" {
		line("  promise: %s", v.Promise)
	}
	width := 0
	for _, e := range v.Evidence {
		width = max(width, len(e.Client))
	}
	for _, e := range v.Evidence {
		line("  %11s  %-*s  %s", seconds(e.Call), width, e.Client, e.Text)
		if e.Note != "" {
			line("  %11s  %-*s  ^ %s", "", width, "", e.Note)
		}
	}
	if v.Hint != "" {
		line("  possible cause: %s", v.Hint)
	}
	return b.String()
}

func seconds(t time.Duration) string { return fmt.Sprintf("%.4fs", t.Seconds()) }

// printable keeps names from a history from steering the terminal.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return unicode.ReplacementChar
	}, s)
}

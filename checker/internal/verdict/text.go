package verdict

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/oncesim/oncesim/checker/internal/show"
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
		line("  %11s  %-*s  %s", show.Seconds(e.Call), width, e.Client, e.Text)
		if e.Note != "" {
			line("  %11s  %-*s  ^ %s", "", width, "", e.Note)
		}
	}
	if v.Hint != "" {
		line("  possible cause: %s", v.Hint)
	}
	return b.String()
}

// printable keeps names from a history from steering the terminal.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return unicode.ReplacementChar
	}, s)
}

// Explain says on one screen which promise broke and on what evidence, or why
// the history is undecided. It is empty for one that is ok.
func (r *Result) Explain() string {
	var b strings.Builder
	if len(r.Violations) == 0 {
		for _, c := range r.Checks {
			if c.Verdict == Undecided {
				fmt.Fprintf(&b, "undecided (%s): %s\n", c.Name, printable(c.Reason))
			}
		}
		return b.String()
	}
	b.WriteString(r.Violations[0].String())
	var others []string
	for _, v := range r.Violations {
		if name := fmt.Sprintf("%s (%s)", v.Kind, v.Check); !slices.Contains(others, name) {
			others = append(others, name)
		}
	}
	if len(others) > 1 {
		fmt.Fprintf(&b, "  also: %s\n", strings.Join(others[1:], ", "))
	}
	return b.String()
}

package patch

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bluekeyes/go-gitdiff/gitdiff"
)

// hunk is some lines of a diff, and the index in the file at which they were.
type hunk struct {
	lines    []gitdiff.Line
	expected int
}

// applyTo gives up outer lines of context until the rest is found. With all of
// them the nearest match is taken, and with fewer there must be only one.
func (h hunk) applyTo(file []string) ([]string, error) {
	changes := func(l gitdiff.Line) bool { return l.Op != gitdiff.OpContext }
	leading, trailing := max(slices.IndexFunc(h.lines, changes), 0), 0
	for trailing < len(h.lines)-leading && !changes(h.lines[len(h.lines)-1-trailing]) {
		trailing++
	}
	if len(h.wanted()) == 0 && h.expected >= 0 && h.expected <= len(file) {
		return h.spliceAt(file, h.expected), nil
	}
	plain := make([]string, len(file))
	for i, line := range file {
		plain[i] = withoutSpacing(line)
	}
	if places := h.placesIn(plain); len(places) > 0 {
		distance := func(at int) int { return max(at-h.expected, h.expected-at) }
		return h.spliceAt(file, slices.MinFunc(places, func(a, b int) int { return distance(a) - distance(b) })), nil
	}
	const mostDropped = 10
	for dropped := 1; dropped <= min(leading+trailing, mostDropped); dropped++ {
		for front := max(dropped-trailing, 0); front <= min(dropped, leading); front++ {
			inner := hunk{lines: h.lines[front : len(h.lines)-(dropped-front)]}
			if places := inner.placesIn(plain); len(places) == 1 {
				return inner.spliceAt(file, places[0]), nil
			}
		}
	}
	for _, l := range h.lines {
		if l.Op == gitdiff.OpDelete && !slices.Contains(plain, withoutSpacing(l.Line)) {
			return nil, fmt.Errorf("the file has no line %q", strings.TrimSpace(l.Line))
		}
	}
	return nil, errors.New("its lines are not found together in one place")
}

// withoutSpacing lets a line match although gofmt has aligned it anew, or an
// editor has turned its tabs into spaces.
func withoutSpacing(line string) string { return strings.Join(strings.Fields(line), " ") }

func (h hunk) wanted() (lines []string) {
	for _, l := range h.lines {
		if l.Old() {
			lines = append(lines, withoutSpacing(l.Line))
		}
	}
	return lines
}

func (h hunk) placesIn(plain []string) (places []int) {
	wanted := h.wanted()
	for at := 0; len(wanted) > 0 && at+len(wanted) <= len(plain); at++ {
		if slices.Equal(plain[at:at+len(wanted)], wanted) {
			places = append(places, at)
		}
	}
	return places
}

func (h hunk) spliceAt(file []string, at int) []string {
	result := slices.Clone(file[:at])
	for _, l := range h.lines {
		switch l.Op {
		case gitdiff.OpAdd:
			result = append(result, l.Line)
		case gitdiff.OpContext:
			result = append(result, file[at])
			at++
		case gitdiff.OpDelete:
			at++
		}
	}
	return append(result, file[at:]...)
}

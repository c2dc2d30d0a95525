// Package stacks takes the parts that differ between replays out of a crash's
// message and stack.
package stacks

import (
	"path"
	"regexp"
	"strings"
)

var (
	numbers = regexp.MustCompile(`\b(0x)?[0-9a-f]*[0-9][0-9a-f]*\b|[0-9]+`)
	// frame matches a function and its place in a goroutine's stack.
	frame = regexp.MustCompile(`(?m)^(\S+)\(.*\)\n\t(.+:\d+)`)
)

// WithoutNumbers returns the start of a message, with N for each number.
func WithoutNumbers(text string) string {
	const longest = 100
	text, _, _ = strings.Cut(text, "\n")
	text = numbers.ReplaceAllString(text, "N")
	return strings.ToValidUTF8(text[:min(len(text), longest)], "")
}

// Calls lists the first calls in a stack dump, without the runtime's.
func Calls(stack string) []string {
	const most = 10
	var calls []string
	for _, match := range frame.FindAllStringSubmatch(stack, -1) {
		function := path.Base(match[1])
		if function != "panic" && !strings.HasPrefix(function, "runtime.") {
			calls = append(calls, function+" ("+path.Base(match[2])+")")
		}
		if len(calls) == most || function == "sim.(*task).run" || function == "sim.(*task).serveInPlace" {
			break
		}
	}
	return calls
}

// Package gotest has what the front ends for "go test" share. It imports scenarios.
package gotest

import (
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/oncesim/oncesim/scenarios"
)

// Seeds parses ONCESIM_SEED, or else ONCESIM_SEEDS, or else the test's own
// text, which an error calls source.
func Seeds(source, text string) (scenarios.Seeds, error) {
	for _, name := range []string{"ONCESIM_SEEDS", "ONCESIM_SEED"} {
		if value := os.Getenv(name); value != "" {
			source, text = name, value
		}
	}
	seeds, err := scenarios.ParseSeeds(text)
	if err != nil {
		return seeds, fmt.Errorf("%s: %w", source, err)
	}
	return seeds, nil
}

// RunPattern is the -run argument that selects a test.
func RunPattern(name string) string {
	levels := strings.Split(name, "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	return strings.Join(levels, "/")
}

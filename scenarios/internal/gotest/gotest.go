// Package gotest has what the front ends for "go test" share. It imports scenarios.
package gotest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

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

// Scripts returns the files that match a [filepath.Glob] pattern, and ends the test if there is none.
func Scripts(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if err != nil {
		t.Fatalf("%s: %v", pattern, err)
	}
	if len(paths) == 0 {
		t.Fatalf("no script matches %s", pattern)
	}
	return paths
}

// RunPattern is the -run argument that selects a test.
func RunPattern(name string) string {
	levels := strings.Split(name, "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	return strings.Join(levels, "/")
}

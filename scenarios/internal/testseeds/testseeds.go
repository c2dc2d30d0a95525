// Package testseeds lets the environment pick a test's seeds. It imports scenarios.
package testseeds

import (
	"fmt"
	"os"

	"github.com/oncesim/oncesim/scenarios"
)

// Choose parses ONCESIM_SEED, or else ONCESIM_SEEDS, or else the test's own
// text, which an error calls source.
func Choose(source, text string) (scenarios.Seeds, error) {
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

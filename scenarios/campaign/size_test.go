package campaign

import (
	"strings"
	"testing"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
)

func TestARunTooLargeForTheMemoryLimitIsRefusedAtOnce(t *testing.T) {
	large := []faults.Setting{{Name: "transactions", Value: "15000"}}
	options := Options{Dir: t.TempDir(), Seeds: &scenarios.Seeds{First: 1, Last: 1}, Settings: large}
	_, campaignErr := Run(t.Context(), options)
	_, shrinkErr := Shrink(t.Context(), &faults.Script{Scenario: "pipeline", Settings: large}, ShrinkOptions{})
	for _, err := range []error{campaignErr, shrinkErr} {
		if err == nil || !strings.Contains(err.Error(), "raise --memory-limit") {
			t.Errorf("got %v", err)
		}
	}
	options.Limits.MemoryMiB = 2048
	if _, err := options.plan(scenarios.Suite{}); err != nil {
		t.Errorf("with a higher limit: %v", err)
	}
}

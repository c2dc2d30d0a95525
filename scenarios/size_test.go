package scenarios

import (
	"strings"
	"testing"

	"github.com/oncesim/oncesim/faults"
)

func TestTheSameSizeIsLegalOrNotWithEverySeed(t *testing.T) {
	for given, legal := range map[string]bool{
		"transactions=1000000 txn-records=10000": false,
		"transactions=65 txn-records=10000":      false,
		"transactions=64 txn-records=10000":      true,
		"txn-records=10000":                      true,
		"txn-records=1300":                       true,
		"transactions=54000":                     true,
		"transactions=55000":                     false,
		"transactions=40000 readers=16":          false,
		"work-seconds=86400":                     true,
		"work-seconds=86400 workers=64":          false,
	} {
		for seed := range uint64(20) {
			script := &faults.Script{Scenario: "pipeline", Seed: seed}
			for setting := range strings.FieldsSeq(given) {
				name, value, _ := strings.Cut(setting, "=")
				script.Set(name, value)
			}
			_, err := Suite{}.Prepare(script)
			if legal != (err == nil) || err != nil && !strings.Contains(err.Error(), "too large") {
				t.Fatalf("%s, seed %d: %v", given, seed, err)
			}
		}
	}
}

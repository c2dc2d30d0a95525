package workload_test

import (
	"testing"

	"github.com/oncesim/oncesim/scenarios/workload"
)

func TestCanonicalSaysWhatWasExpected(t *testing.T) {
	workers := workload.Setting{Name: "workers", Min: 1, Max: 64}
	sasl := workload.Setting{Name: "sasl", Choices: []string{"PLAIN", "SCRAM-SHA-256"}}
	for _, test := range []struct {
		setting     workload.Setting
		value, want string
	}{
		{workers, " 007", "7"},
		{workers, "many", `workers is "many", expected a whole number from 1 to 64`},
		{workers, "0", `workers is "0", expected a whole number from 1 to 64`},
		{sasl, "plain", "PLAIN"},
		{sasl, "none", `sasl is "none", expected one of PLAIN, SCRAM-SHA-256`},
	} {
		got, err := test.setting.Canonical(test.value)
		if err != nil {
			got = err.Error()
		}
		if got != test.want {
			t.Errorf("%q: got %s, want %s", test.value, got, test.want)
		}
	}
}

package faults

import (
	"strings"
	"testing"
)

func TestAnswerFaultsAreReadOrRefused(t *testing.T) {
	for line, complaint := range map[string]string{
		"on request Produce 4: fail NOT_ENOUGH_REPLICAS":              "",
		"on reply Produce 4: fail NOT_ENOUGH_REPLICAS_AFTER_APPEND":   "",
		"on request Fetch 1: fail NOT_LEADER_OR_FOLLOWER":             "",
		"on request Fetch 1: fail NOT_LEADER_FOR_PARTITION":           "",
		"on reply Produce 2: throttle for 1s":                         "",
		"on reply Fetch 2: cut-batch":                                 "",
		"at 1s: stale-metadata all for 2s":                            "",
		"on request Produce 1: lose-write for 1s":                     "",
		"on reply Produce 4: fail NOT_ENOUGH_REPLICAS":                "after it has taken effect; expected one of NOT_",
		"on request Produce 4: fail NOT_ENOUGH_REPLICAS_AFTER_APPEND": "fails Produce without effect",
		"on request EndTxn 1: fail NOT_ENOUGH_REPLICAS":               "expected one of NOT_COORDINATOR",
		"on reply EndTxn 1: fail COORDINATOR_LOAD_IN_PROGRESS":        "no retriable error",
		"on request EndTxn 1: fail PRODUCER_FENCED":                   "no retriable error",
		"on request EndTxn 1: fail":                                   `expected an error after "fail"`,
		"on request ApiVersions 1: fail NOT_COORDINATOR":              "expected hold or drop",
		"on request EndTxn 1 after 1s: fail NOT_COORDINATOR":          "acts at once",
		"at 1s: fail NOT_COORDINATOR":                                 "fail needs a",
		"on request Produce 2: throttle for 1s":                       "throttle needs a reply",
		"on reply SaslHandshake 2: throttle for 1s":                   "no throttle time",
		"on reply Produce 2: cut-batch":                               `expected "on reply Fetch"`,
		"on reply Produce 2: lose-write":                              `expected "on request Produce"`,
	} {
		script, err := Parse("", strings.NewReader("version 1\n"+line))
		switch {
		case complaint == "" && (err != nil || script.Faults[0].String() != line):
			t.Errorf("%s: got %v, %v", line, script, err)
		case complaint != "" && (err == nil || !strings.Contains(err.Error(), complaint)):
			t.Errorf("%s: got %v, expected %q", line, err, complaint)
		}
	}
}

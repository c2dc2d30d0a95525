package cli

import (
	"strings"
	"testing"

	"github.com/oncesim/oncesim/cmd/oncesim/internal/coverage"
	"github.com/oncesim/oncesim/cmd/oncesim/internal/zoo"
)

func TestCoverageSaysWhatItNeeds(t *testing.T) {
	for line, want := range map[string]string{
		"coverage rafts":             `unknown package "rafts"; expected some of acl,`,
		"coverage raft -- --cpus 1m": "the campaign's flags, after --: unknown flag: --cpus",
	} {
		_, stderr := oncesim(t, 2, line)
		mentions(t, stderr, want)
	}
}

func TestCoverageListsGapsAndThenShares(t *testing.T) {
	var out strings.Builder
	err := printCoverage(&out, &zoo.Coverage{Packages: []coverage.Package{{
		Name: "broker/door", Statements: 8, Reached: 6,
		Gaps: []coverage.Gap{{File: "door.go", Function: "Door.Open", FirstLine: 5, LastLine: 6, Code: "d.alarms++"}},
	}}})
	if err != nil {
		t.Fatal(err)
	}
	mentions(t, out.String(),
		"broker/door/door.go\n  Door.Open  5-6  d.alarms++\n",
		"broker/door  75.0%    8           2\n")
}

package checker_test

import (
	"strings"
	"testing"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/model"
)

// The file is what "oncesim run scenarios/testdata/late-endtxn.sim" saved in
// version 1 of the format. It must keep its verdict: do not write it again.
func TestSavedHistoryOfVersion1(t *testing.T) {
	h, err := model.ReadFile("testdata/version1-late-endtxn.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	r := mustCheck(t, h)
	if r.Txns != (checker.TxnCounts{Committed: 5, Aborted: 1}) || verdictOf(r, "exactly-once") != checker.Violated {
		t.Fatalf("%+v %s", r.Txns, explain(r))
	}
	// The final look sees the record too, but the reader that met it first is named.
	if v := r.Violations[0]; v.Kind != checker.AbortedRead || !strings.HasPrefix(v.Summary, "reader-1.1 read") || r.Violations[1].Kind == v.Kind {
		t.Error(explain(r))
	}
}

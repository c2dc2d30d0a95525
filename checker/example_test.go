package checker_test

import (
	"fmt"
	"log"
	"os"
	"strings"
	"testing"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/model"
)

func ExampleCheck() {
	h, err := model.Decode(strings.NewReader(`{"oncesim_history":1}
{"op":"send","client":"shop","id":1,"call":1000000,"return":2000000,"outcome":"ok","topic":"orders","records":[{"value":"tea"}],"offset":0}
{"op":"read","client":"audit","id":1,"call":9000000,"return":9500000,"outcome":"ok","topic":"orders","final":true,"from":0}
{"op":"end","count":2}`))
	if err != nil {
		log.Fatal(err)
	}
	result, err := checker.Check(h, checker.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(result.Violations[0])
	// Output:
	// lost (durability): "tea" at orders/0@0 was acknowledged, but the log now ends before it.
	//   promise: An acknowledged record stays at its offset until retention or compaction may remove it.
	//       0.0010s  shop   send "tea" to orders/0 -> offset 0
	//       0.0090s  audit  final read orders/0 from 0 -> 0 records, up to 0
	//                       ^ it is gone
}

func manualsHistory(t testing.TB) string {
	manual, err := os.ReadFile("../docs/history.md")
	if err != nil {
		t.Fatal(err)
	}
	_, text, _ := strings.Cut(string(manual), "```json\n")
	text, _, _ = strings.Cut(text, "```")
	return text
}

func TestTheManualsHistoryPasses(t *testing.T) {
	h, err := model.Decode(strings.NewReader(manualsHistory(t)))
	if err != nil {
		t.Fatal(err)
	}
	if r := mustCheck(t, h); r.Verdict != checker.OK || r.Txns.Unknown != 1 {
		t.Error(explain(r))
	}
}

package cli

import (
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
)

var killRounds = flag.Int("kill-rounds", 2, "rounds of kill -9 in TestAcknowledgedCommitsSurviveKills")

func unusedAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

func TestAcknowledgedCommitsSurviveKills(t *testing.T) {
	const roundSeconds = 3
	// Not the test's own folder, which would go with the evidence of a run that cannot be had again.
	dir, err := os.MkdirTemp("", "oncesim-kills-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the history and the nodes' logs are kept in %s", dir)
		} else {
			_ = os.RemoveAll(dir)
		}
	})
	t.Chdir(dir)
	script := fmt.Sprintf("version 1\nset work-seconds %d\nset stall-percent 0\nset crash-percent 0\n", *killRounds*roundSeconds)
	for round := range *killRounds {
		target := []string{"coordinator", "all", "leader", "controller"}[round%4]
		script += fmt.Sprintf("at %ds: kill %s for 200ms\n", round*roundSeconds+1, target)
	}
	write(t, "kills.sim", script)
	stdout, _ := oncesim(t, 0, "verify kills.sim --json --report")
	result := jsonLines(t, stdout)[0]
	if kills := result["faults"].(map[string]any)["kill"]; kills != float64(*killRounds) {
		t.Fatalf("%v kills in %d rounds", kills, *killRounds)
	}
	history, err := model.ReadFile(filepath.Join(result["dir"].(string), "history.jsonl"))
	if err != nil {
		t.Fatal(err)
	}

	// The checker has passed the history. This counts again, in the plainest way.
	acknowledged, copies, busyRounds := map[string]bool{}, map[string]int{}, map[time.Duration]bool{}
	txn := func(op *model.Op) string { return fmt.Sprint(op.Client, " ", op.Txn) }
	for _, op := range history.Ops {
		if op.Kind == model.Commit && op.Outcome == model.OK {
			acknowledged[txn(op)], busyRounds[op.Return/(roundSeconds*time.Second)] = true, true
		}
		for _, record := range op.Records {
			if op.Final {
				copies[record.Tag]++
			}
		}
	}
	records := 0
	for _, op := range history.Ops {
		for _, record := range op.Records {
			if op.Kind == model.Send && acknowledged[txn(op)] {
				if records++; copies[record.Tag] != 1 {
					t.Errorf("a record of the transaction %s is there %d times", txn(op), copies[record.Tag])
				}
			}
		}
	}
	if records == 0 || len(busyRounds) < *killRounds/2 {
		t.Errorf("only %d of %d rounds had a commit", len(busyRounds), *killRounds)
	}
	t.Logf("%d commits with %d records; %d spans of %d s had a commit", len(acknowledged), records, len(busyRounds), roundSeconds)
}

func TestVerifyPausesAndRestartsItsNodes(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "faults.sim", "version 1\nset stall-percent 0\nset crash-percent 0\nat 0s: pause node 1 for 300ms\nat 1s: restart node 2\n")
	stdout, _ := oncesim(t, 0, "verify faults.sim --for 2s --json")
	if fired := fmt.Sprint(jsonLines(t, stdout)[0]["faults"]); fired != "map[pause:1 restart:1]" {
		t.Errorf("the faults that fired are %s", fired)
	}
}

func TestVerifyHoldsARequestAndRunsItsSavedScriptAgain(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "hold.sim", "version 1\nset stall-percent 0\nset crash-percent 0\non request EndTxn 3: hold for 1s\n")
	stdout, trace := oncesim(t, 0, "verify hold.sim --scenario acl --set sasl=PLAIN --nodes 1 --for 1s --report --trace --json")
	if !strings.Contains(trace, "LATE request EndTxn") {
		t.Error("the trace shows no late EndTxn")
	}
	t.Chdir(jsonLines(t, stdout)[0]["dir"].(string))
	oncesim(t, 0, "verify script.sim --nodes 1")
}

func TestVerifyRefusesBadFlags(t *testing.T) {
	bootstrap := " --bootstrap " + unusedAddress(t)
	for flags, want := range map[string]string{
		bootstrap + " --reach 200ms":                 "cannot reach the cluster",
		bootstrap + " --user alice":                  "needs --password-file",
		bootstrap + " --sasl PLAIN":                  "need --user",
		bootstrap + " --tls-ca verify_test.go":       "no PEM certificate",
		bootstrap + " --nodes 3":                     "not both",
		bootstrap + " --jobs 2 --fault-command true": "expected --jobs 1",
		" --bootstrap nowhere":                       "expected HOST:PORT",
		" --bootstrap=":                              "is empty",
		" --for 1500ms":                              "whole seconds",
		" --tls":                                     "for the cluster that --bootstrap names",
		" --scenario append --set abort-percent=10":  `append has no setting "abort-percent"`,
	} {
		if stdout, stderr := oncesim(t, 2, "verify"+flags); stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("verify%s printed %q and %q, want an error with %q", flags, stdout, stderr, want)
		}
	}
}

func TestVerifyRunsAFailureAgainAndShrinksIt(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "dirty.sim", "version 1\nset stall-percent 0\nset crash-percent 0\nset isolation read_uncommitted\n"+
		"set abort-percent 70\nset transactions 40\nat 0s: reset client\non request Produce: hold for 10ms\n")
	stdout, stderr := oncesim(t, 1, "verify dirty.sim --nodes 1 --for 1s --json")
	mentions(t, stderr, "failed again in 2 of 2 further runs", "with 0 of its 2 faults", "shrunk.sim --nodes 1")
	dir := jsonLines(t, stdout)[0]["dir"].(string)
	oncesim(t, 1, "check "+filepath.Join(dir, "history.jsonl"))
	if shrunk, err := faults.ParseFile(filepath.Join(dir, "shrunk.sim")); err != nil || len(shrunk.Faults) > 0 {
		t.Errorf("the shrunk script is %v, %v", shrunk, err)
	}
}

func TestVerifyListsTheVersionsThatItNeeds(t *testing.T) {
	stdout, _ := oncesim(t, 0, "verify --versions --scenario rebalance --set static-members=on")
	mentions(t, stdout, "OffsetFetch version 7", "JoinGroup version 5", "Produce version 7", "Produce version 12")
}

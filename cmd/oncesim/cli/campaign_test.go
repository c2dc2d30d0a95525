package cli

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
)

func TestCampaignMergeAndShrink(t *testing.T) {
	t.Chdir(t.TempDir())
	const failing = "campaign --seeds 1..2 --scenario Pipeline --no-shrink" + quick + unsafe
	out, errOut := oncesim(t, 1, failing+" --shard 0/2 --out a")
	mentions(t, out, "1 finding in 1 run", "replay: oncesim run a/findings/", "Probes never hit")
	mentions(t, errOut, "found ", "pipeline seed 1")
	oncesim(t, 1, failing+" --shard 1/2 --out b")

	out, _ = oncesim(t, 1, "merge a b --out ab --json")
	var report struct {
		Runs       int
		FailedRuns int `json:"failed_runs"`
		Findings   []struct{ Dir, Kind, Seed string }
		Probes     map[string]int
	}
	if err := json.Unmarshal([]byte(out), &report); err != nil || report.Runs != 2 || report.FailedRuns != 2 || report.Probes["txn.prepared"] != 2 {
		t.Fatalf("%v: %s", err, out)
	}

	finding := report.Findings[0]
	small, errOut := oncesim(t, 0, "shrink --budget 100000 --expect "+filepath.Join("ab", finding.Dir, "script.sim"))
	mentions(t, small, "# Shrunk from pipeline seed "+finding.Seed, "expect violation "+finding.Kind)
	mentions(t, errOut, " to 0 faults")
	write(t, "small.sim", small)
	if _, errOut = oncesim(t, 1, "run small.sim"); strings.Contains(errOut, "warning") {
		t.Error(errOut)
	}

	oncesim(t, 0, "campaign --seeds 1..2 --scenario append --shard 1/2 --out c"+quick)
	out, _ = oncesim(t, 2, "merge c")
	mentions(t, out, "missing: shard 0/2")
}

func TestCampaignCommandsRefuseBadInput(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "passes.sim", "version 1\nscenario append\nset transactions 2\nset work-seconds 1\n")
	write(t, "bad.sim", "version 1\nscenario append\n\nset nodes 2\n")
	for line, want := range map[string]string{
		"campaign --shard 3/3":                                     "I from 0 to N-1",
		"campaign --for 0s":                                        "--for",
		"campaign --seeds 9..1":                                    "lower seed first",
		"campaign --scenario nothing":                              "unknown scenario",
		"campaign --set window=round":                              "expected one of tumbling",
		"campaign --scenario append --set guarantee=at-least-once": "has no setting",
		"campaign --seeds 1..2 --search guided":                    "time limit",
		"campaign --memory-limit 0":                                "--memory-limit",
		"merge":                                                    "expected the folders",
		"merge nowhere":                                            "nowhere holds no campaign",
		"shrink passes.sim":                                        "passes.sim: the script does not fail",
		"shrink bad.sim":                                           "bad.sim: line 4",
	} {
		_, errOut := oncesim(t, 2, line)
		mentions(t, errOut, want)
	}
}

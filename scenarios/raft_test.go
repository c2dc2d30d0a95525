package scenarios_test

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
)

const smallRun = `version 1
set nodes 3
set transactions 12
set work-seconds 4
set exam off
set tick-ms 50
set election-ticks 5
set catch-up-entries 2
`

// traceOf runs some faults, each of which must fire and do no harm.
func traceOf(t *testing.T, lines ...string) string {
	t.Helper()
	script, err := faults.Parse("raft.sim", strings.NewReader(smallRun+strings.Join(lines, "\n")))
	if err != nil {
		t.Fatal(err)
	}
	var trace strings.Builder
	result, err := scenarios.Run(script, scenarios.Options{Trace: &trace})
	if err != nil {
		t.Fatal(err)
	}
	if result.Verdict != checker.OK {
		t.Fatalf("%s\n%v", result, result.Outcomes)
	}
	return trace.String()
}

func TestEveryRaftMessageCanBeStruck(t *testing.T) {
	lines := []string{"at 1s: move-leader controller for 200ms", "at 1500ms: kill leader for 2s"}
	for _, message := range faults.RaftMessages() {
		lines = append(lines, "on raft "+message.Name+": delay by 3ms")
	}
	trace := traceOf(t, lines...)
	for _, message := range faults.RaftMessages() {
		if !strings.Contains(trace, "raft-delayed type="+message.Name+" ") {
			t.Errorf("no %s was delayed", message.Name)
		}
	}
}

func TestOneRaftMessageIsStruckAlone(t *testing.T) {
	trace := traceOf(t,
		"on raft Append of __transaction_state/0 3: delay by 1s",
		"on raft AppendReply of metadata 4: repeat by 2s",
		"on raft AppendReply of partition 9: lose")
	for pattern, want := range map[string]int{
		`raft-delayed type=Append group=__transaction_state/0 `:           1,
		`raft-late type=Append group=__transaction_state/0 .* after=1s\n`: 1,
		`raft-late type=AppendReply group=metadata .* after=2s\n`:         1,
		`raft-lost type=AppendReply group=[a-z-]+/\d `:                    1,
		// The rest of the connection goes on, so no node misses another.
		`peer-silent|raft\.deposed`: 0,
	} {
		if got := len(regexp.MustCompile(pattern).FindAllString(trace, -1)); got != want {
			t.Errorf("the trace has %q %d times, want %d", pattern, got, want)
		}
	}
}

func TestALeaderThatHearsNoAnswersIsDeposedAlone(t *testing.T) {
	const group = " of __transaction_state/0"
	trace := traceOf(t,
		"set internal-partitions 1",
		"on raft AppendReply"+group+" 12: lose for 2s",
		"on raft HeartbeatReply"+group+" 1: lose for 4s")
	if !strings.Contains(trace, "probe raft.proposal-lost") || strings.Contains(trace, "peer-silent") {
		t.Error("want a leader deposed with a write pending, and no node given up for dead")
	}
}

func TestARaftTriggerNeedsAPartitionOfTheRun(t *testing.T) {
	script, err := faults.Parse("raft.sim", strings.NewReader("version 1\non raft Vote of nowhere/0: lose"))
	if err == nil {
		_, err = scenarios.Run(script, scenarios.Options{})
	}
	if err == nil || !strings.Contains(err.Error(), `line 2: there is no topic "nowhere"`) {
		t.Errorf("got %v", err)
	}
}

func TestAFocusBringsItsMomentsAbout(t *testing.T) {
	for focus, probes := range map[string][]string{
		"elections": {"raft.stale-message", "raft.proposal-lost"},
		"long-jobs": {"coordinator.load-abandoned", "worker.restore-interrupted", "worker.restore-stopped"},
	} {
		reached := map[string]int{}
		missing := probes
		for seed := uint64(1); seed <= 40 && len(missing) > 0; seed++ {
			result := run(t, generate(t, "wordcount", seed, "fault-focus="+focus, "restore-stops=3"))
			if result.Verdict != checker.OK {
				t.Fatal(result)
			}
			maps.Copy(reached, result.Probes)
			missing = slices.DeleteFunc(missing, func(probe string) bool { return reached[probe] > 0 })
		}
		if len(missing) > 0 {
			t.Errorf("no run with the focus %s reached %v", focus, missing)
		}
	}
}

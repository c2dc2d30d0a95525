package scenarios

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/sim"
)

// The checks that the runner makes itself, because no history shows them.
const (
	checkAssertions = "assertions"
	checkProgress   = "progress"
	checkReplicas   = "replicas"
	checkProtocol   = "protocol"
)

const (
	// kindDiverged is replicas that differ once the run is over.
	kindDiverged checker.Kind = "diverged"
	// kindWrongAnswer is a reply that no correct cluster gives.
	kindWrongAnswer checker.Kind = "wrong-answer"
)

// violationKinds are those that a script may expect.
var violationKinds = []checker.Kind{
	checker.Lost, checker.Duplicate, checker.AbortedRead, checker.PrecommittedRead, checker.TornTransaction,
	checker.InconsistentOffsets, checker.Phantom, checker.Reordered, checker.Skipped, checker.StaleOffsets,
	checker.Revived, checker.WrongState, checker.WrongOutput, checker.NotLinearizable, checker.Stuck,
	checker.Assertion, kindDiverged, kindWrongAnswer,
	// A campaign finds these, from outside the run's process.
	"spin", "out-of-memory", "crash", "mismatch",
}

// failure is a violation that the runner found.
type failure struct {
	checker.Violation
	// cause tells it from other failures of its kind, and is the same in
	// every run that meets the same bug.
	cause string
	stack []string
}

var (
	numbers = regexp.MustCompile(`\b[0-9a-f]*[0-9][0-9a-f]*\b|[0-9]+`)
	// frame matches a function and its place in a goroutine's stack.
	frame = regexp.MustCompile(`(?m)^(\S+)\(.*\)\n\t(.+:\d+)`)
)

func withoutNumbers(text string) string {
	const longest = 100
	text, _, _ = strings.Cut(text, "\n")
	text = numbers.ReplaceAllString(text, "N")
	return strings.ToValidUTF8(text[:min(len(text), longest)], "")
}

func panicked(where string, err *sim.PanicError) *failure {
	return &failure{
		Violation: checker.Violation{
			Check: checkAssertions, Kind: checker.Assertion,
			Summary: fmt.Sprintf("%s: %v", where, err),
			Promise: "No code breaks its own invariants, whatever the faults.",
		},
		cause: withoutNumbers(fmt.Sprint(err.Value)),
		stack: panicFrames(string(err.Stack)),
	}
}

// panicFrames lists the calls that led to a panic, without the addresses that
// differ between replays.
func panicFrames(stack string) []string {
	const most = 10
	if i := strings.LastIndex(stack, "\npanic("); i >= 0 {
		stack = stack[i+1:]
	}
	var frames []string
	for _, match := range frame.FindAllStringSubmatch(stack, -1) {
		function := path.Base(match[1])
		if function != "panic" && !strings.HasPrefix(function, "runtime.") && len(frames) < most {
			frames = append(frames, function+" ("+path.Base(match[2])+")")
		}
		if function == "sim.(*task).run" {
			break
		}
	}
	return frames
}

func exitedForNothing(machine string, cause error) *failure {
	return &failure{
		Violation: checker.Violation{
			Check: checkAssertions, Kind: checker.Assertion,
			Summary: fmt.Sprintf("%s exited, though no fault had harmed its disk: %v", machine, cause),
			Promise: "A process with a sound disk keeps running, and recovers from any crash by itself.",
		},
		cause: withoutNumbers(fmt.Sprint(cause)),
	}
}

func recoveredBadly(machine, how string) *failure {
	return &failure{
		Violation: checker.Violation{
			Check: checkAssertions, Kind: checker.Assertion,
			Summary: fmt.Sprintf("after a restart %s %s, though no fault had harmed its disk", machine, how),
			Promise: "A node with a sound disk recovers all that it has promised, from any crash.",
		},
		cause: withoutNumbers(how),
	}
}

func wrongAnswer(during phase, err error) *failure {
	return &failure{
		Violation: checker.Violation{
			Check: checkProtocol, Kind: kindWrongAnswer,
			Summary: fmt.Sprintf("during the %s: %v", during, err),
			Promise: "The cluster gives clients only answers that Kafka's protocol allows.",
		},
		cause: withoutNumbers(err.Error()),
	}
}

func stuck(during phase, what, awaited string) *failure {
	if awaited != "" {
		what += ": " + awaited
	}
	return &failure{
		Violation: checker.Violation{
			Check: checkProgress, Kind: checker.Stuck, Summary: what,
			Promise: "Once the faults have healed, all work finishes and every replica catches up.",
		},
		cause: string(during),
	}
}

func diverged(difference string) *failure {
	return &failure{Violation: checker.Violation{
		Check: checkReplicas, Kind: kindDiverged, Summary: difference,
		Promise: "Replicas apply the same entries and hold the same committed records.",
	}}
}

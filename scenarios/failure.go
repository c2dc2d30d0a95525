package scenarios

import (
	"fmt"
	"strings"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/scenarios/internal/stacks"
	"github.com/oncesim/oncesim/sim"
)

// The checks that the runner makes itself, because no history shows them.
const (
	checkAssertions = "assertions"
	checkProgress   = "progress"
	checkProtocol   = "protocol"
)

// kindWrongAnswer is a reply that no correct cluster gives.
const kindWrongAnswer checker.Kind = "wrong-answer"

// processKinds are those that a campaign finds, from outside the run's process.
func processKinds() []checker.Kind {
	return []checker.Kind{"spin", "out-of-memory", "crash", "mismatch"}
}

// failure is a violation that the runner found.
type failure struct {
	checker.Violation
	// cause tells it from other failures of its kind, and is the same in
	// every run that meets the same bug.
	cause string
	stack []string
}

func panicked(where string, err *sim.PanicError) *failure {
	return &failure{
		Violation: checker.Violation{
			Check: checkAssertions, Kind: checker.Assertion,
			Summary: fmt.Sprintf("%s: %v", where, err),
			Promise: "No code breaks its own invariants, whatever the faults.",
		},
		cause: stacks.WithoutNumbers(fmt.Sprint(err.Value)),
		stack: panicFrames(string(err.Stack)),
	}
}

// panicFrames lists the calls that led to a panic, without those that recovered from it.
func panicFrames(stack string) []string {
	if i := strings.LastIndex(stack, "\npanic("); i >= 0 {
		stack = stack[i+1:]
	}
	return stacks.Calls(stack)
}

func clientExited(machine string, cause error) *failure {
	return &failure{
		Violation: checker.Violation{
			Check: checkAssertions, Kind: checker.Assertion,
			Summary: fmt.Sprintf("%s exited: %v", machine, cause),
			Promise: "No code breaks its own invariants, whatever the faults.",
		},
		cause: stacks.WithoutNumbers(fmt.Sprint(cause)),
	}
}

func wrongAnswer(during string, err error) *failure {
	return &failure{
		Violation: checker.Violation{
			Check: checkProtocol, Kind: kindWrongAnswer,
			Summary: fmt.Sprintf("during the %s: %v", during, err),
			Promise: "The cluster gives clients only answers that Kafka's protocol allows.",
		},
		cause: stacks.WithoutNumbers(err.Error()),
	}
}

func stuck(during string, what, awaited string) *failure {
	if awaited != "" {
		what += ": " + awaited
	}
	return &failure{
		Violation: checker.Violation{
			Check: checkProgress, Kind: checker.Stuck, Summary: what,
			Promise: "Once the faults have healed, all work finishes and every replica catches up.",
		},
		cause: during,
	}
}

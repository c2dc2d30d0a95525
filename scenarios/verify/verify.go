// Package verify runs a scenario in real time against any Kafka-compatible
// cluster, or against oncesim's own nodes as processes, and checks what the
// clients saw. It may import every other package of ours.
package verify

import (
	"context"
	"crypto/tls"
	"errors"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
)

// assumedClockSkew is how far the clocks of someone else's cluster may be from ours.
const assumedClockSkew = 5 * time.Second

// Options says which cluster to verify. Errors name each field by its flag in
// "oncesim verify".
type Options struct {
	// Bootstrap lists HOST:PORT of some brokers. Without it, Run starts Nodes
	// processes of Executable, an oncesim binary, on loopback.
	Bootstrap  []string
	Nodes      int
	Executable string

	// User, if set, logs in by Mechanism: PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.
	Mechanism, User, Password string
	// TLS, if set, secures every connection.
	TLS *tls.Config
	// FaultCommand is a shell command that does $ONCESIM_ACTION (kill, stop,
	// restart, pause or resume) to the broker with the id $ONCESIM_NODE.
	FaultCommand string

	// Profile is the promises to check (model.Kafka).
	Profile model.Profile
	// Reach bounds the wait for the cluster's first answer (10 s).
	Reach time.Duration
	// Settle bounds each of creating the topics, finishing the work once the
	// faults have healed, and the final read (2 min). It counts from the last
	// commit, up to ten times its length in all.
	Settle time.Duration
	// KeepTopics leaves the run's topics in the cluster.
	KeepTopics bool
	// Progress, if set, hears of phases and faults, from any goroutine.
	Progress func(line string)
}

// Run runs the script's scenario with its settings and its timed faults. Settings
// left out take fixed defaults, and the seed plays no part. An error means bad
// input, an unreachable cluster or the end of ctx, and never a broken promise.
func Run(ctx context.Context, script *faults.Script, o Options) (*Result, error) {
	return nil, errors.New("verify is being moved onto the runner")
}

package remote

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// mostTimeouts is how many of its timeouts a phase may take while it makes progress.
const mostTimeouts = 10

// Deadline implements [cluster.Real]. The time that it takes to bring a node back
// does not count.
func (c *Cluster) Deadline(began time.Duration) time.Duration {
	if c.acting > 0 {
		began = c.env.World.Now()
	}
	return deadline(max(began, c.lastActed), c.options.Settle, c.env.Recorder.History())
}

// deadline counts a phase's timeout from the last write that took effect, since a
// slow cluster that is working off a backlog is not stuck. The cap ends a livelock.
func deadline(began, timeout time.Duration, history *model.History) time.Duration {
	progressed := began
	for _, op := range history.Ops {
		immediate := op.Txn == 0 && (op.Kind == model.Send || op.Kind == model.CommitOffsets)
		if op.Outcome == model.OK && (op.Kind == model.Commit || immediate) {
			progressed = max(progressed, op.Return)
		}
	}
	return min(progressed+timeout, began+mostTimeouts*timeout)
}

// Excuse implements [cluster.Excusing]. Our own nodes have none: the run set them up.
func (c *Cluster) Excuse(cause error) error {
	if c.processes != nil {
		return nil
	}
	settingUp := c.env.Phase == workload.Planning
	notAllowed := client.IsAny(cause, kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed,
		kerr.TransactionalIDAuthorizationFailed, kerr.ClusterAuthorizationFailed, kerr.SaslAuthenticationFailed,
		kerr.UnsupportedVersion, client.ErrUnsupported, kerr.InvalidSessionTimeout, kerr.InvalidTransactionTimeout)
	switch {
	case settingUp && cause == nil:
		pending := strings.Join(c.env.Pending(), "; ")
		return fmt.Errorf("creating the topics %s*: not done after %v: %s", c.prefix, c.options.Settle, pending)
	case settingUp && !errors.Is(cause, client.ErrMalformed):
		return fmt.Errorf("creating the topics %s*: %w", c.prefix, cause)
	case notAllowed:
		return cause
	case cause != nil:
		return nil
	}
	_, err := c.reach(c.ctx)
	return err
}

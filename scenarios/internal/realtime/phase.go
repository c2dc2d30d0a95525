package realtime

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/sim/host"
	"github.com/oncesim/oncesim/sim/host/oshost"
)

// overdue is a phase that missed its deadline, and refusal one that met an
// answer which no retry cures.
type (
	overdue struct{ error }
	refusal struct{ error }
)

func (r refusal) Unwrap() error { return r.error }

// phase runs on a host of its own, so that one which overruns can be ended.
func (r *run) phase(ctx context.Context, timeout time.Duration, phase func(host.Host) error) error {
	h, err := oshost.New(r.options)
	if err != nil {
		return err
	}
	defer h.Stop()
	done := make(chan error, 1)
	h.Go("phase", func() { done <- phase(h) })
	began := r.injector.clock()
	for left := timeout; ; {
		select {
		case err := <-done:
			if err != nil {
				return refusal{err}
			}
			return nil
		case <-h.Done():
			return h.Wait()
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(left):
		}
		var pending string
		var due time.Duration
		if err := r.driver.Do(func() { pending, due = r.workload.Pending(), deadline(began, timeout, r.workload.History()) }); err != nil {
			return err
		}
		if left = due - r.injector.clock(); left <= 0 {
			return overdue{fmt.Errorf("not done after %v: %s", (due - began).Round(100*time.Millisecond), pending)}
		}
	}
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

// blame tells the cluster's fault, a violation, from the environment's, an error.
func (r *run) blame(ctx context.Context, failure error) (*checker.Violation, error) {
	if _, ok := errors.AsType[nodeBroke](failure); ok {
		return &checker.Violation{
			Check: "assertions", Kind: checker.Assertion, Summary: failure.Error(),
			Promise: "No code breaks its own invariants, whatever the faults.",
		}, nil
	}
	if _, ok := errors.AsType[overdue](failure); ok {
		if _, err := r.survey(ctx); err != nil && r.nodes == nil {
			return nil, err
		}
		return &checker.Violation{
			Check: "progress", Kind: checker.Stuck, Summary: "the faults had healed, and the work was " + failure.Error(),
			Promise: "Once the faults have healed, all work finishes.",
			Hint:    "A slow cluster may only need a longer --settle.",
		}, nil
	}
	denied := client.IsAny(failure, kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed,
		kerr.TransactionalIDAuthorizationFailed, kerr.ClusterAuthorizationFailed, kerr.SaslAuthenticationFailed,
		kerr.UnsupportedVersion, kerr.InvalidSessionTimeout, kerr.InvalidTransactionTimeout)
	if _, ok := errors.AsType[refusal](failure); ok && (r.nodes != nil || !denied) {
		return &checker.Violation{
			Check: "protocol", Kind: "wrong-answer", Summary: failure.Error(),
			Promise: "The cluster gives clients only answers that Kafka's protocol allows.",
		}, nil
	}
	return nil, failure
}

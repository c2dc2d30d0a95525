package model

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

var (
	kinds = []Kind{
		Init, Send, CommitOffsets, Commit, Abort, FetchOffsets, Read, EndOffset,
		DeleteRecords, Restore, Effect, Grant, Revoke, Access, Stuck, Request, Exchange,
	}
	outcomes      = []Outcome{OK, Failed, Unknown}
	aclResources  = []string{"topic", "group", "transactional-id", "cluster"}
	aclOperations = []string{
		"all", "read", "write", "create", "delete", "alter", "describe",
		"cluster-action", "describe-configs", "alter-configs", "idempotent-write",
	}
)

// maxNumber leaves room to add to any time or offset.
const maxNumber = 1 << 62

// Validate reports the first thing that makes h malformed. It does not judge
// what the cluster did.
func (h *History) Validate() error {
	if err := h.Header.validate(); err != nil {
		return fmt.Errorf("header: %w", err)
	}
	for _, op := range h.Ops {
		if err := errors.Join(op.validateKind(), op.validate()); err != nil {
			return fmt.Errorf("operation %d (%s) of client %q: %w", op.ID, op.Kind, op.Client, err)
		}
	}
	return nil
}

func (h *Header) validate() error {
	if h.Profile != "" && h.Profile != Kafka && h.Profile != Strict {
		return fmt.Errorf("expected profile %q or %q, found %q", Kafka, Strict, h.Profile)
	}
	if !inRange(h.ClockSkew) || !isPeriod(h.ProducerExpiryMs) || h.ProducerExpiryMs < 0 {
		return errors.New(`expected "clock_skew" and "producer_expiry_ms" between 0 and 100 years`)
	}
	if !isPeriod(h.TransactionalIDExpiryMs) || h.TransactionalIDExpiryMs < 0 {
		return errors.New(`expected "transactional_id_expiry_ms" between 0 and 100 years`)
	}
	topics := map[string]bool{}
	for _, t := range h.Topics {
		if t.Name == "" || topics[t.Name] {
			return fmt.Errorf("expected each topic to have a name of its own, found %q", t.Name)
		}
		if !isPeriod(t.RetentionMs) || !isPeriod(t.DeleteRetentionMs) {
			return fmt.Errorf("topic %q: expected retention of at most 100 years", t.Name)
		}
		topics[t.Name] = true
	}
	names, written := map[string]bool{}, map[string]bool{}
	for _, app := range h.Applications {
		if app.Name == "" || names[app.Name] {
			return fmt.Errorf("expected each application to have a name of its own, found %q", app.Name)
		}
		names[app.Name] = true
		if err := app.validate(h); err != nil {
			return fmt.Errorf("application %q: %w", app.Name, err)
		}
		for _, topic := range app.Sinks() {
			if written[topic] {
				return fmt.Errorf("expected topic %q to be listed as an output or changelog once", topic)
			}
			written[topic] = true
		}
	}
	return nil
}

// Sinks returns the topics that the application writes: its outputs, then its
// changelog.
func (a *Application) Sinks() []string {
	if a.Changelog == "" {
		return a.Outputs
	}
	return append(slices.Clone(a.Outputs), a.Changelog)
}

func (a *Application) validate(h *Header) error {
	switch {
	case a.Guarantee != "" && a.Guarantee != ExactlyOnce && a.Guarantee != AtLeastOnce:
		return fmt.Errorf("expected guarantee %q or %q, found %q", ExactlyOnce, AtLeastOnce, a.Guarantee)
	case a.Order != "" && a.Order != KeyOrder && a.Order != AnyOrder:
		return fmt.Errorf("expected order %q or %q, found %q", KeyOrder, AnyOrder, a.Order)
	case len(a.Inputs) == 0 || len(a.Sinks()) == 0 && a.Reference != "custom":
		return errors.New(`expected "inputs", and "outputs" or "changelog"`)
	case a.Group == "" && !a.Opaque:
		return errors.New(`expected "group", unless the application is opaque`)
	case a.Coalesces && !a.Opaque:
		return errors.New(`expected "coalesces" only in an opaque application`)
	case a.Reference == "custom":
		return a.validateInputs(h, nil)
	}
	spec, err := a.Spec(nil)
	if err != nil {
		return err
	}
	return a.validateInputs(h, spec.Join)
}

func (a *Application) validateInputs(h *Header, join *Join) error {
	for i, input := range a.Inputs {
		if slices.Contains(a.Inputs[:i], input) {
			return fmt.Errorf("expected input %q to be listed once", input)
		}
		compacted := slices.ContainsFunc(h.Topics, func(t Topic) bool { return t.Name == input && t.Compact })
		if compacted && (join == nil || input != join.Table && input != join.Global) {
			return fmt.Errorf("expected input %q not to be compacted, since its records could vanish unread", input)
		}
	}
	return nil
}

func (op *Op) validateKind() error {
	if !slices.Contains(kinds, op.Kind) {
		return fmt.Errorf(`expected "op" to be one of %v, found %q`, kinds, op.Kind)
	}
	return nil
}

func (op *Op) validate() error {
	switch {
	case op.Client == "" || op.ID <= 0:
		return errors.New(`expected "client" and a positive "id"`)
	case !slices.Contains(outcomes, op.Outcome):
		return fmt.Errorf("expected outcome %q, %q or %q, found %q", OK, Failed, Unknown, op.Outcome)
	case !inRange(op.Call) || !inRange(op.Return):
		return errors.New("expected times between 0 and 2^62 nanoseconds")
	case op.Return < op.Call && (op.Return != 0 || op.Outcome != Unknown):
		return fmt.Errorf("expected the return (%d) no earlier than the call (%d)", op.Return, op.Call)
	case op.Txn < 0 || op.Partition < 0 || op.Pass < 0:
		return errors.New(`expected "txn", "partition" and "pass" not to be negative`)
	case op.Kind != Request && (op.Asked != nil || op.Answer != nil):
		return errors.New(`expected "asked" and "answer" only in a request`)
	case op.Kind != Exchange && (op.Wire != nil || op.Response != nil):
		return errors.New(`expected "wire" and "response" only in an exchange`)
	case !isOffset(op.Offset) || !isOffset(op.From) || !isOffset(op.Next) || !isOffset(op.End):
		return errors.New("expected offsets between -1 and 2^62")
	}
	return op.validateArguments()
}

func (op *Op) validateArguments() error {
	need := func(present bool, what string) error {
		if present {
			return nil
		}
		return fmt.Errorf("expected %s in this %s", what, op.Kind)
	}
	switch op.Kind {
	case Init:
		return need(op.TransactionalID != "", `"transactional_id"`)
	case Send, Effect:
		return need(op.Topic != "" && len(op.Records) > 0, `"topic" and "records"`)
	case Commit, Abort:
		return need(op.Txn > 0, `a positive "txn"`)
	case CommitOffsets, FetchOffsets:
		bad := slices.ContainsFunc(op.Offsets, func(p Position) bool { return p.Topic == "" || p.Partition < 0 || !isOffset(p.Offset) })
		return need(op.Group != "" && !bad, `"group", and "offsets" that each have a topic, a partition and an offset,`)
	case Read, Restore, EndOffset, DeleteRecords:
		if slices.ContainsFunc(op.Records, func(r Record) bool { return !inRange(r.Offset) }) {
			return errors.New("expected record offsets between 0 and 2^62")
		}
		return need(op.Topic != "", `"topic"`)
	case Grant, Revoke, Access:
		if op.ACL == nil || op.ACL.Principal == "" || !slices.Contains(aclResources, op.ACL.Resource) || !slices.Contains(aclOperations, op.ACL.Operation) {
			return fmt.Errorf(`expected "acl" with a principal, a resource from %v and an operation from %v`, aclResources, aclOperations)
		}
	case Request:
		return op.validateRequest()
	case Exchange:
		_, _, err := op.Messages()
		return err
	case Stuck:
	}
	return nil
}

func inRange[N ~int64](n N) bool { return n >= 0 && n <= maxNumber }

func isOffset(n int64) bool { return n == -1 || inRange(n) }

func isPeriod(ms int64) bool { return ms <= (100 * 366 * 24 * time.Hour).Milliseconds() }

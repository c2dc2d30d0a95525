package guest

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/internal/wiretap"
)

// Hint adds to a violation of the latest run the client's default that the wire shows behind it, if any.
func (a *Application) Hint(v *checker.Violation, h *model.History) {
	if a.latest == nil {
		return
	}
	c := clues{a.latest, h.Ops}
	switch v.Kind {
	case checker.AbortedRead:
		if strings.Contains(v.Hint, "read_uncommitted") {
			v.Hint += ", the default of every client. If none of your producers uses transactions, set abort-percent=0"
		}
	case checker.Lost:
		v.Hint = cmp.Or(c.hastyWrite(), c.newestStart(v), v.Hint)
	case checker.Duplicate:
		v.Hint = cmp.Or(c.plainRetry(v), v.Hint)
	case checker.Stuck:
		v.Hint = cmp.Or(c.newestStart(v), c.idleGroup(), v.Hint)
	case "invariant":
		v.Hint = cmp.Or(c.hastyWrite(), c.newestStart(v))
	default:
		if cited := c.cited(v); slices.ContainsFunc(c.tap.Hasty, func(s wiretap.HastySend) bool { return cited[s.Op] }) {
			v.Hint = cmp.Or(v.Hint, c.hastyWrite())
		}
	}
}

type clues struct {
	*Run
	ops []*model.Op
}

func (c clues) cited(v *checker.Violation) map[*model.Op]bool {
	cited := map[*model.Op]bool{}
	for _, op := range c.ops {
		if slices.ContainsFunc(v.Evidence, func(e checker.Evidence) bool { return e.Client == op.Client && e.ID == op.ID }) {
			cited[op] = true
		}
	}
	return cited
}

// hastyWrite looks for a record that its producer took for written without waiting for all replicas, and that is gone.
func (c clues) hastyWrite() string {
	for _, send := range c.tap.Hasty {
		trusted := send.Acks == 0 || send.Outcome == model.OK
		switch {
		case !trusted || !c.vanished(send.Op):
		case send.Acks == 0:
			return fmt.Sprintf("%s wrote to %s with acks=0, the default of kafka-go's Writer, and never learned that "+
				"the write was lost. Require all replicas", send.Client, send.Topic)
		default:
			return fmt.Sprintf("%s wrote to %s with acks=1, sarama's default, and the acknowledged write is gone. "+
				"Require all replicas", send.Client, send.Topic)
		}
	}
	return ""
}

func (c clues) vanished(send *model.Op) bool {
	i := slices.IndexFunc(c.ops, func(op *model.Op) bool {
		return op.Kind == model.Read && op.Final && op.Topic == send.Topic && op.Partition == send.Partition
	})
	if i < 0 || !slices.Contains(c.app.Topics, send.Topic) {
		return false
	}
	return slices.ContainsFunc(send.Records, func(r model.Record) bool { return !hasRecord(c.ops[i], r) })
}

func hasRecord(op *model.Op, r model.Record) bool {
	return slices.ContainsFunc(op.Records, func(other model.Record) bool {
		return bytes.Equal(other.Key, r.Key) && bytes.Equal(other.Value, r.Value)
	})
}

// newestStart looks for an instance that began at the end of a partition, which no instance had got to.
func (c clues) newestStart(v *checker.Violation) string {
	for _, start := range c.tap.NewestStarts {
		skipped := func(at model.Position) bool {
			return at.Topic == start.Topic && at.Partition == start.Partition && at.Offset < start.Offset
		}
		hadGotThere := slices.ContainsFunc(c.ops, func(op *model.Op) bool {
			if op.Call > start.At || !strings.HasPrefix(op.Client, "worker-") {
				return false
			}
			inPartition := func(at model.Position) bool { return at.Topic == start.Topic && at.Partition == start.Partition }
			read := op.Kind == model.Read && inPartition(model.Position{Topic: op.Topic, Partition: op.Partition})
			committed := op.Kind == model.CommitOffsets && op.Outcome == model.OK && slices.ContainsFunc(op.Offsets, inPartition)
			return read && op.Next >= start.Offset || committed
		})
		if !hadGotThere && (len(v.Places) == 0 || slices.ContainsFunc(v.Places, skipped)) {
			return fmt.Sprintf("%s began to read %s/%d at its newest offset, %d, as sarama does by default. "+
				"Start at the oldest", start.Client, start.Topic, start.Partition, start.Offset)
		}
	}
	return ""
}

// plainRetry looks among the evidence for a batch without sequence numbers, which its client sent again
// for want of an answer. Work that was done again would have another timestamp.
func (c clues) plainRetry(v *checker.Violation) string {
	cited := c.cited(v)
	sends := slices.DeleteFunc(slices.Clone(c.ops), func(op *model.Op) bool { return !cited[op] || !op.NonIdempotent })
	if len(sends) != 2 || sends[0].Client != sends[1].Client || sends[0].Outcome != model.Unknown {
		return ""
	}
	if sends[0].Records[0].Timestamp != sends[1].Records[0].Timestamp || !hasRecord(sends[1], sends[0].Records[0]) {
		return ""
	}
	return sends[0].Client + " sent a batch again, and its producer is not idempotent, as those of sarama and kafka-go " +
		"are not by default"
}

// idleGroup looks for a group that no instance has tried to commit under, although they have read its input.
func (c clues) idleGroup() string {
	used := c.tap.Groups()
	for _, stage := range c.app.Stages {
		read := slices.ContainsFunc(c.ops, func(op *model.Op) bool {
			return op.Kind == model.Read && strings.HasPrefix(op.Client, "worker-") && slices.Contains(stage.Inputs, op.Topic)
		})
		if read && stage.Group != "" && used[stage.Group] == nil {
			return fmt.Sprintf("no instance tried to commit an offset under group %q. "+
				"If the offsets are kept outside Kafka, leave Group empty", stage.Group)
		}
	}
	return ""
}

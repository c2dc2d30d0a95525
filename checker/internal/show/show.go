// Package show puts operations and records into words, for evidence and reports.
package show

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/oncesim/oncesim/checker/plural"
	"github.com/oncesim/oncesim/model"
)

// Op puts an operation on one line.
func Op(op *model.Op) string {
	where := fmt.Sprintf("%s/%d", op.Topic, op.Partition)
	var call, result string
	switch op.Kind {
	case model.Init:
		call = "init " + Bytes([]byte(op.TransactionalID))
	case model.Send:
		call = fmt.Sprintf("send %s to %s", listRecords(op.Records), where)
		if op.Offset >= 0 {
			result = OffsetRange(op.Offset, op.Offset+int64(len(op.Records)))
		}
	case model.Effect:
		call = fmt.Sprintf("%s: %s", op.Topic, listRecords(op.Records))
	case model.CommitOffsets:
		call = "commit offsets " + listPositions(op.Offsets)
	case model.FetchOffsets:
		call, result = "fetch offsets of "+op.Group, listPositions(op.Offsets)
	case model.Read:
		call = fmt.Sprintf("read %s from %d", where, op.From)
		if op.Uncommitted {
			call += " (read_uncommitted)"
		}
		result = fmt.Sprintf("%s, up to %d", plural.Of(len(op.Records), "record"), op.Next)
		// A long poll begins before the sends that it returns.
		if wait := (op.Return - op.Call).Round(time.Millisecond); wait >= 10*time.Millisecond {
			result += fmt.Sprintf(", %v later", wait)
		}
	case model.Restore:
		call = fmt.Sprintf("restore %s from %d", where, op.From)
		result = fmt.Sprintf("%s, up to %d", plural.Of(len(op.Records), "key"), op.Next)
	case model.EndOffset:
		call, result = fmt.Sprintf("high watermark of %s", where), strconv.FormatInt(op.Offset, 10)
	case model.DeleteRecords:
		call = fmt.Sprintf("delete records of %s below %d", where, op.Offset)
	case model.Grant, model.Revoke:
		call = fmt.Sprintf("%s %s", op.Kind, Rule(*op.ACL))
	case model.Access:
		call, result = Request(*op.ACL), "allowed"
		if op.Denied {
			result = "denied"
		}
	case model.Request:
		return onTheWire(op)
	case model.Exchange:
		return exchange(op)
	case model.Stuck:
		return "gives up: " + op.Error
	case model.Commit, model.Abort:
		call = string(op.Kind)
	}
	if op.Final {
		call = "final " + call
	}
	if op.Txn > 0 {
		call = fmt.Sprintf("txn %d: %s", op.Txn, call)
	}
	switch {
	case op.Outcome == model.OK:
		result = cmp.Or(result, "ok")
	case op.Error != "":
		result = fmt.Sprintf("%s (%s)", op.Outcome, op.Error)
	default:
		result = string(op.Outcome)
	}
	return call + " -> " + result
}

func Request(a model.ACL) string {
	name := Bytes([]byte(a.Name))
	if a.Prefixed {
		name += "*"
	}
	return fmt.Sprintf("%s to %s %s %s", a.Principal, a.Operation, a.Resource, name)
}

func Rule(a model.ACL) string {
	if a.Deny {
		return "deny " + Request(a)
	}
	return "allow " + Request(a)
}

// maxListed bounds the items that one line of evidence spells out.
const maxListed = 3

func List[T any](items []T, show func(T) string) string {
	var parts []string
	for _, item := range items[:min(len(items), maxListed)] {
		parts = append(parts, show(item))
	}
	if rest := len(items) - maxListed; rest > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", rest))
	}
	return cmp.Or(strings.Join(parts, ", "), "nothing")
}

func listRecords(records []model.Record) string {
	return List(records, func(r model.Record) string { return Pair(r.Key, r.Value) })
}

func listPositions(positions []model.Position) string { return List(positions, Place) }

func Place(p model.Position) string { return fmt.Sprintf("%s/%d@%d", p.Topic, p.Partition, p.Offset) }

func Pair(key, value []byte) string {
	if key == nil {
		return Bytes(value)
	}
	return Bytes(key) + "=" + Bytes(value)
}

func Bytes(b []byte) string { return quote(b, 48) }

// Long is Bytes where there is room for a line or two.
func Long(b []byte) string { return quote(b, 300) }

func quote(b []byte, longest int) string {
	switch {
	case b == nil:
		return "null"
	case len(b) > longest:
		return strconv.Quote(string(b[:longest])) + "..."
	}
	return strconv.Quote(string(b))
}

func OffsetRange(start, end int64) string {
	if end == start+1 {
		return fmt.Sprintf("offset %d", start)
	}
	return fmt.Sprintf("offsets %d to %d", start, end-1)
}

func Seconds(t time.Duration) string { return fmt.Sprintf("%.4fs", t.Seconds()) }

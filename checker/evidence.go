package checker

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/oncesim/oncesim/model"
)

// A finding is a violation while its check is still describing it.
type finding struct {
	summary string
	hint    string
	cited   []citation
	places  []model.Position
}

type citation struct {
	op   *model.Op
	note string
}

func found(format string, args ...any) finding {
	return finding{summary: fmt.Sprintf(format, args...)}
}

// cite adds an operation to the evidence, unless it is nil or there already.
func (f finding) cite(op *model.Op, note string) finding {
	if op != nil && !slices.ContainsFunc(f.cited, func(c citation) bool { return c.op == op }) {
		f.cited = append(f.cited, citation{op, note})
	}
	return f
}

// citeSlot adds a record's place, and the operation that shows it there.
func (f finding) citeSlot(s *slot, note string) finding {
	if s == nil {
		return f
	}
	f.places = append(f.places, s.position())
	if s.owner != nil {
		return f.cite(cmp.Or(s.ack, s.owner.send.op), note)
	}
	return f.cite(s.firstRead, note)
}

// citeEnd adds what ended a transaction, as far as its client knew.
func (f finding) citeEnd(t *txn) finding {
	switch {
	case t == nil:
		return f
	case t.commit == nil && t.abort != nil:
		return f.cite(t.abort, "the transaction is aborted")
	case t.commit == nil:
		return f
	case t.commit.outcome == model.OK:
		return f.cite(t.commit.op, "the commit is acknowledged")
	case t.commit.outcome == model.Failed:
		return f.cite(t.commit.op, "the commit is refused")
	}
	return f.cite(t.commit.op, "the commit's outcome is not known")
}

const lateRequestHint = "with transaction version 1, a late request from an abandoned connection " +
	"can end or join the wrong transaction, even on a correct broker (KAFKA-17754)"

func (c *check) violation(kind Kind, promise string, f finding) Violation {
	v := Violation{Check: c.Name, Kind: kind, Summary: f.summary, Promise: promise, Hint: f.hint, Places: f.places}
	slices.SortStableFunc(f.cited, func(a, b citation) int { return cmp.Compare(a.op.Call, b.op.Call) })
	version1 := kind == Stuck && slices.ContainsFunc(c.clients, func(cl *client) bool { return cl.txnVersion == 1 })
	for _, cited := range f.cited {
		op := cited.op
		v.Evidence = append(v.Evidence, Evidence{op.Client, op.ID, op.Call, op.Return, describe(op), cited.note})
		version1 = version1 || c.clientByName[op.Client].txnVersion == 1
	}
	if version1 {
		v.Hint = strings.TrimPrefix(v.Hint+"; also, "+lateRequestHint, "; also, ")
	}
	return v
}

// describe puts an operation on one line.
func describe(op *model.Op) string {
	where := partitionID{op.Topic, op.Partition}
	var call, result string
	switch op.Kind {
	case model.Init:
		call = "init " + quote([]byte(op.TransactionalID))
	case model.Send:
		call = fmt.Sprintf("send %s to %s", listRecords(op.Records), where)
		if op.Offset >= 0 {
			result = offsetRange(op.Offset, op.Offset+int64(len(op.Records)))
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
		result = fmt.Sprintf("%s, up to %d", plural(len(op.Records), "record"), op.Next)
		// A long poll begins before the sends that it returns.
		if wait := (op.Return - op.Call).Round(time.Millisecond); wait >= 10*time.Millisecond {
			result += fmt.Sprintf(", %v later", wait)
		}
	case model.Restore:
		call = fmt.Sprintf("restore %s from %d", where, op.From)
		result = fmt.Sprintf("%s, up to %d", plural(len(op.Records), "key"), op.Next)
	case model.EndOffset:
		call, result = fmt.Sprintf("high watermark of %s", where), strconv.FormatInt(op.Offset, 10)
	case model.DeleteRecords:
		call = fmt.Sprintf("delete records of %s below %d", where, op.Offset)
	case model.Grant, model.Revoke:
		call = fmt.Sprintf("%s %s", op.Kind, describeRule(*op.ACL))
	case model.Access:
		call, result = describeRequest(*op.ACL), "allowed"
		if op.Denied {
			result = "denied"
		}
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

func describeRequest(a model.ACL) string {
	name := quote([]byte(a.Name))
	if a.Prefixed {
		name += "*"
	}
	return fmt.Sprintf("%s to %s %s %s", a.Principal, a.Operation, a.Resource, name)
}

func describeRule(a model.ACL) string {
	if a.Deny {
		return "deny " + describeRequest(a)
	}
	return "allow " + describeRequest(a)
}

// maxListed bounds the items that one line of evidence spells out.
const maxListed = 3

func list[T any](items []T, show func(T) string) string {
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
	return list(records, func(r model.Record) string { return pair(r.Key, r.Value) })
}

func listPositions(positions []model.Position) string { return list(positions, place) }

func place(p model.Position) string { return fmt.Sprintf("%s/%d@%d", p.Topic, p.Partition, p.Offset) }

func pair(key, value []byte) string {
	if key == nil {
		return quote(value)
	}
	return quote(key) + "=" + quote(value)
}

func quote(b []byte) string {
	const longest = 48
	switch {
	case b == nil:
		return "null"
	case len(b) > longest:
		return strconv.Quote(string(b[:longest])) + "..."
	}
	return strconv.Quote(string(b))
}

func offsetRange(start, end int64) string {
	if end == start+1 {
		return fmt.Sprintf("offset %d", start)
	}
	return fmt.Sprintf("offsets %d to %d", start, end-1)
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

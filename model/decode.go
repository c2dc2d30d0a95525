package model

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxLineBytes = 64 << 20

// ReadFile reads the history file at path.
func ReadFile(path string) (*History, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	h, err := Decode(f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return h, nil
}

// Decode reads a history. One that is empty, cut short or malformed gets an
// error that names the line.
func Decode(r io.Reader) (*History, error) {
	d := newDecoder(r)
	h, err := d.history()
	if err != nil {
		return nil, d.locate(err)
	}
	return h, nil
}

func decodePart(r io.Reader) ([]*Op, error) {
	d := newDecoder(r)
	for d.next() {
		if d.unterminated && !json.Valid(d.text) {
			break
		}
		line, err := d.parse()
		if err == nil {
			err = d.add(line)
		}
		if err != nil {
			return nil, d.locate(err)
		}
	}
	if err := d.lines.Err(); err != nil {
		return nil, d.locate(err)
	}
	return d.ops, nil
}

type decoder struct {
	lines        *bufio.Scanner
	number       int
	text         []byte
	unterminated bool

	// line is decoded into again and again. An operation that is kept is a copy of its Op.
	line opLine
	op   Op

	ops     []*Op
	clients map[string]*clientOps
	names   map[string]string
}

func newDecoder(r io.Reader) *decoder {
	d := &decoder{clients: map[string]*clientOps{}, names: map[string]string{}}
	d.lines = bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	d.lines.Buffer(make([]byte, 64<<10), maxLineBytes)
	searched := 0
	d.lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		// A long line comes in many reads, and ScanLines would start over after each.
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		n, token, err := bufio.ScanLines(data, atEOF)
		d.unterminated = n > 0 && data[n-1] != '\n'
		return n, token, err
	})
	return d
}

// next moves to the next line that is not blank.
func (d *decoder) next() bool {
	for d.number++; d.lines.Scan(); d.number++ {
		if d.text = bytes.TrimSpace(d.lines.Bytes()); len(d.text) > 0 {
			return true
		}
	}
	return false
}

func (d *decoder) locate(err error) error {
	if errors.Is(err, bufio.ErrTooLong) {
		err = fmt.Errorf("expected a line of at most %d MiB", maxLineBytes>>20)
	}
	return fmt.Errorf("line %d: %w", d.number, err)
}

func (d *decoder) history() (*History, error) {
	header, err := d.header()
	if err != nil {
		return nil, err
	}
	for count := 0; d.next(); count++ {
		line, err := d.parse()
		if err != nil {
			return nil, err
		}
		if line.Kind == endLine {
			return &History{Header: header, Ops: d.ops}, d.end(line, count)
		}
		if err := d.add(line); err != nil {
			return nil, err
		}
	}
	return nil, cmp.Or(d.lines.Err(), errors.New(`the history is cut short: expected a last line {"op":"end","count":N}`))
}

func (d *decoder) header() (Header, error) {
	const want = `expected a header such as {"oncesim_history":2}`
	if !d.next() {
		return Header{}, cmp.Or(d.lines.Err(), errors.New("the history is empty: "+want))
	}
	// The version comes first, since a later one may have fields unknown here.
	var line headerLine
	err := unmarshal(d.text, &line.versionField, anyFields)
	switch {
	case line.Version == 0 && err != nil:
		return Header{}, fmt.Errorf("%s: %w", want, err)
	case line.Version == 0:
		return Header{}, errors.New(want)
	case line.Version < 0 || line.Version > Version:
		return Header{}, fmt.Errorf("the history has version %d: expected version 1 to %d", line.Version, Version)
	}
	if err := unmarshal(d.text, &line, knownFields); err != nil {
		return Header{}, err
	}
	line.Profile = fold(line.Profile)
	if line.Version == 1 {
		line.GroupWriteGrantsRead = true
	}
	for i := range line.Applications {
		app := &line.Applications[i]
		app.Guarantee, app.Reference = fold(app.Guarantee), fold(app.Reference)
		app.Order = fold(app.Order)
	}
	return line.Header, line.validate()
}

func (d *decoder) end(line opLine, count int) error {
	switch {
	case line.Count == nil:
		return errors.New(`expected "count" in the end line`)
	case *line.Count != count:
		return fmt.Errorf("expected %d lines between the header and the end line, found %d", *line.Count, count)
	case count == 0:
		return errors.New("the history is empty: expected at least one operation")
	case d.next():
		return errors.New("expected nothing after the end line")
	}
	return d.lines.Err()
}

func (d *decoder) parse() (opLine, error) {
	d.op, d.line = Op{}, opLine{Op: &d.op}
	err := unmarshal(d.text, &d.line, knownFields)
	line := d.line
	line.Kind, line.Outcome = constant(kinds, line.Kind), constant(outcomes, line.Outcome)
	if line.Answer != nil {
		line.Answer.Code = strings.ToUpper(strings.TrimSpace(line.Answer.Code))
	}
	return line, err
}

// add takes a call, a return, or a line that is both.
func (d *decoder) add(line opLine) error {
	client := d.client(line.Client)
	op := client.find(line.ID)
	switch {
	case line.Kind == returnLine && op == nil:
		return fmt.Errorf("expected an earlier call with client %q and id %d", line.Client, line.ID)
	case line.Kind == returnLine && (op.Return != 0 || op.Outcome != Unknown):
		return fmt.Errorf("expected one return for client %q and id %d, found a second", line.Client, line.ID)
	case line.Kind == returnLine:
		if line.Return == nil || line.Outcome == "" {
			return errors.New(`expected "return" and "outcome" in a return line`)
		}
		if field := op.changedArgument(line); field != "" {
			return fmt.Errorf("expected %q in the call: a return line carries results, and cannot change it", field)
		}
		op.takeResults(line.Op)
	case op != nil:
		return fmt.Errorf("expected a new id, but client %q has used %d before", line.Client, line.ID)
	default:
		op = new(*line.Op)
		if err := op.validateKind(); err != nil {
			return err
		}
		if line.Call == nil {
			return errors.New(`expected "call", a time in nanoseconds`)
		}
		if line.Return != nil && op.Outcome == "" {
			return errors.New(`expected "outcome" beside "return"`)
		}
		op.Call, op.Outcome = *line.Call, cmp.Or(op.Outcome, Unknown)
		op.Client, op.Topic, op.Group = client.name, d.intern(op.Topic), d.intern(op.Group)
		client.add(op)
		d.ops = append(d.ops, op)
	}
	if err := op.takeNumbers(line); err != nil {
		return err
	}
	for i, at := range op.Offsets {
		op.Offsets[i].Topic = d.intern(at.Topic)
	}
	if op.RetryOf != 0 {
		if first := client.find(op.RetryOf); first == nil || first == op || first.Kind != op.Kind {
			return fmt.Errorf(`expected "retry_of" to be the id of an earlier %s of client %q`, op.Kind, op.Client)
		}
	}
	return op.validate()
}

func (d *decoder) client(name string) *clientOps {
	c := d.clients[name]
	if c == nil {
		c = &clientOps{name: name}
		d.clients[name] = c
	}
	return c
}

// changedArgument names a field of the call to which its return line gives
// another value, or is empty.
func (op *Op) changedArgument(ret opLine) string {
	for _, field := range []struct {
		name    string
		changed bool
	}{
		{"call", ret.Call != nil && *ret.Call != op.Call},
		{"retry_of", changes(op.RetryOf, ret.RetryOf)},
		{"transactional_id", changes(op.TransactionalID, ret.TransactionalID)},
		{"txn", changes(op.Txn, ret.Txn)},
		{"topic", changes(op.Topic, ret.Topic)},
		{"partition", changes(op.Partition, ret.Partition)},
		{"group", changes(op.Group, ret.Group)},
		{"acl", ret.ACL != nil && (op.ACL == nil || *ret.ACL != *op.ACL)},
		{"asked", ret.Asked != nil && !reflect.DeepEqual(ret.Asked, op.Asked)},
		{"wire", ret.Wire != nil && !reflect.DeepEqual(ret.Wire, op.Wire)},
		{"pass", changes(op.Pass, ret.Pass)},
		{"non_idempotent", changes(op.NonIdempotent, ret.NonIdempotent)},
		{"uncommitted", changes(op.Uncommitted, ret.Uncommitted)},
		{"inspect", changes(op.Inspect, ret.Inspect)},
		{"final", changes(op.Final, ret.Final)},
	} {
		if field.changed {
			return field.name
		}
	}
	return ""
}

func changes[T comparable](old, given T) bool {
	var absent T
	return given != absent && given != old
}

func (op *Op) takeResults(ret *Op) {
	op.Outcome, op.Error = ret.Outcome, cmp.Or(ret.Error, op.Error)
	op.Next, op.End, op.Denied = ret.Next, ret.End, ret.Denied
	op.Answer, op.Response = ret.Answer, ret.Response
	op.TxnVersion = cmp.Or(ret.TxnVersion, op.TxnVersion)
	if ret.Records != nil {
		op.Records = ret.Records
	}
	if ret.Offsets != nil {
		op.Offsets = ret.Offsets
	}
}

// takeNumbers copies the fields that must not default to zero.
func (op *Op) takeNumbers(line opLine) error {
	switch {
	case line.Return == nil && (op.Outcome == OK || op.Outcome == Failed):
		return errors.New(`expected "return", a time in nanoseconds, beside "outcome"`)
	case line.Offset == nil && op.hasOffset() && (op.Kind != DeleteRecords || line.Kind != returnLine):
		return fmt.Errorf(`expected "offset" in this %s`, op.Kind)
	case line.From == nil && op.hasRange():
		return fmt.Errorf(`expected "from" in this %s`, op.Kind)
	}
	if line.Return != nil {
		op.Return = *line.Return
	}
	if line.Offset != nil {
		op.Offset = *line.Offset
	}
	if line.From != nil {
		op.From = *line.From
	}
	if op.Kind == Read && op.Next == 0 {
		op.Next = op.From
		if n := len(op.Records); n > 0 {
			op.Next = op.Records[n-1].Offset + 1
		}
	}
	return nil
}

// intern keeps one copy of each name that a long history repeats.
func (d *decoder) intern(name string) string {
	if kept, ok := d.names[name]; ok || name == "" {
		return kept
	}
	d.names[name] = name
	return name
}

// constant folds s, and returns the constant itself if it is a known one. That compares faster, and costs the
// collector nothing.
func constant[S ~string](known []S, s S) S {
	s = fold(s)
	if i := slices.Index(known, s); i >= 0 {
		return known[i]
	}
	return s
}

func fold[S ~string](s S) S { return S(strings.ToLower(strings.TrimSpace(string(s)))) }

package model

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
	"unicode/utf8"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Version is the version of the file format that Encode writes. Decode reads
// every earlier one too.
const Version = 2

// Kinds of line that are not operations.
const (
	returnLine Kind = "return"
	endLine    Kind = "end"
)

type versionField struct {
	Version int `json:"oncesim_history"`
}

type headerLine struct {
	versionField
	Header
}

// opLine shadows the fields for which zero must be told from absent.
type opLine struct {
	*Op
	Call   *time.Duration `json:"call,omitzero"`
	Return *time.Duration `json:"return,omitzero"`
	Offset *int64         `json:"offset,omitzero"`
	From   *int64         `json:"from,omitzero"`
	Count  *int           `json:"count,omitzero"`
}

// Encode writes the history as JSON lines.
func (h *History) Encode(w io.Writer) error {
	out := bufio.NewWriter(w)
	enc := json.NewEncoder(out)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(headerLine{versionField{Version}, h.Header}); err != nil {
		return err
	}
	for _, op := range h.Ops {
		line := opLine{Op: op, Call: &op.Call}
		if op.Return != 0 || op.Outcome == OK || op.Outcome == Failed {
			line.Return = &op.Return
		}
		if op.hasOffset() {
			line.Offset = &op.Offset
		}
		if op.hasRange() {
			line.From = &op.From
		}
		if err := enc.Encode(line); err != nil {
			return err
		}
	}
	if _, err := fmt.Fprintf(out, "{\"op\":%q,\"count\":%d}\n", endLine, len(h.Ops)); err != nil {
		return err
	}
	return out.Flush()
}

func (op *Op) hasOffset() bool {
	return op.Kind == DeleteRecords || op.Outcome == OK && (op.Kind == Send || op.Kind == EndOffset)
}

func (op *Op) hasRange() bool {
	return op.Outcome == OK && (op.Kind == Read || op.Kind == Restore)
}

type binary struct {
	Base64 []byte `json:"base64"`
}

// MarshalJSON writes text as a string, and other bytes as {"base64":"..."}.
func (b Bytes) MarshalJSON() ([]byte, error) {
	switch {
	case b == nil:
		return []byte("null"), nil
	case utf8.Valid(b):
		return json.Marshal(string(b))
	}
	return json.Marshal(binary{b})
}

// UnmarshalJSON reads what MarshalJSON writes.
func (b *Bytes) UnmarshalJSON(data []byte) error {
	switch {
	case string(data) == "null":
		*b = nil
		return nil
	case bytes.HasPrefix(data, []byte(`"`)):
		// A valid string can fail only by half a surrogate pair, which becomes U+FFFD, as in every other field.
		*b, _ = jsontext.AppendUnquote(Bytes{}, data)
		return nil
	}
	var bin binary
	if jsonv2.Unmarshal(data, &bin, anyFields) != nil || bin.Base64 == nil {
		return errors.New(`expected a key or value to be a string, null or {"base64":"..."}`)
	}
	*b = bin.Base64
	return nil
}

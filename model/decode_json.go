package model

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// The library is Go 1.27's encoding/json/v2, for Go 1.26 too. With these options it accepts what encoding/json does,
// except for a field that is given twice, and reads a line only once.
var (
	anyFields = json.JoinOptions(
		jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false), jsontext.AllowDuplicateNames(false),
	)
	knownFields = json.JoinOptions(anyFields, json.RejectUnknownMembers(true))
)

// unmarshal reads a line that is not blank.
func unmarshal(line []byte, into any, options json.Options) error {
	if line[0] != '{' {
		return errors.New("expected a JSON object")
	}
	if !utf8.Valid(line) {
		return errors.New(`expected UTF-8: write other bytes as {"base64":"..."}`)
	}
	err := json.Unmarshal(line, into, options)
	if bad, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return explainSyntax(line, bad)
	}
	if bad, ok := errors.AsType[*json.SemanticError](err); ok {
		return explainField(bad)
	}
	return err
}

func explainSyntax(line []byte, bad *jsontext.SyntacticError) error {
	before, after := line[:bad.ByteOffset], line[bad.ByteOffset:]
	switch {
	case errors.Is(bad, io.ErrUnexpectedEOF):
		return errors.New("the line is cut short: expected a whole JSON object on each line")
	case errors.Is(bad, jsontext.ErrDuplicateName):
		return fmt.Errorf("expected %q once, found it twice", fieldAt(bad.JSONPointer))
	case !jsonv1.Valid(before):
		return fmt.Errorf("%w, at byte %d", bad.Err, len(before)+1)
	case bytes.HasSuffix(before, []byte("\r")) && bytes.HasPrefix(after, []byte("{")):
		return errors.New("expected lines that end in LF or CRLF, found CR alone")
	}
	return errors.New("expected one JSON object on the line, found more after it")
}

func fieldAt(place jsontext.Pointer) string {
	return strings.ReplaceAll(strings.TrimPrefix(string(place), "/"), "/", ".")
}

func explainField(bad *json.SemanticError) error {
	field := fieldAt(bad.JSONPointer)
	switch {
	case errors.Is(bad, json.ErrUnknownName):
		return fmt.Errorf("unknown field %q", field)
	case bad.GoType == reflect.TypeFor[Bytes]():
		return bad.Err
	}
	return fmt.Errorf("expected %q to be %s, found %s", field, jsonType(bad.GoType), jsonValue(bad))
}

func jsonType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return "a string in base64"
		}
		return "a list"
	case reflect.Struct, reflect.Map, reflect.Pointer:
		return "an object"
	default:
		return fmt.Sprintf("a whole number of at most %d bits", t.Bits())
	}
}

func jsonValue(bad *json.SemanticError) string {
	switch {
	case len(bad.JSONValue) > 0:
		return fmt.Sprintf("%.40s", string(bad.JSONValue))
	case bad.JSONKind == '[':
		return "a list"
	case bad.JSONKind == '{':
		return "an object"
	case bad.JSONKind == '"' || bad.JSONKind == '0':
		return "a " + bad.JSONKind.String()
	}
	return bad.JSONKind.String()
}

package model

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"unicode/utf8"
)

func (d *decoder) unmarshal(into any) error {
	if d.text[0] != '{' {
		return errors.New("expected a JSON object")
	}
	if !utf8.Valid(d.text) {
		return errors.New(`expected UTF-8: write other bytes as {"base64":"..."}`)
	}
	d.source.Reset(d.text)
	start := d.json.InputOffset()
	err := d.json.Decode(into)
	var mismatch *json.UnmarshalTypeError
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the line is cut short: expected a whole JSON object on each line")
	case errors.As(err, &mismatch):
		field := strings.TrimPrefix(strings.TrimPrefix(mismatch.Field, "Op."), "Header.")
		return fmt.Errorf("expected %q to be %s, found %s", field, jsonType(mismatch.Type), mismatch.Value)
	case err != nil:
		return errors.New(strings.TrimPrefix(err.Error(), "json: "))
	case d.json.InputOffset()-start != int64(len(d.text)) && bytes.Contains(d.text, []byte("}\r{")):
		return errors.New("expected lines that end in LF or CRLF, found CR alone")
	case d.json.InputOffset()-start != int64(len(d.text)):
		return errors.New("expected one JSON object on the line, found more after it")
	}
	return nil
}

func jsonType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Struct, reflect.Map, reflect.Pointer:
		return "an object"
	default:
		return fmt.Sprintf("a whole number of at most %d bits", t.Bits())
	}
}

// Package input reads the files that a program under test is fed from, and orders
// their records. It may import model.
package input

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/oncesim/oncesim/model"
)

// The limits of all files together, and of one record. A run keeps all that is
// made of its input in memory.
const (
	MaxRecords     = 50_000
	MaxBytes       = 4 << 20
	MaxRecordBytes = 512 << 10
)

// File is one file of input.
type File struct {
	Topic, Path string
}

// Record is one record of input.
type Record struct {
	model.Record
	Topic string
	// timed is true if its file gave the timestamp.
	timed bool
}

// Read returns the records of all files, merged by timestamp. Those of one file keep their order.
func Read(files []File) ([]Record, error) {
	var lists [][]Record
	var records, size int
	for _, f := range files {
		text, err := readText(f.Path, MaxBytes-size)
		if err != nil {
			return nil, err
		}
		list, err := parse(f, text, MaxRecords-records)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.Path, err)
		}
		lists = append(lists, list)
		records += len(list)
		size += len(text)
	}
	stamp(lists)
	return merge(lists), nil
}

func readText(path string, room int) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	decoded := transform.NewReader(f, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, int64(room)+1))
	if err == nil && len(text) > room {
		err = fmt.Errorf("%s: the input is too large; expected at most %d MiB in all files", path, MaxBytes>>20)
	}
	return text, err
}

func parse(f File, text []byte, room int) (records []Record, err error) {
	structured := strings.EqualFold(filepath.Ext(f.Path), ".jsonl")
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))
	number := 0
	for line := range strings.SplitSeq(lines, "\n") {
		number++
		if strings.TrimSpace(line) == "" {
			continue
		}
		if len(records) == room {
			return nil, fmt.Errorf("line %d: too much input; expected at most %d records in all files",
				number, MaxRecords)
		}
		record, err := parseLine([]byte(line), structured)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		record.Topic = f.Topic
		records = append(records, record)
	}
	if len(records) == 0 {
		return nil, errors.New("the file has no records; expected one on each line")
	}
	return records, nil
}

func parseLine(line []byte, structured bool) (Record, error) {
	switch {
	case !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0:
		return Record{}, errors.New(`expected text in UTF-8, or in UTF-16 with a byte order mark; ` +
			`other bytes go in a .jsonl file, as {"value":{"base64":"..."}}`)
	case len(line) > MaxRecordBytes:
		return Record{}, fmt.Errorf("the line has %d bytes; expected at most %d", len(line), MaxRecordBytes)
	case structured:
		return parseJSON(line)
	}
	return Record{Record: model.Record{Value: line}}, nil
}

func parseJSON(line []byte) (Record, error) {
	const form = `expected one object such as ` +
		`{"key":"k","value":"v","headers":[{"key":"h","value":"x"}],"timestamp":1000}`
	var fields struct {
		Key, Value model.Bytes
		Headers    []model.RecordHeader
		Timestamp  *int64
	}
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&fields)
	wrongType, isWrongType := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case !bytes.HasPrefix(bytes.TrimSpace(line), []byte("{")):
		return Record{}, errors.New(form)
	case isWrongType:
		return Record{}, fmt.Errorf("%s cannot be a JSON %s; %s",
			strings.ToLower(wrongType.Field), wrongType.Value, form)
	case err != nil:
		return Record{}, fmt.Errorf("%s; %s", strings.TrimPrefix(err.Error(), "json: "), form)
	case len(bytes.TrimSpace(line[decoder.InputOffset():])) > 0:
		return Record{}, fmt.Errorf("more follows the record; %s", form)
	}
	record := Record{Record: model.Record{Key: fields.Key, Value: fields.Value, Headers: fields.Headers}}
	if fields.Timestamp != nil {
		record.Timestamp, record.timed = *fields.Timestamp, true
	}
	if record.Timestamp < 0 {
		return Record{}, fmt.Errorf("the timestamp is %d; expected milliseconds since 1970", record.Timestamp)
	}
	return record, nil
}

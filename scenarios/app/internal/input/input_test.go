package input

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// read takes a name and a content for each file, whose topic is its name.
func read(t *testing.T, namesAndTexts ...string) ([]Record, error) {
	var files []File
	for i := 0; i < len(namesAndTexts); i += 2 {
		f := File{Topic: namesAndTexts[i], Path: filepath.Join(t.TempDir(), namesAndTexts[i])}
		if err := os.WriteFile(f.Path, []byte(namesAndTexts[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
		files = append(files, f)
	}
	return Read(files)
}

func values(records []Record) (text string) {
	for _, r := range records {
		text += string(r.Value) + "|"
	}
	return text
}

func TestTextReadsAsPeopleSaveIt(t *testing.T) {
	for _, text := range []string{
		"a b\nc\n", "a b\nc", "a b\r\nc\r\n\r\n", "a b\rc\r", "\ufeffa b\n \nc\n", "\xff\xfea\x00 \x00b\x00\n\x00c\x00",
	} {
		if records, err := read(t, "in.txt", text); err != nil || values(records) != "a b|c|" {
			t.Errorf("%q reads as %q: %v", text, values(records), err)
		}
	}
}

func TestJSONLinesGiveEveryPart(t *testing.T) {
	records, err := read(t, "in.JSONL",
		`{"key":{"base64":"AAE="},"value":null,"headers":[{"key":"h","value":"x"}],"timestamp":0}
		{"value":"","timestamp":70}
		{"value":"c"}`)
	var got []string
	for _, r := range records {
		got = append(got, fmt.Sprintf("%q %v %s %d", r.Key, r.Value == nil, r.Headers, r.Timestamp))
	}
	if want := `["\x00\x01" true [{h x}] 0 "" false [] 70 "" false [] 70]`; err != nil || fmt.Sprint(got) != want {
		t.Errorf("got %s, want %s: %v", got, want, err)
	}
}

func TestBadInputNamesItsLine(t *testing.T) {
	for _, c := range [][3]string{
		{"in.txt", "\n \n", "no records"},
		{"in.txt", "a\ncaf\xe9", "line 2: expected text in UTF-8"},
		{"in.txt", strings.Repeat("a\n", MaxRecords+1), "line 50001: too much input"},
		{"in.txt", strings.Repeat("a", MaxRecordBytes+1), "line 1: the line has"},
		{"in.txt", strings.Repeat("a", MaxBytes+1), "at most 4 MiB"},
		{"in.jsonl", "{\"value\":\"a\"}\n{\"id\":1}", `line 2: unknown field "id"`},
		{"in.jsonl", `{"value":{"id":1}}`, "line 1: expected a key or value to be a string"},
		{"in.jsonl", `{"timestamp":"today"}`, "timestamp cannot be a JSON string"},
		{"in.jsonl", `{"timestamp":-1}`, "milliseconds since 1970"},
		{"in.jsonl", `{"value":"a"} {"value":"b"}`, "more follows"},
		{"in.jsonl", `null`, "expected one object"},
	} {
		if _, err := read(t, c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("expected %q, got %v", c[2], err)
		}
	}
}

func TestBurstsNeverMixTopics(t *testing.T) {
	records, err := read(t, "table", "A\nB", "stream", "1\n2\n3\n4\n5\n6")
	if err != nil || values(records) != "A|1|2|3|B|4|5|6|" {
		t.Fatalf("merged as %s: %v", values(records), err)
	}
	spell := func(bursts [][]Record) (list []string) {
		for _, burst := range bursts {
			list = append(list, values(burst))
		}
		return list
	}
	bursts := Bursts(records, 1)
	if got := fmt.Sprint(spell(bursts), spell(Halved(bursts))); got != "[A|B| 1|2|3|4|5|6|] [A| B| 1|2|3| 4|5|6|]" {
		t.Error(got)
	}
}

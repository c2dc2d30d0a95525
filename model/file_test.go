package model_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/oncesim/oncesim/model"
)

// fixture was written in version 1 of the format, and must stay readable.
func fixture(t testing.TB) string {
	t.Helper()
	text, err := os.ReadFile("testdata/version1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func decode(t *testing.T, text string) *model.History {
	t.Helper()
	h, err := model.Decode(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func TestReturnLinesCompleteTheirCalls(t *testing.T) {
	ops := decode(t, fixture(t)).Ops
	if send := ops[3]; len(ops) != 9 || send.Outcome != model.OK || send.Return != 80 || string(send.Records[0].Value) != "HI" {
		t.Errorf("got %d operations, and the send %+v", len(ops), send)
	}
	if commit := ops[5]; commit.Outcome != model.Unknown {
		t.Errorf("a call with no return is %s", commit.Outcome)
	}
}

func TestAReturnLineMayRepeatItsCall(t *testing.T) {
	repeated := strings.Replace(fixture(t), `"id":3,"return"`, `"id":3,"call":70,"txn":1,"topic":"out","partition":0,"return"`, 1)
	if repeated == fixture(t) || !reflect.DeepEqual(decode(t, repeated), decode(t, fixture(t))) {
		t.Error("repeated arguments change the history")
	}
}

func TestIDsMayComeInAnyOrder(t *testing.T) {
	call := func(id int) string { return fmt.Sprintf(`{"op":"commit","client":"w","id":%d,"call":5,"txn":1}`, id) }
	ret := func(id int) string {
		return fmt.Sprintf(`{"op":"return","client":"w","id":%d,"return":%d,"outcome":"ok"}`, id, 10*id)
	}
	lines := []string{`{"oncesim_history":2}`, call(5), call(2), call(9), call(7), ret(7), ret(5), ret(2), ret(9)}
	for _, op := range decode(t, strings.Join(lines, "\n")+"\n"+`{"op":"end","count":8}`).Ops {
		if int64(op.Return) != 10*op.ID {
			t.Errorf("operation %d has the return at %d", op.ID, op.Return)
		}
	}
	for _, id := range []int{5, 2, 9, 7} {
		_, err := model.Decode(strings.NewReader(strings.Join(append(lines, call(id)), "\n")))
		if err == nil || !strings.Contains(err.Error(), "line 10: expected a new id") {
			t.Errorf("id %d twice: %v", id, err)
		}
	}
}

func TestAnyBytesSurvive(t *testing.T) {
	var now time.Duration
	rec := model.NewRecorder(model.Header{Seed: "7"}, func() time.Duration { return now })
	records := []model.Record{
		{Key: nil, Value: model.Bytes{}},
		{Key: model.Bytes{0, 0, 0, 1}, Value: model.Bytes{0xff, 0xfe}},
		{Key: model.Bytes("\"<\\\n\u2028é"), Value: model.Bytes(`{"base64":""}`), Tag: "t", Source: &model.Position{Topic: "in"}},
	}
	rec.Return(rec.Call(model.Op{Kind: model.Send, Client: "c", Topic: "t", Records: records}), model.OK, nil)
	now = 5
	rec.Return(rec.Call(model.Op{Kind: model.Commit, Client: "c", Txn: 1}), model.Unknown, errors.New("timeout"))
	rec.Call(model.Op{Kind: model.DeleteRecords, Client: "c", Topic: "t"})
	rec.Done(2, model.Op{Kind: model.Read, Client: "c", Topic: "t", Final: true})
	var file strings.Builder
	if err := rec.History().Encode(&file); err != nil {
		t.Fatal(err)
	}
	if got := decode(t, file.String()); !reflect.DeepEqual(got, rec.History()) {
		t.Errorf("the history changed on its way through\n%s", file.String())
	}
}

func TestEscapesInValues(t *testing.T) {
	h := decode(t, strings.Replace(fixture(t), `"value":"HI"`, `"value":"\u00e9\ud83d\ude00\ud83d!\/"`, 1))
	if got := string(h.Ops[3].Records[0].Value); got != "é😀\ufffd!/" {
		t.Errorf("got %q", got)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := fixture(t)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":              "\ufeff" + clean,
		"UTF-16":           utf16,
		"blanks":           "\n" + strings.ReplaceAll(clean, "\n", " \n\n\t"),
		"no final newline": strings.TrimSpace(clean),
		"capitals":         strings.NewReplacer(`"ok"`, `"OK"`, `"send"`, `"Send"`, `"client"`, `"Client"`).Replace(clean),
	} {
		if !reflect.DeepEqual(decode(t, text), decode(t, clean)) {
			t.Errorf("%s reads differently", name)
		}
	}
}

func TestEveryTruncationIsRefused(t *testing.T) {
	text := strings.TrimSpace(fixture(t))
	for n := range len(text) {
		if _, err := model.Decode(strings.NewReader(text[:n])); err == nil {
			t.Fatalf("the first %d bytes pass as a history", n)
		}
	}
}

func TestBadFilesNameTheLine(t *testing.T) {
	for _, tc := range []struct{ old, new, want string }{
		{`"oncesim_history":1`, `"oncesim_history":3,"novelty":1`, "line 1: the history has version 3"},
		{`"oncesim_history":1,`, ``, "line 1: expected a header"},
		{`"upper"`, `"lower"`, `line 1: application "shout": expected the reference copy`},
		{`"upper"`, `"tumbling"`, `line 1: application "shout": expected parameter "size"`},
		{`"upper"`, `"upper","params":{"size":"1"}`, `expected only the parameters [prefix skip]`},
		{`"applications"`, `"topics":[{"name":"in","compact":true}],"applications"`, `expected input "in" not to be compacted`},
		{`"applications"`, `"profile":"loose","applications"`, `line 1: expected profile`},
		{`"op":"init"`, `"op":"begin"`, `line 3: expected "op" to be one of`},
		{`"txn_version"`, `"txnversion"`, `line 3: unknown field "txnversion"`},
		{`"call":30`, `"call":"30"`, `line 3: expected "call" to be a whole number`},
		{`"call":30,`, ``, `line 3: expected "call"`},
		{`"call":30`, `"call":50`, `line 3: expected the return (40) no earlier`},
		{`"return":40,`, ``, `line 3: expected "return"`},
		{`40,"outcome":"ok"`, `40`, `line 3: expected "outcome"`},
		{`40,"outcome":"ok"`, `40,"outcome":"fine"`, `line 3: expected outcome "ok"`},
		{`"txn_version":2}`, `"txn_version":2} {}`, `line 3: expected one JSON object`},
		{"\n", "\r", `line 1: expected lines that end in LF or CRLF`},
		{`"txn_version":2}`, `"records":[{"key":` + strings.Repeat("[", 20_000), `line 3: exceeded max depth`},
		{`"txn_version":2}`, `"txn_version":2,}`, `line 3: invalid character ','`},
		{`"txn_version":2}`, `"txn_version":2`, `line 3: the line is cut short`},
		{`"txn_version":2}`, `"txn_version":2.5}`, `line 3: expected "txn_version" to be a whole number of at most 32 bits, found 2.5`},
		{`"txn_version":2}`, `"response":"?"}`, `line 3: expected "response" to be a string in base64`},
		{`"value":"HI"`, `"value":"HI","value":"HO"`, `line 5: expected "records.0.value" once`},
		{`40,"outcome":"ok"`, `40,"outcome":"failed","Outcome":"ok"`, `line 3: expected "Outcome" once`},
		{`"value":"HI"`, `"valu":"HI"`, `line 5: unknown field "records.0.valu"`},
		{`"oncesim_history":1`, `"novelty":1,"oncesim_history":3`, "line 1: the history has version 3"},
		{`"id":2,"call":50`, `"id":1,"call":50`, `line 4: expected a new id`},
		{`"id":2,"call":50`, `"id":2,"retry_of":9,"call":50`, `line 4: expected "retry_of"`},
		{`"from":0,`, ``, `line 4: expected "from"`},
		{`"value":"HI"`, `"value":5`, `line 5: expected a key or value to be a string`},
		{`"value":"HI"`, "\"value\":\"\xe9\"", `line 5: expected UTF-8`},
		{`"id":3,"return"`, `"id":8,"return"`, `line 6: expected an earlier call`},
		{`"id":3,"return"`, `"id":3,"partition":2,"return"`, `line 6: expected "partition" in the call`},
		{`"id":3,"return"`, `"id":3,"final":true,"return"`, `line 6: expected "final" in the call`},
		{`"ok","offset":0`, `"ok"`, `line 6: expected "offset"`},
		{`"call":110,"txn":1`, `"call":110`, `line 8: expected a positive "txn"`},
		{`"count":10`, `"count":11`, `line 12: expected 11 lines`},
		{`"count":10}`, "\"count\":10}\n{}", `line 13: expected nothing after`},
	} {
		_, err := model.Decode(strings.NewReader(strings.Replace(fixture(t), tc.old, tc.new, 1)))
		if err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s as %.40s: got %v, want %s", tc.old, tc.new, err, tc.want)
		}
	}
	if _, err := model.Decode(strings.NewReader("{\"oncesim_history\":1}\n{\"op\":\"end\",\"count\":0}")); err == nil {
		t.Error("a history without operations passes")
	}
}

func TestRequestsKeepTheirAnswers(t *testing.T) {
	const text = `{"oncesim_history":2,"transactional_id_expiry_ms":9}
{"op":"request","client":"w","id":1,"call":5,"transactional_id":"t",` +
		`"asked":{"api":"EndTxn","version":5,"producer":{"id":7,"epoch":0},"commit":true}}
{"op":"return","client":"w","id":1,"return":6,"outcome":"failed","answer":{"code":"producer_fenced"}}
{"op":"end","count":2}`
	h := decode(t, text)
	if op := h.Ops[0]; !op.Asked.Commit || op.Asked.Producer.ID != 7 || op.Answer.Code != "PRODUCER_FENCED" {
		t.Errorf("got %+v and %+v", op.Asked, op.Answer)
	}
	var file strings.Builder
	if err := h.Encode(&file); err != nil || !reflect.DeepEqual(decode(t, file.String()), h) {
		t.Errorf("the history changed on its way through (%v)\n%s", err, file.String())
	}
	for _, tc := range []struct{ old, new, want string }{
		{`"EndTxn"`, `"End"`, `line 2: expected "asked" with an "api"`},
		{`"transactional_id":"t",`, ``, `line 2: expected "transactional_id" and "producer"`},
		{`"op":"request"`, `"op":"stuck"`, `line 2: expected "asked" and "answer" only in a request`},
		{`,"answer":{"code":"producer_fenced"}`, ``, `line 3: expected "answer"`},
		{`"failed"`, `"ok"`, `line 3: expected a "code"`},
		{`"return":6`, `"return":6,"asked":{"api":"EndTxn"}`, `line 3: expected "asked" in the call`},
		{`_ms":9`, `_ms":-9`, `line 1: expected "transactional_id_expiry_ms"`},
	} {
		_, err := model.Decode(strings.NewReader(strings.Replace(text, tc.old, tc.new, 1)))
		if err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s as %s: got %v, want %s", tc.old, tc.new, err, tc.want)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte("x"), len(p))), nil }

func TestAnEndlessLineIsRefused(t *testing.T) {
	_, err := model.Decode(io.MultiReader(strings.NewReader("{\"oncesim_history\":1}\n{"), endless{}))
	if err == nil || !strings.Contains(err.Error(), "line 2: expected a line of at most") {
		t.Error(err)
	}
}

func TestMergeDropsOnlyATornLastLine(t *testing.T) {
	const call = `{"op":"commit","client":"w","id":1,"call":5,"txn":1}` + "\n"
	const torn = `{"op":"return","client":"w","id":1,"ret`
	rec := model.NewRecorder(model.Header{}, nil)
	if err := rec.Merge(strings.NewReader(call + torn)); err != nil {
		t.Fatal(err)
	}
	if ops := rec.History().Ops; len(ops) != 1 || ops[0].Outcome != model.Unknown {
		t.Errorf("got %+v", ops)
	}
	if err := rec.Merge(strings.NewReader(torn + "\n" + call)); err == nil {
		t.Error("a broken line in the middle passes")
	}
}

// FuzzDecode checks that whatever is read can be written and read again.
func FuzzDecode(f *testing.F) {
	f.Add(fixture(f))
	f.Fuzz(func(t *testing.T, text string) {
		h, err := model.Decode(strings.NewReader(text))
		if err != nil {
			return
		}
		var file bytes.Buffer
		if err := errors.Join(h.Validate(), h.Encode(&file)); err != nil {
			t.Fatal(err)
		}
		if again := decode(t, file.String()); len(again.Ops) != len(h.Ops) {
			t.Errorf("%d operations became %d", len(h.Ops), len(again.Ops))
		}
	})
}

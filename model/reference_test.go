package model_test

import (
	"strings"
	"testing"

	"github.com/oncesim/oncesim/model"
)

// apply runs a reference on records written "key=value" and parted by ";". A
// missing value is null.
func apply(t *testing.T, app model.Application, input string) string {
	t.Helper()
	spec, err := app.Spec(nil)
	if err != nil {
		t.Fatal(err)
	}
	process := spec.New()
	var results []string
	for text := range strings.SplitSeq(input, ";") {
		key, value, hasValue := strings.Cut(text, "=")
		in := model.Message{Topic: "in", Key: model.Bytes(key)}
		if hasValue {
			in.Value = model.Bytes(value)
		}
		for _, m := range process(in) {
			if results = append(results, string(m.Key)); m.Value != nil {
				results[len(results)-1] += "=" + string(m.Value)
			}
		}
	}
	return strings.Join(results, ";")
}

func TestReferences(t *testing.T) {
	type params = map[string]string
	for _, tc := range []struct {
		reference   string
		params      params
		input, want string
	}{
		{"copy", params{"prefix": "ok ", "skip": "x"}, "a=1;b=x2;c;d=", "a=ok 1;c;d=ok "},
		{"upper", params{"prefix": "p"}, "a=straße", "a=pSTRAßE"},
		{"split", nil, "= Hello\tb\n;=", "Hello=1;b=1"},
		{"count", nil, "a=x;b=x;a", "a=1;b=1;a=2"},
		{"word-count", nil, "=hello kafka hello;=kafka streams kafka", "hello=1;kafka=1;hello=2;kafka=2;streams=1;kafka=3"},
		{"sum", nil, "a=5;a=-2;a=x;a;a=1", "a=5;a=3;a;a=1"},
		{"tumbling", params{"size": "10"}, "a=0;a=9,x;a=10;a=9;a=bad;a=-1", "a@0-10=1;a@0-10=2;a@10-20=1"},
		{"tumbling", params{"size": "10", "grace": "5"}, "b=14;a=9;b=15;a=9", "b@10-20=1;a@0-10=1;b@10-20=2"},
		{"hopping", params{"size": "10", "advance": "5"}, "a=3;a=7;a=10;a=8", "a@0-10=1;a@0-10=2;a@5-15=1;a@5-15=2;a@10-20=1;a@5-15=3"},
		{"hopping", params{"size": "10", "advance": "4"}, "a=13;a=14", "a@4-14=1;a@8-18=1;a@12-22=1;a@8-18=2;a@12-22=2"},
		{"session", params{"gap": "5", "grace": "20"}, "a=0;a=10;a=5;a=7", "a@0-0=1;a@10-10=1;a@0-0;a@10-10;a@0-10=3;a@0-10=4"},
		{"session", params{"gap": "5"}, "a=0;a=5;b=11;a=5;a=6", "a@0-0=1;a@0-0;a@0-5=2;b@11-11=1;a@6-6=1"},
		{"join", params{"table": "t"}, "a=1,pen", "a=1,pen"},
		{"join", params{"table": "in"}, "a=row", ""},
	} {
		app := model.Application{Reference: tc.reference, Params: tc.params, Opaque: true}
		if got := apply(t, app, tc.input); got != tc.want {
			t.Errorf("%s %v of %q:\n got %s\nwant %s", tc.reference, tc.params, tc.input, got, tc.want)
		}
	}
}

func TestDigestTellsMessagesApart(t *testing.T) {
	seen := map[model.Digest]model.Message{}
	parts := []model.Bytes{nil, {}, []byte("a"), []byte("b"), []byte("ab")}
	for _, topic := range []string{"", "a", "b"} {
		for _, key := range parts {
			for _, value := range parts {
				m := model.Message{Topic: topic, Key: key, Value: value}
				if other, ok := seen[m.Digest()]; ok {
					t.Errorf("%v and %v share a digest", m, other)
				}
				seen[m.Digest()] = m
			}
		}
	}
	digest := func(key, value string) model.Digest {
		return model.Message{Key: []byte(key), Value: []byte(value)}.Digest()
	}
	if digest("a", "1")+digest("b", "2") == digest("a", "2")+digest("b", "1") {
		t.Error("swapping values between keys keeps the sum")
	}
}

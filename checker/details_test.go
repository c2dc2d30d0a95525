package checker_test

import (
	"strings"
	"testing"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/model"
)

func TestHeadersAndTimestampsAreComparedWhereTheyWereRecorded(t *testing.T) {
	details := func(timestamp int64, value model.Bytes) model.Record {
		return model.Record{Timestamp: timestamp, Headers: []model.RecordHeader{{Key: "h", Value: value}}}
	}
	empty, bare, none := details(5, model.Bytes{}), model.Record{Timestamp: 5}, model.Record{}
	later := details(6, model.Bytes{})
	for _, test := range []struct {
		name              string
		sent, read, again model.Record
		senderTime        bool
		want              string
	}{
		{"unchanged", empty, empty, empty, true, ""},
		{"not recorded by the sender", none, empty, empty, true, ""},
		{"not recorded by one reader", empty, none, empty, true, ""},
		{"the broker's time", empty, later, later, false, ""},
		{"a changed time", empty, later, later, true, "another timestamp than it was sent with"},
		{"an empty header turns null", empty, details(5, nil), details(5, nil), false, "other headers than it was sent"},
		{"a header is lost", empty, bare, bare, false, "other headers than it was sent"},
		{"readers differ", none, empty, later, false, "another timestamp than r did"},
	} {
		s := newStory()
		s.topic(model.Topic{Name: "t", SenderTime: test.senderTime})
		give := func(op *model.Op, from model.Record) {
			op.Records = records("a=1")
			op.Records[0].Headers, op.Records[0].Timestamp = from.Headers, from.Timestamp
		}
		give(s.send("p", "t", "a=1"), test.sent)
		give(s.read("r", "t"), test.read)
		give(s.read("q", "t"), test.again)
		result := s.check(t)
		ok := verdictOf(result, "agreement") == checker.OK
		if ok != (test.want == "") || !strings.Contains(explain(result), test.want) {
			t.Errorf("%s: expected %q, and got:\n%s", test.name, test.want, explain(result))
		}
	}
}

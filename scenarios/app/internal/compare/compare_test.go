package compare

import (
	"encoding/binary"
	"math"
	"strings"
	"testing"

	"github.com/oncesim/oncesim/model"
)

// tally takes records as KEY=VALUE with ";" between them, and a key alone for a tombstone.
func tally(rule Rule, records string) *Tally {
	t := NewTally(rule, []string{"at", "items.id"})
	for text := range strings.SplitSeq(records, ";") {
		key, value, hasValue := strings.Cut(text, "=")
		record := model.Record{Key: []byte(key)}
		if hasValue {
			record.Value = []byte(value)
		}
		t.Add(0, record)
	}
	return t
}

func long(n int64) string     { return string(binary.BigEndian.AppendUint64(nil, uint64(n))) }
func double(f float64) string { return long(int64(math.Float64bits(f))) }

func TestRules(t *testing.T) {
	for _, c := range []struct {
		rule      Rule
		got, want string
		repeats   bool
		// difference is empty if there is none.
		difference string
	}{
		{All, "a=1;b=2;a=3", "b=2;a=3;a=1", false, ""},
		{All, "a=1;a=1", "a=1", false, `the value "1" 2 times, it once`},
		{All, "a=1;a=1", "a=1", true, ""},
		{All, "a=1", "a=1;a=2", true, `the value "2" 0 times, it once`},
		{All, "a=", "a", false, `the value "" once, it 0 times`},
		{All, `a={"x":1,"y":2,"at":5}`, `a={"at":6, "y":2, "x":1}`, false, ""},
		{All, `a={"items":[{"id":1,"n":2}]}`, `a={"items":[{"id":7,"n":2}]}`, false, ""},
		{All, `a={"id":9007199254740993}`, `a={"id":9007199254740992}`, false,
			`the value {"id":9007199254740993} once, it 0 times`},
		{Last, "a=1;a=3;b=1;b", "a=3", false, ""},
		{Last, "a=" + long(4), "a=" + long(3), false, "the last value 4 (in 8 bytes), the last value 3 (in 8 bytes)"},
		{Last, "a=" + long(4), "a=" + long(3), true, ""},
		{Last, "a=2", "a=3", true, `the last value "2", the last value "3"`},
		{Last, "a=3;a", "a=3", true, `no value, the last value "3"`},
		{Sum, "a=1;a=2;b=0", "a=3", false, ""},
		{Sum, "a=" + long(-1) + ";a=\x00\x00\x00\x05", "a=4", false, ""},
		{Sum, "a=0.1;a=0.2", "a=0.3", false, ""},
		{Sum, "a=" + double(0.1) + ";a=" + double(-0.4), "a=" + double(-0.3), false, ""},
		{Sum, "a=9007199254740993", "a=9007199254740992", false, "the total 9007199254740993, 9007199254740992"},
		{Sum, `a={"n":1,"at":7};a={"n":1}`, `a={"n":3}`, false, `the total 2 in "n", 3`},
		{Sum, "a=3;a=3", "a=3", true, ""},
		{Sum, "a=2", "a=3", true, "the total 2, 3"},
	} {
		difference := ""
		if list := tally(c.rule, c.got).Differences(tally(c.rule, c.want), c.repeats); len(list) > 0 {
			difference = list[0].Got + ", " + list[0].Want
		}
		if difference != c.difference {
			t.Errorf("%s of %q against %q: got %q, want %q", c.rule, c.got, c.want, difference, c.difference)
		}
	}
}

func TestRulesThatCannotApply(t *testing.T) {
	for _, text := range []string{"a=three", "a=four", "a=no", `a={"name":"x"}`} {
		if flaw := tally(Sum, text).Flaw; !strings.Contains(flaw, "no number") {
			t.Errorf("%s: got %q", text, flaw)
		}
	}
	spread := tally(Last, "a=1")
	spread.Add(1, model.Record{Key: []byte("a")})
	if !strings.Contains(spread.Flaw, "partitions 0 and 1") {
		t.Errorf("got %q", spread.Flaw)
	}
}

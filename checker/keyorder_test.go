package checker_test

import (
	"strings"
	"testing"

	"github.com/oncesim/oncesim/model"
)

func TestAnApplicationChoosesItsOrder(t *testing.T) {
	effects := func(texts ...string) func(*story) {
		return func(s *story) { s.do("w", model.Op{Kind: model.Effect, Topic: "out", Records: records(texts...)}) }
	}
	plain := func(texts ...string) func(*story) {
		return func(s *story) { s.send("w", "out", texts...).NonIdempotent = true }
	}
	for name, c := range map[string]struct {
		order model.Order
		write func(*story)
		want  string
	}{
		"in order":           {model.KeyOrder, plain("b=2", "a=1", "a=3"), "ok"},
		"a late repeat":      {model.KeyOrder, plain("a=1", "b=2", "a=3", "a=1"), "ok"},
		"swapped":            {model.KeyOrder, plain("a=3", "a=1", "b=2"), "reordered (output)"},
		"swapped effects":    {model.KeyOrder, effects("a=3", "a=1", "b=2"), "reordered (output)"},
		"swapped, and loose": {model.AnyOrder, plain("a=3", "a=1", "b=2"), "ok"},
		"in two partitions": {model.KeyOrder, func(s *story) {
			plain("a=1", "b=2")(s)
			s.do("w", model.Op{Kind: model.Send, Topic: "out", Partition: 1, Records: records("a=3")})
			s.final("out")
			s.do("audit", model.Op{
				Kind: model.Read, Topic: "out", Partition: 1, Records: records("a=3"), Next: 1, End: 1, Final: true,
			})
		}, "over several partitions"},
	} {
		s := newStory()
		app := s.app("copy")
		app.Guarantee, app.Order = model.AtLeastOnce, c.order
		s.send("f", "in", "a=1", "b=2", "a=3")
		c.write(s)
		s.offsets("w", 3)
		s.look()
		got := explain(mustCheck(t, &s.History))
		if c.want == "ok" && got != "ok\n" || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

package checker_test

import (
	"testing"

	"github.com/oncesim/oncesim/model"
)

func TestAReaderStopsAtAnOpenTransaction(t *testing.T) {
	const open = "unstable-read (readers): r read t/0 up to offset 2 while transaction 1 of w"
	// passes has a reader get a later record while the transaction has yet to be aborted by its client.
	passes := func(before, after func(*story)) func(*story) {
		return func(s *story) {
			s.opened(2)
			s.send("p", "t", "b=2")
			before(s)
			s.read("r", "t")
			after(s)
			s.abort("w")
		}
	}
	nothing := func(*story) {}
	forget := func(s *story) { s.Ops = []*model.Op{s.Ops[0], s.Ops[2], s.Ops[4]} }
	runWireCases(t, "readers", []wireCase{
		{name: "nothing can have ended it", tell: passes(nothing, nothing), want: open},
		{name: "it timed out", tell: passes(func(s *story) { s.now += timeout }, nothing)},
		{name: "it timed out only later", tell: passes(nothing, func(s *story) { s.now += timeout }), want: open},
		{name: "a newer instance aborted it", tell: passes(func(s *story) { s.askInit("new", 1, unanswered) }, nothing)},
		{name: "uncommitted", tell: passes(nothing, func(s *story) { s.Ops[len(s.Ops)-1].Uncommitted = true })},
		{name: "without requests, it may have timed out", tell: passes(forget, nothing)},
		{name: "but not if it goes on", tell: passes(forget, func(s *story) { s.send("w", "t", "c=3") }), want: open},
	})
}

func TestAReaderGoesOnWhereItStopped(t *testing.T) {
	// jumps has a reader get offset 0 in pass 1, and then go on to the end.
	jumps := func(from, pass int64, before func(*story)) func(*story) {
		return func(s *story) {
			s.send("p", "t", "a=1")
			s.read("r", "t").Pass = 1
			before(s)
			s.send("p", "t", "c=3")
			op := s.read("r", "t")
			op.From, op.Pass, op.Records = from, pass, nil
			for _, r := range s.log["t"] {
				if r.Offset >= from {
					op.Records = append(op.Records, r)
				}
			}
		}
	}
	sent := func(s *story) { s.send("p", "t", "b=2") }
	runWireCases(t, "readers", []wireCase{
		{name: "straight on", tell: jumps(1, 1, sent)},
		{name: "over a record", tell: jumps(2, 1, sent), want: "skipped (readers): r had read t/0 up to offset 1"},
		{name: "back", tell: jumps(0, 1, sent), want: "reordered (readers)"},
		{name: "by a seek", tell: jumps(2, 2, sent)},
		{name: "by a reader that does not tell of seeks", tell: jumps(2, 0, sent)},
		{name: "over a purged record", tell: jumps(2, 1, func(s *story) {
			sent(s)
			s.do("admin", model.Op{Kind: model.DeleteRecords, Topic: "t", Offset: 2})
		})},
		{name: "over an aborted one", tell: jumps(3, 1, func(s *story) {
			s.init("w", "id")
			s.send("w", "t", "b=2")
			s.abort("w")
		})},
	})
}

package checker_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/model"
)

// legal holds histories that look wrong and are not.
var legal = []struct {
	name string
	tell func(s *story)
}{
	{"transactions interleave, with gaps for markers and aborts", func(s *story) {
		s.init("v", "one")
		s.init("w", "two")
		s.send("v", "t", "a=1")
		s.send("w", "t", "b=1")
		s.send("v", "t", "a=2")
		s.abort("w")
		s.commit("v")
	}},
	{"a purge takes an unanswered send", func(s *story) {
		s.cutOff()
		purge := s.do("admin", model.Op{Kind: model.DeleteRecords, Topic: "t", Offset: 1})
		purge.Call = s.Ops[1].Return
	}},
	{"a reader passes a transaction that can have timed out", func(s *story) { s.passesBeforeAbort() }},
	{"a reader passes a transaction that a new instance aborts", func(s *story) {
		s.passesBeforeAbort()
		s.init("v", "id").Call = 0
		s.hurry()
	}},
	{"at least once, a result is lost and overtaken before it is repeated", func(s *story) {
		s.redelivered("copy", "a=1 a=2", "a=2 a=1 a=2")
		s.lostSend("a=1").Call = s.Ops[1].Return
	}},
	{"at least once, a sum repeats a negative input", func(s *story) {
		s.redelivered("sum", "a=5 a=-2", "a=5 a=10 a=8")
	}},
	{"a commit shows on one partition first, and a reader lags", func(s *story) {
		s.init("w", "id")
		s.send("w", "t", "a=1")
		s.send("w", "u", "b=1")
		s.commit("w")
		s.read("r", "t")
		s.do("r", model.Op{Kind: model.Read, Topic: "u"})
	}},
	{"an unknown commit wins, and another loses", func(s *story) {
		s.app("copy")
		s.send("f", "in", "a=1", "b=2")
		for i, text := range []string{"a=1", "b=2"} {
			s.init(text, "id")
			s.send(text, "out", text)
			s.offsets(text, int64(i+1))
			s.finish(text, model.Commit, model.Unknown, i == 0)
		}
		s.init("w", "id")
		s.fetch("w", 1)
		s.process("w", 2, "b=2")
	}},
	{"a commit is fenced after its first attempt won", func(s *story) {
		s.init("old", "id")
		s.send("old", "t", "a=1")
		first := s.finish("old", model.Commit, model.Unknown, true)
		s.init("new", "id")
		s.do("old", model.Op{Kind: model.Commit, Txn: first.Txn, Outcome: model.Failed})
	}},
	{"a retried commit is acknowledged after the takeover", func(s *story) {
		s.init("old", "id")
		s.send("old", "t", "a=1")
		first := s.finish("old", model.Commit, model.Unknown, true)
		s.init("new", "id")
		s.do("old", model.Op{Kind: model.Commit, Txn: first.Txn})
	}},
	{"the owner is fenced, and a zombie commits nothing", func(s *story) {
		s.init("old", "id")
		s.send("old", "t", "a=1")
		s.finish("old", model.Commit, model.Failed, false)
		s.init("new", "id")
		s.commit("old")
		s.send("new", "t", "a=1")
		s.commit("new")
	}},
	{"an unknown commit takes effect long after its timeout", func(s *story) {
		s.app("copy")
		s.send("f", "in", "a=1")
		s.init("w", "id")
		s.send("w", "out", "a=1")
		s.offsets("w", 1)
		s.finish("w", model.Commit, model.Unknown, true)
		s.fetch("x", -1)
		s.fetch("x", 1)
	}},
	{"only the next step shows that a commit without output won", func(s *story) {
		s.app("copy", "skip", "x")
		s.send("f", "in", "a=x", "b=2")
		for _, client := range []string{"w1", "w2"} {
			s.init(client, "id")
			s.offsets(client, 1)
			s.finish(client, model.Commit, model.Unknown, true)
		}
		s.init("w", "id")
		s.fetch("w", 1)
		s.process("w", 2, "b=2")
	}},
	{"compaction hides whether a commit won", func(s *story) {
		s.topic(model.Topic{Name: "out", Compact: true})
		s.app("count")
		s.send("f", "in", "a=x", "a=x")
		s.init("w1", "id")
		s.send("w1", "out", "a=1")
		s.offsets("w1", 1)
		s.finish("w1", model.Commit, model.Unknown, false)
		s.init("w2", "id")
		s.process("w2", 2, "a=2")
	}},
	{"a refused attempt follows one that landed", func(s *story) {
		first := s.send("p", "t", "a=1")
		first.Outcome = model.Unknown
		s.do("p", model.Op{Kind: model.Send, Topic: "t", Records: first.Records, RetryOf: first.ID, Outcome: model.Failed})
	}},
	{"a retry outlives its producer, thanks to a clock jump", func(s *story) {
		s.Header.ProducerExpiryMs, s.Header.ClockSkew = 60_000, time.Minute
		first := s.send("p", "t", "a=1")
		s.send("p", "t", "a=1").RetryOf = first.ID
	}},
	{"a producer without idempotence repeats itself", func(s *story) {
		first := s.send("p", "t", "a=1")
		first.NonIdempotent = true
		s.send("p", "t", "a=1").RetryOf = first.ID
	}},
	{"equal records of unknown outcome, one of them aborted", func(s *story) {
		s.init("w", "id")
		s.send("w", "t", "a=1").Outcome = model.Unknown
		s.abort("w")
		s.send("p", "t", "a=1").Outcome = model.Unknown
		s.send("q", "t", "a=1").Outcome = model.Unknown
		s.send("w", "t", "a=1")
		s.commit("w")
	}},
	{"of two equal records, the one acknowledged without an offset is there", func(s *story) {
		s.send("p", "t", "a=1").Outcome = model.Unknown
		s.drop("t", 0)
		s.send("q", "t", "a=1").Offset = -1
	}},
	{"an unknown send lands after a later one", func(s *story) {
		later, early := s.send("p", "t", "b=2"), s.send("p", "t", "a=1")
		early.Call, early.Outcome = later.Call-1, model.Unknown
	}},
	{"a tool inspects aborted records", func(s *story) {
		s.init("w", "id")
		s.send("w", "t", "a=1")
		s.abort("w")
		read := s.read("tool", "t")
		read.Uncommitted, read.Inspect, read.Records = true, true, records("a=1")
		s.send("w", "t", "a=2")
		s.commit("w")
	}},
	{"compaction drops superseded values and an old tombstone", func(s *story) {
		s.topic(compacted)
		s.send("p", "t", "a=1", "b=1", "a=2", "b=")
		s.now += time.Hour
		s.log["t"] = s.log["t"][2:3]
		s.restore("w", "t", "a=2")
	}},
	{"a slow restore misses a tombstone", func(s *story) {
		s.topic(compacted)
		s.send("p", "t", "a=1", "a=")
		s.restore("w", "t", "a=1").Return += time.Second
	}},
	{"a restore misses a value that was superseded beyond its end", func(s *story) {
		s.topic(compacted)
		s.send("p", "t", "a=1", "b=1", "a=2")
		s.restore("w", "t", "b=1").Next = 2
	}},
	{"retention and a purge move the log start", func(s *story) {
		s.topic(model.Topic{Name: "t", RetentionMs: 1000})
		s.send("p", "t", "a=1")
		s.send("p", "u", "a=1")
		s.do("p", model.Op{Kind: model.DeleteRecords, Topic: "u", Offset: 1, Outcome: model.Unknown})
		s.now += time.Second
		s.log["t"], s.log["u"] = nil, nil
		s.final("t").From, s.final("u").From = 1, 1
	}},
	{"an open window expires from the changelog", func(s *story) {
		s.topic(model.Topic{Name: "out", RetentionMs: 1})
		app := s.app("tumbling", "size", "10")
		app.Outputs, app.Changelog = nil, "out"
		s.send("f", "in", "a=1", "b=2", "a=3")
		s.init("w", "id")
		s.process("w", 2, "a@0-10=1", "b@0-10=1", "__time=2")
		s.restore("w", "out", "b@0-10=1").From = 1
		s.process("w", 3, "a@0-10=1")
	}},
	{"two stages share a transaction and purge their repartition topic", func(s *story) {
		s.app("split").Outputs = []string{"words"}
		count := s.app("count")
		count.Name, count.Inputs = "count", []string{"words"}
		s.send("f", "in", "=hello kafka hello", "=kafka")
		s.init("w", "id")
		s.send("w", "words", "hello=1", "kafka=1", "hello=1")
		s.process("w", 1)
		s.send("w", "words", "kafka=1")
		s.do("w", model.Op{Kind: model.CommitOffsets, Group: "g", Txn: 2, Offsets: []model.Position{{Topic: "words", Offset: 4}}})
		s.process("w", 2, "hello=1", "kafka=1", "hello=2")
		s.do("w", model.Op{Kind: model.CommitOffsets, Group: "g", Txn: 3, Offsets: []model.Position{{Topic: "words", Offset: 6}}})
		s.send("w", "out", "kafka=2")
		s.commit("w")
		s.do("w", model.Op{Kind: model.DeleteRecords, Topic: "words", Offset: 6})
		s.log["words"] = nil
		s.final("words").From = 6
	}},
	{"an at-least-once worker is lucky", func(s *story) {
		s.app("copy")
		s.send("f", "in", "a=1", "b=2")
		s.send("w", "out", "a=1")
		s.offsets("w", 1).Outcome = model.Failed
		s.send("w", "out", "b=2")
		s.offsets("w", 2)
	}},
	{"repeats are expected", func(s *story) {
		s.app("copy").Guarantee = model.AtLeastOnce
		s.send("f", "in", "a=1")
		s.send("w1", "out", "a=1")
		s.send("w2", "out", "a=1")
		s.offsets("w2", 1)
	}},
	{"equal inputs give equal outputs", func(s *story) {
		s.app("copy")
		s.send("f", "in", "a=1", "a=1")
		s.init("w", "id")
		s.process("w", 1, "a=1")
		s.process("w", 2, "a=1")
	}},
	{"a card is charged once, in a transaction that aborts", func(s *story) {
		s.charges()
		s.send("f", "in", "a=5")
		s.init("w", "id")
		s.charge("a=5")
		s.abort("w")
		s.process("w", 1, "a=paid")
	}},
	{"a cache skips counts", func(s *story) {
		app := s.app("word-count")
		app.Opaque, app.Coalesces = true, true
		s.send("f", "in", "=hello kafka hello", "=kafka streams kafka")
		s.opaqueOutput("hello=2", "kafka=1", "streams=1", "kafka=3")
	}},
	{"a join sees any row within its transaction, and an old global one", func(s *story) {
		s.joinApp()
		s.send("f", "shop", "pen=3", "pen=4")
		s.send("f", "people", "a=old", "a=new")
		s.send("f", "in", "a=1,pen", "a=2,pen", "a=3,pen")
		s.init("w", "id")
		s.joinStep(3, 2, "a=1,pen||", "a=2,pen|old|4", "a=3,pen|new|3")
	}},
	{"a join restores from a table that was compacted meanwhile", func(s *story) {
		s.topic(model.Topic{Name: "people", Compact: true})
		s.joinApp()
		s.send("f", "people", "a=old", "a=new")
		s.send("f", "in", "a=1,pen")
		s.init("w", "id")
		s.joinStep(0, 1)
		s.joinStep(1, 1, "a=1,pen||")
	}},
	{"another partition of a join's table has the same key", func(s *story) {
		s.joinApp()
		other := s.do("f", model.Op{Kind: model.Send, Topic: "people", Partition: 1, Records: records("a=other")})
		s.do("f", model.Op{Kind: model.Read, Final: true, Topic: "people", Partition: 1, Records: other.Records, Next: 1})
		s.send("f", "people", "a=mine")
		s.send("f", "in", "a=1,pen")
		s.init("w", "id")
		s.joinStep(1, 1, "a=1,pen|mine|")
		s.final("people")
	}},
	{"an abort is acknowledged after an unanswered commit won", func(s *story) {
		s.init("w", "id")
		s.send("w", "t", "a=1")
		s.finish("w", model.Commit, model.Unknown, true)
		s.do("w", model.Op{Kind: model.Abort, Txn: 1})
	}},
	{"the answer to an init is not recorded", func(s *story) {
		s.init("w", "id").Outcome = model.Unknown
		s.send("w", "t", "a=1")
		s.commit("w")
	}},
	{"compaction takes part of an unanswered batch", func(s *story) {
		s.topic(compacted)
		s.send("p", "t", "a=1", "b=1").Outcome = model.Unknown
		s.send("p", "t", "a=2")
		s.drop("t", 0)
	}},
	{"unanswered batches begin alike, and the shorter was called first", func(s *story) {
		long, short := s.send("p", "t", "a=1", "b=2"), s.send("q", "t", "a=1")
		short.Call, short.Outcome, long.Outcome = long.Call-1, model.Unknown, model.Unknown
		s.send("r", "t", "b=2")
	}},
	{"only the second of two equal records has the rest of its transaction", func(s *story) {
		for i, client := range []string{"v", "w"} {
			s.init(client, client)
			s.send(client, "t", "a=1").Outcome = model.Unknown
			other := s.send(client, "u", "b="+client)
			s.finish(client, model.Commit, model.Unknown, i == 1)
			other.Offset = -1
		}
	}},
	{"a tombstone that nobody saw has come and gone", func(s *story) {
		s.topic(compacted)
		s.send("p", "t", "b=1", "a=1")
		s.send("p", "t", "a=").Outcome = model.Unknown
		s.now += time.Hour
		s.log["t"] = s.log["t"][:1]
	}},
	{"retention by size leaves its limit", func(s *story) {
		s.topic(model.Topic{Name: "t", RetentionBytes: 2000})
		s.send("p", "t", "a=1", "b="+strings.Repeat("y", 2000))
		s.drop("t", 0)
		s.final("t").From = 1
	}},
	{"an unanswered purge comes late", func(s *story) {
		s.do("p", model.Op{Kind: model.DeleteRecords, Topic: "t", Offset: -1, Outcome: model.Unknown})
		s.send("p", "t", "a=1")
		s.log["t"] = nil
		s.final("t").From = 1
	}},
	{"an unanswered request for a plain commit comes late", func(s *story) {
		s.send("f", "in", "a=1", "b=2")
		s.plainCommit(1, model.Unknown)
		s.plainCommit(2, model.OK)
		s.fetch("audit", 1).Final = true
	}},
	{"a join sees a row that no read has, since it was compacted", func(s *story) {
		s.topic(model.Topic{Name: "shop", Compact: true})
		s.joinApp()
		s.send("f", "shop", "pen=3").Outcome = model.Unknown
		s.send("f", "shop", "pen=4")
		s.drop("shop", 0)
		s.send("f", "in", "a=1,pen")
		s.init("w", "id")
		s.joinStep(1, 0, "a=1,pen||3")
	}},
	{"an opaque application's tombstone expires unread", func(s *story) {
		s.topic(model.Topic{Name: "out", Compact: true, DeleteRetentionMs: 1000})
		s.app("sum").Opaque = true
		s.send("f", "in", "b=1", "a=1", "a=")
		s.opaqueOutput("b=1", "a=1")
		s.read("r", "out")
		s.opaqueOutput("a=")
		s.now += time.Hour
		s.log["out"] = s.log["out"][:1]
	}},
	{"a result without sequence numbers is overtaken", func(s *story) {
		s.app("copy")
		s.send("f", "in", "a=1", "a=2")
		second, first := s.send("w", "out", "a=2"), s.send("w", "out", "a=1")
		first.Call, first.NonIdempotent, second.NonIdempotent = second.Call-1, true, true
		s.offsets("w", 2)
	}},
	{"at least once, a join's uncommitted work saw a later row", func(s *story) {
		s.repeatedJoin("a=1,pen|newer|", "a=1,pen|new|")
	}},
	{"counts of two partitions interleave", func(s *story) { s.countInTwoPartitions("a=1", "a=1", "a=2", "a=2") }},
	{"a count starts again after its row expired", func(s *story) { s.expiredCount("a=1", "a=2") }},
	{"a worker still has the row that expired", func(s *story) { s.expiredCount("a=2", "a=3") }},
	{"at least once, results are replayed", func(s *story) { s.redelivered("copy", "a=1 a=2", "a=1 a=2 a=1 a=2") }},
	{"at least once, a count includes a lost output", func(s *story) { s.redelivered("count", "a=x a=x", "a=1 a=3 a=4") }},
	{"at least once, a sum takes its input twice", func(s *story) { s.redelivered("sum", "a=5 a=-3", "a=5 a=7 a=4") }},
	{"at least once, a replay meets a grown session", func(s *story) {
		s.redelivered("session", "a=1 a=5", "a@1-1=1 a@1-1= a@1-5=2 a@1-5=3 a@1-5=4", "gap", "10")
	}},
	{"at least once, a replay explains a user's own state", func(s *story) { s.joinedValues("a=x a=xy a=xyx a=xyxy") }},
	{"Kafka may give an old high watermark", func(s *story) {
		s.Header.Profile = model.Kafka
		staleWatermark(s)
	}},
	{"Kafka may apply a revocation late", func(s *story) {
		s.options.Profile = model.Kafka
		revokedUser(s)
	}},
	{"Kafka may give old offsets", func(s *story) {
		s.Header.Profile = ""
		s.app("copy")
		s.send("f", "in", "a=1")
		s.init("w", "id")
		s.process("w", 1, "a=1")
		s.fetch("x", -1)
	}},
	{"a timed-out grant arrives after the revocation", func(s *story) {
		s.change(model.Grant, rule("read", "t")).Outcome = model.Unknown
		s.change(model.Grant, rule("read", "t"))
		s.access(rule("read", "t"), true)
		s.change(model.Revoke, rule("read", "t"))
		s.access(rule("read", "t"), false)
		s.access(rule("read", "t"), true)
	}},
	{"a prefix allows, and implies describe", func(s *story) {
		prefix := rule("write", "app-")
		prefix.Prefixed = true
		s.change(model.Grant, prefix)
		s.access(rule("describe", "app-log"), true)
		s.access(rule("read", "app-log"), false)
		s.access(rule("write", "other"), false)
	}},
}

func TestLegalHistories(t *testing.T) {
	for _, tc := range legal {
		t.Run(tc.name, func(t *testing.T) {
			s := newStory()
			tc.tell(s)
			s.look()
			if r := s.check(t); r.Verdict != checker.OK {
				t.Error(explain(r))
			}
		})
	}
}

func TestHistoriesThatShowTooLittle(t *testing.T) {
	for reason, tell := range map[string]func(s *story){
		"nothing was committed": func(s *story) { s.init("w", "id") },
		"no transaction committed": func(s *story) {
			s.send("f", "in", "a=1")
			s.init("w", "id")
			s.abort("w")
			s.look()
		},
		"no final read": func(s *story) { s.send("p", "t", "a=1") },
		"u/0 was written to but has no final read": func(s *story) {
			s.send("p", "t", "a=1")
			s.look()
			s.send("p", "u", "a=1").Offset = -1
		},
		"written to after its final read": func(s *story) {
			s.send("p", "t", "a=1")
			s.look()
			s.send("p", "t", "b=2")
		},
		"after its final read, and no read shows": func(s *story) {
			s.send("p", "t", "a=1")
			s.look()
			s.do("r", model.Op{Kind: model.EndOffset, Topic: "t", Offset: 5})
		},
		"no final fetch": func(s *story) {
			s.send("f", "in", "a=1")
			s.look()
			s.offsets("w", 1)
		},
		"only a late copy": func(s *story) {
			s.send("f", "in", "a=1")
			s.offsets("w", 0)
			s.offsets("w", 1)
			s.fetch("audit", 0).Final = true
			s.look()
		},
		"out/0 was not read from offset 0": func(s *story) {
			s.app("copy").Opaque = true
			s.topic(model.Topic{Name: "out", RetentionMs: 1})
			s.send("f", "in", "a=1")
			s.opaqueOutput("a=1", "a=1")
			s.drop("out", 0)
			s.final("out").From = 1
			s.look()
		},
		"no replay of its input": func(s *story) {
			s.joinedValues("a=x a=xy a=yx")
			s.look()
		},
		"after that window closed": func(s *story) {
			s.redelivered("tumbling", "a=1 a=12", "a@10-20=1 a@10-20=2", "size", "10")
			s.lostSend("a@0-10=1")
			s.look()
		},
		"its last commit got no answer": func(s *story) {
			s.app("copy")
			s.send("f", "in", "a=1")
			s.init("w", "id")
			s.send("w", "out", "a=1")
			s.offsets("w", 1).Outcome = model.Unknown
			s.commit("w")
			s.look()
		},
		"starts at offset 1": func(s *story) {
			s.init("w", "id")
			s.send("w", "t", "a=1").Outcome = model.Unknown
			s.send("w", "t", "b=2")
			s.commit("w")
			s.drop("t", 0)
			s.final("t").From = 1
		},
		"too many ways": func(s *story) {
			for i := range 8 {
				client := strconv.Itoa(i)
				s.init(client, client)
				s.send(client, "t", "a=1").Outcome = model.Unknown
				s.offsets(client, 1)
				s.finish(client, model.Commit, model.Unknown, true)
			}
			s.final("t")
			s.fetch("audit", -1).Final = true
			s.look()
		},
		`application "app" put out nothing`: func(s *story) {
			s.app("copy")
			s.init("f", "source")
			s.send("f", "other", "a=1")
			s.commit("f")
			s.init("w", "id")
			s.send("w", "out", "a=1")
			s.finish("w", model.Commit, model.Unknown, false)
			s.look()
		},
		"put out nothing": func(s *story) {
			s.app("copy").Opaque = true
			s.send("f", "other", "a=1")
			s.look()
		},
		"spent its budget": func(s *story) {
			s.options.Budget = 1
			s.send("p", "t", "a=1")
			s.send("p", "t", "a=2")
			s.look()
		},
	} {
		s := newStory()
		tell(s)
		if r := s.check(t); r.Verdict != checker.Undecided || !strings.Contains(explain(r), reason) {
			t.Errorf("want undecided with %q, got %s", reason, explain(r))
		}
	}
}

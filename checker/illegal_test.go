package checker_test

import (
	"strings"
	"testing"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/model"
)

var compacted = model.Topic{Name: "t", Compact: true, DeleteRetentionMs: 1000}

var illegal = []struct {
	name string
	// first is the check and kind of the first violation, and also lists other
	// checks that must object.
	first, also string
	tell        func(s *story)
}{
	{"an acknowledged record vanishes with the tail", "durability lost", "", func(s *story) {
		s.send("p", "t", "a=1")
		s.send("p", "t", "b=2")
		s.drop("t", 1)
		s.end["t"] = 1
	}},
	{"the log starts after an unanswered send, with nothing to move it", "durability lost", "", func(s *story) {
		s.cutOff()
	}},
	{"an uncommitted reader gets half of an aborted batch", "batches torn-batch", "", func(s *story) {
		s.init("w", "id")
		s.send("w", "t", "a=1", "b=2").Outcome = model.Unknown
		s.abort("w")
		read := s.read("r", "t")
		read.Records, read.Uncommitted, read.Inspect = records("a=1"), true, true
	}},
	{"a send joins a transaction that has committed", "atomicity torn-transaction", "", func(s *story) {
		s.init("w", "id")
		s.send("w", "t", "a=1")
		s.commit("w")
		late := s.send("w", "t", "b=2")
		late.Txn--
		s.reveal(late)
	}},
	{"an unanswered transaction lies after its successor's", "order reordered", "", func(s *story) {
		for _, client := range []string{"v", "w"} {
			s.init(client, "id")
			s.send(client, "t", "a="+client).Outcome = model.Unknown
			s.commit(client)
		}
		log := s.log["t"]
		log[0].Value, log[1].Value = log[1].Value, log[0].Value
	}},
	{"a reader passes a transaction too young to have timed out", "readers unstable-read", "", func(s *story) {
		s.passesBeforeAbort()
		s.hurry()
	}},
	{"a reader passes a transaction that then adds a partition", "readers unstable-read", "", func(s *story) {
		s.init("w", "id")
		s.send("w", "t", "a=1")
		s.read("r", "t")
		s.send("w", "u", "a=1")
		s.abort("w")
	}},
	{"Kafka allows what was never granted", "acl not-linearizable", "", func(s *story) {
		s.options.Profile = model.Kafka
		s.change(model.Grant, rule("read", "t"))
		s.access(rule("write", "t"), true)
	}},
	{"a result is read before its input is sent", "output wrong-output", "", func(s *story) {
		s.app("copy").Opaque = true
		s.opaqueOutput("a=1")
		s.read("r", "out")
		s.send("f", "in", "a=1")
	}},
	{"at least once, a result overtakes before it is repeated", "output reordered", "", func(s *story) {
		s.redelivered("copy", "a=1 a=2", "a=2 a=1 a=2")
	}},
	{"at least once, a sum is no sum of its inputs", "output wrong-output", "", func(s *story) {
		s.redelivered("sum", "a=5 a=7", "a=5 a=12 a=13")
	}},
	{"at least once, a sum leaves out a negative input", "output lost", "", func(s *story) {
		s.redelivered("sum", "a=5 a=-2", "a=5 a=10")
	}},
	{"at least once, a sum is never deleted", "output lost", "", func(s *story) {
		s.redelivered("sum", "a=5 a=", "a=5 a=10")
	}},
	{"at least once, nobody tried to send a window that has closed", "output lost", "", func(s *story) {
		s.redelivered("tumbling", "a=1 a=12", "a@10-20=1 a@10-20=2", "size", "10")
	}},
	{"at least once, a merged session is never deleted", "output lost", "", func(s *story) {
		s.redelivered("session", "a=1 a=3", "a@1-1=1 a@1-3=2", "gap", "5")
	}},
	{"an acknowledged offset is reused", "durability lost", "log", func(s *story) {
		s.send("p", "t", "a=1")
		s.drop("t", 0)
		s.end["t"] = 0
		s.send("p", "t", "b=2")
	}},
	{"an acknowledged offset is reused by an equal record", "durability lost", "log", func(s *story) {
		s.send("p", "t", "a=1")
		s.send("q", "t", "a=1").Offset = 0
		s.drop("t", 1)
	}},
	{"a record acknowledged without an offset is nowhere", "durability lost", "", func(s *story) {
		s.send("p", "t", "a=1")
		op := s.send("p", "t", "b=2")
		op.Offset, op.Records[0].Tag = -1, "b"
		s.drop("t", 1)
	}},
	{"an untagged record acknowledged without an offset is nowhere", "durability lost", "", func(s *story) {
		s.send("p", "t", "a=1")
		s.send("p", "t", "b=2").Offset = -1
		s.drop("t", 1)
	}},
	{"an acknowledged commit is aborted", "durability lost", "exactly-once", func(s *story) {
		s.app("copy")
		s.send("f", "in", "a=1")
		s.init("w", "id")
		s.process("w", 1, "a=1")
		s.drop("out", 0)
	}},
	{"an acknowledged commit shows in part", "durability lost", "atomicity", func(s *story) {
		s.init("w", "id")
		s.send("w", "t", "a=1")
		s.send("w", "u", "b=2")
		s.commit("w")
		s.drop("u", 0)
	}},
	{"a power cut forgets committed offsets", "group-offsets lost", "output exactly-once", func(s *story) {
		s.app("copy")
		s.send("f", "in", "a=1", "b=2")
		s.init("w", "id")
		s.process("w", 1, "a=1")
		s.fetch("w", -1)
		s.process("w", 2, "a=1", "b=2")
	}},
	{"a stable fetch ignores a pending commit", "group-offsets stale-offsets", "exactly-once", func(s *story) {
		s.app("copy")
		s.send("f", "in", "a=1")
		s.init("w", "id")
		s.process("w", 1, "a=1")
		s.fetch("x", -1)
		s.fetch("x", 1)
	}},
	{"a fetch returns aborted offsets", "group-offsets aborted-read", "", func(s *story) {
		s.init("w", "id")
		s.offsets("w", 4)
		s.abort("w")
		s.fetch("x", 4)
	}},
	{"a fetch returns pending offsets", "group-offsets precommitted-read", "", func(s *story) {
		s.init("w", "id")
		s.offsets("w", 4)
		s.fetch("x", 4)
		s.commit("w")
	}},
	{"a fetch returns offsets of nobody", "group-offsets phantom", "", func(s *story) {
		s.offsets("w", 4)
		s.fetch("x", 5)
	}},
	{"offsets commit without the output", "group-offsets torn-transaction", "", func(s *story) {
		s.init("w", "id")
		s.send("w", "out", "a=1")
		s.offsets("w", 1)
		s.finish("w", model.Commit, model.Unknown, false)
		s.fetch("x", 1)
	}},
	{"output commits without the offsets", "group-offsets torn-transaction", "", func(s *story) {
		s.init("w", "id")
		s.send("w", "out", "a=1")
		s.offsets("w", 1)
		s.finish("w", model.Commit, model.Unknown, true)
		s.look()
		s.fetch("audit", -1).Final = true
	}},
	{"an unknown commit shows in part", "atomicity torn-transaction", "", func(s *story) {
		s.init("w", "id")
		s.reveal(s.send("w", "t", "a=1"))
		s.send("w", "u", "b=2")
		s.finish("w", model.Commit, model.Unknown, false)
	}},
	{"a reader passes over a transaction that later commits", "durability skipped", "", func(s *story) {
		s.init("w", "id")
		s.send("w", "t", "a=1")
		s.read("r", "t")
		s.commit("w")
	}},
	{"the log start passes a young record", "durability lost", "", func(s *story) {
		s.topic(model.Topic{Name: "t", RetentionMs: 60_000})
		s.send("p", "t", "a=1", "b=2")
		s.drop("t", 0)
		s.final("t").From = 1
	}},
	{"a purge takes a record too many", "durability lost", "", func(s *story) {
		s.send("p", "t", "a=1", "b=2")
		s.do("p", model.Op{Kind: model.DeleteRecords, Topic: "t", Offset: 1})
		s.log["t"] = nil
		s.final("t").From = 2
	}},
	{"two readers disagree", "agreement inconsistent-offsets", "", func(s *story) {
		s.send("p", "t", "a=1").Outcome = model.Unknown
		s.read("r", "t")
		s.log["t"], s.end["t"] = nil, 0
		s.send("p", "t", "b=2").Outcome = model.Unknown
	}},
	{"a record comes from nowhere", "agreement phantom", "", func(s *story) {
		s.send("p", "out", "a=1")
		s.opaqueOutput("b=2")
	}},
	{"an aborted record is read", "isolation aborted-read", "", func(s *story) {
		s.init("w", "id")
		s.send("w", "t", "a=1")
		s.finish("w", model.Abort, model.OK, true)
	}},
	{"a refused send is read", "isolation aborted-read", "", func(s *story) {
		s.send("p", "t", "a=1").Outcome = model.Failed
	}},
	{"a worker at read_uncommitted takes aborted input", "isolation aborted-read", "output exactly-once", func(s *story) {
		s.app("copy")
		s.init("f", "feeder")
		s.send("f", "in", "a=1")
		s.abort("f")
		s.init("w", "id")
		read := s.read("w", "in")
		read.Uncommitted, read.Records = true, records("a=1")
		s.process("w", 2, "a=1")
	}},
	{"a record is read before its commit", "isolation precommitted-read", "", func(s *story) {
		s.init("w", "id")
		s.send("w", "t", "a=1")
		s.read("r", "t").Records = records("a=1")
		s.commit("w")
	}},
	{"a retry is appended again", "idempotence duplicate", "", func(s *story) {
		first := s.send("p", "t", "a=1")
		first.Outcome = model.Unknown
		s.send("p", "t", "a=1").RetryOf = first.ID
	}},
	{"a retry is appended again before the producer can have expired", "idempotence duplicate", "", func(s *story) {
		s.Header.ProducerExpiryMs = 1000
		first := s.send("p", "t", "a=1")
		s.send("p", "t", "a=1").RetryOf = first.ID
		s.now += time.Hour
	}},
	{"batches in flight swap places", "order reordered", "", func(s *story) {
		second, first := s.send("p", "t", "b=2"), s.send("p", "t", "a=1")
		first.Call = second.Call - 1
	}},
	{"a read goes backwards", "order reordered", "", func(s *story) {
		s.send("p", "t", "a=1", "b=2")
		s.read("r", "t").Records = []model.Record{s.log["t"][1], s.log["t"][0]}
	}},
	{"transactions of one id interleave", "order reordered", "fencing", func(s *story) {
		s.init("old", "id")
		s.send("old", "t", "a=1")
		s.init("new", "id")
		s.send("new", "t", "b=2")
		s.send("old", "t", "c=3")
		s.commit("old")
		s.commit("new")
	}},
	{"compaction drops the latest value", "durability lost", "", func(s *story) {
		s.topic(compacted)
		s.send("p", "t", "a=1", "a=2")
		s.drop("t", 1)
	}},
	{"an aborted record supersedes", "durability lost", "", func(s *story) {
		s.topic(compacted)
		s.send("p", "t", "a=1")
		s.init("w", "id")
		s.send("w", "t", "a=2")
		s.abort("w")
		s.drop("t", 0)
	}},
	{"an open transaction supersedes", "durability lost", "", func(s *story) {
		s.topic(compacted)
		s.send("p", "t", "a=1")
		s.init("w", "id")
		s.send("w", "t", "a=2")
		s.drop("t", 0)
		s.read("r", "t").Next = 1
		s.commit("w")
	}},
	{"a young tombstone is dropped", "durability lost", "", func(s *story) {
		s.topic(compacted)
		s.send("p", "t", "a=")
		s.drop("t", 0)
	}},
	{"a tombstone goes and its value stays", "compaction revived", "", func(s *story) {
		s.topic(compacted)
		s.send("p", "t", "a=1", "a=")
		s.now += time.Hour
		s.drop("t", 1)
	}},
	{"a quick restore revives a key", "compaction revived", "", func(s *story) {
		s.topic(compacted)
		s.send("p", "t", "a=1", "a=")
		s.restore("w", "t", "a=1")
	}},
	{"a restore keeps an aborted write", "compaction wrong-state", "", func(s *story) {
		s.send("p", "t", "a=1")
		s.init("w", "id")
		s.send("w", "t", "a=2")
		s.abort("w")
		s.restore("w", "t", "a=2")
	}},
	{"a restore lacks a key", "compaction wrong-state", "", func(s *story) {
		s.send("p", "t", "a=1", "b=1")
		s.restore("w", "t", "a=1")
	}},
	{"a restore invents a key", "compaction wrong-state", "", func(s *story) {
		s.send("p", "t", "a=1")
		s.restore("w", "t", "a=1", "b=1")
	}},
	{"a zombie commits", "fencing not-linearizable", "", func(s *story) {
		s.init("old", "id")
		s.send("old", "t", "a=1")
		s.init("new", "id")
		s.finish("old", model.Commit, model.Unknown, true)
	}},
	{"a zombie commits, whose init had no answer", "fencing not-linearizable", "", func(s *story) {
		init := s.init("old", "id")
		init.Outcome, init.Return = model.Unknown, 0
		s.send("old", "t", "a=1")
		s.init("new", "id")
		s.commit("old")
	}},
	{"an at-least-once worker crashes before its commit", "output duplicate", "exactly-once", func(s *story) {
		s.app("upper")
		s.send("f", "in", "a=x")
		s.send("w1", "out", "a=X")
		s.fetch("w2", -1)
		s.send("w2", "out", "a=X")
		s.offsets("w2", 1)
	}},
	{"an at-least-once counter counts twice", "output duplicate", "exactly-once", func(s *story) {
		s.app("count")
		s.send("f", "in", "a=x")
		s.send("w1", "out", "a=1")
		s.send("w2", "out", "a=2")
		s.offsets("w2", 1)
	}},
	{"an evicted member commits", "output duplicate", "exactly-once", func(s *story) {
		s.app("copy")
		s.send("f", "in", "a=1")
		s.init("w1", "one")
		s.init("w2", "two")
		s.process("w2", 1, "a=1")
		s.process("w1", 1, "a=1")
	}},
	{"a worker does not rewind after an abort", "output lost", "exactly-once", func(s *story) {
		s.app("copy")
		s.send("f", "in", "a=1", "b=2")
		s.init("w", "id")
		s.send("w", "out", "a=1")
		s.abort("w")
		s.process("w", 2, "b=2")
	}},
	{"a worker keeps its state across an abort", "output wrong-output", "exactly-once", func(s *story) {
		s.app("sum")
		s.send("f", "in", "a=5")
		s.init("w", "id")
		s.send("w", "out", "a=5")
		s.abort("w")
		s.process("w", 1, "a=10")
	}},
	{"the right output is in the wrong transaction", "exactly-once not-linearizable", "", func(s *story) {
		s.app("copy")
		s.send("f", "in", "a=1", "b=2")
		s.init("w", "id")
		s.process("w", 1, "a=1", "b=2")
		s.process("w", 2)
	}},
	{"offsets go back", "exactly-once not-linearizable", "", func(s *story) {
		s.app("copy", "skip", "2")
		s.send("f", "in", "a=1", "b=2")
		s.init("w", "id")
		s.process("w", 2, "a=1")
		s.process("w", 1)
	}},
	{"at-least-once still allows no loss", "output lost", "", func(s *story) {
		s.app("copy").Guarantee = model.AtLeastOnce
		s.send("f", "in", "a=1", "b=2")
		s.send("w", "out", "b=2")
		s.offsets("w", 2)
	}},
	{"a card is charged again after an abort", "output duplicate", "", func(s *story) {
		s.charges()
		s.send("f", "in", "a=5")
		s.init("w", "id")
		s.charge("a=5")
		s.abort("w")
		s.charge("a=5")
		s.process("w", 1, "a=paid")
	}},
	{"an opaque count ends too high", "output duplicate", "", func(s *story) {
		app := s.app("word-count")
		app.Opaque, app.Coalesces = true, true
		s.send("f", "in", "=hello kafka hello")
		s.opaqueOutput("hello=3", "kafka=1")
	}},
	{"an opaque count ends too low", "output lost", "", func(s *story) {
		app := s.app("word-count")
		app.Opaque, app.Coalesces = true, true
		s.send("f", "in", "=hello kafka hello")
		s.opaqueOutput("hello=1", "kafka=1")
	}},
	{"an opaque count ends deleted", "output wrong-output", "", func(s *story) {
		app := s.app("word-count")
		app.Opaque, app.Coalesces = true, true
		s.send("f", "in", "=hello kafka hello")
		s.opaqueOutput("hello=2", "kafka=1", "hello=")
	}},
	{"a late event is counted", "output wrong-output", "exactly-once", func(s *story) {
		s.app("tumbling", "size", "10")
		s.send("f", "in", "a=25", "b=3")
		s.init("w", "id")
		s.process("w", 2, "a@20-30=1", "b@0-10=1")
	}},
	{"the expiry of a closed window excuses nothing", "output wrong-output", "", func(s *story) {
		s.topic(model.Topic{Name: "out", RetentionMs: 1})
		app := s.app("tumbling", "size", "10")
		app.Outputs, app.Changelog = nil, "out"
		s.send("f", "in", "a=1", "a=25", "a=26")
		s.init("w", "id")
		s.process("w", 2, "a@0-10=1", "a@20-30=1")
		s.restore("w", "out", "a@20-30=1").From = 1
		s.process("w", 3, "a@20-30=7")
	}},
	{"a join sees a row that it had already replaced", "join wrong-output", "", func(s *story) {
		s.joinApp()
		s.send("f", "people", "a=old", "a=new")
		s.send("f", "in", "a=1,pen")
		s.init("w", "id")
		s.joinStep(0, 2)
		s.joinStep(1, 2, "a=1,pen|old|")
	}},
	{"a join sees a row that it has not consumed", "join wrong-output", "", func(s *story) {
		s.joinApp()
		s.send("f", "people", "a=old", "a=new")
		s.send("f", "in", "a=1,pen")
		s.init("w", "id")
		s.joinStep(1, 1, "a=1,pen|new|")
	}},
	{"a join sees an aborted global row", "join wrong-output", "", func(s *story) {
		s.joinApp()
		s.init("g", "global")
		s.send("g", "shop", "pen=3")
		s.abort("g")
		s.send("f", "in", "a=1,pen")
		s.init("w", "id")
		s.joinStep(1, 0, "a=1,pen||3")
	}},
	{"a later append takes a lower offset", "log not-linearizable", "", func(s *story) {
		low, high := s.send("p", "t", "a=1"), s.send("q", "t", "b=2")
		low.Call, low.Return = high.Return+1, high.Return+2
	}},
	{"a deposed leader gives an old high watermark", "log not-linearizable", "", staleWatermark},
	{"a revoked user gets through", "acl not-linearizable", "", revokedUser},
	{"a deny is ignored", "acl not-linearizable", "", func(s *story) {
		deny := rule("all", "*")
		deny.Deny = true
		s.change(model.Grant, rule("read", "t"))
		s.change(model.Grant, deny)
		s.access(rule("read", "t"), true)
	}},
	{"one late grant takes effect twice", "acl not-linearizable", "", func(s *story) {
		s.change(model.Grant, rule("read", "t")).Outcome = model.Unknown
		s.access(rule("read", "t"), true)
		revoke := s.change(model.Revoke, rule("read", "t"))
		s.access(rule("read", "t"), true).Call = revoke.Return + 1
	}},
	{"an acknowledged abort is overturned", "isolation aborted-read", "", func(s *story) {
		s.init("w", "id")
		s.send("w", "t", "a=1")
		s.do("w", model.Op{Kind: model.Commit, Txn: 1, Outcome: model.Failed})
		s.do("w", model.Op{Kind: model.Abort, Txn: 1})
		s.finish("w", model.Commit, model.Unknown, true)
	}},
	{"an abort and then a commit are acknowledged", "atomicity torn-transaction", "", func(s *story) {
		s.init("w", "id")
		s.send("w", "t", "a=1")
		s.abort("w")
		s.do("w", model.Op{Kind: model.Commit, Txn: 1})
	}},
	{"a transaction outlives its client's init", "fencing not-linearizable", "", func(s *story) {
		s.init("w", "id")
		s.send("w", "t", "a=1")
		s.do("w", model.Op{Kind: model.Init, TransactionalID: "id"})
		s.commit("w")
	}},
	{"the middle of an unanswered batch is missing", "batches torn-batch", "", func(s *story) {
		s.send("p", "t", "a=1", "b=2", "c=3").Outcome = model.Unknown
		s.drop("t", 1)
	}},
	{"the log ends inside an unanswered batch", "batches torn-batch", "", func(s *story) {
		s.send("p", "t", "a=1", "b=2").Outcome = model.Unknown
		s.drop("t", 1)
		s.end["t"] = 1
	}},
	{"an unanswered batch is shuffled", "batches reordered", "", func(s *story) {
		op := s.send("p", "t", "a=1", "c=3", "b=2")
		op.Outcome, op.Records = model.Unknown, records("a=1", "b=2", "c=3")
	}},
	{"an unanswered send lies below an older record", "log not-linearizable", "", func(s *story) {
		late := s.send("p", "t", "a=1")
		late.Outcome, late.Call, late.Return = model.Unknown, s.send("q", "t", "b=2").Return+1, 0
	}},
	{"unanswered sends of a committed transaction swap", "order reordered", "", func(s *story) {
		s.init("w", "id")
		second, first := s.send("w", "t", "b=2"), s.send("w", "t", "a=1")
		first.Call, first.Outcome, second.Outcome = second.Call-1, model.Unknown, model.Unknown
		s.commit("w")
	}},
	{"twelve equal sends give thirteen records", "idempotence duplicate", "", func(s *story) {
		for range 13 {
			s.send("p", "t", "a=1").Outcome = model.Unknown
		}
		s.Ops = s.Ops[:12]
	}},
	{"twelve equal sends, acknowledged without offsets, give eleven records", "durability lost", "", func(s *story) {
		for range 12 {
			s.send("p", "t", "a=1").Offset = -1
		}
		s.drop("t", 4)
	}},
	{"either of two equal records would tear its transaction", "group-offsets torn-transaction", "", func(s *story) {
		for _, client := range []string{"v", "w"} {
			s.init(client, client)
			s.send(client, "t", "a=1").Outcome = model.Unknown
			s.offsets(client, 1)
			s.finish(client, model.Commit, model.Unknown, client == "w")
		}
		s.final("t")
		s.fetch("audit", -1).Final = true
	}},
	{"a send that never arrived excuses no compaction", "durability lost", "", func(s *story) {
		s.topic(compacted)
		s.send("p", "t", "a=1")
		s.send("p", "t", "a=2").Outcome = model.Unknown
		s.log["t"] = nil
	}},
	{"compaction drops the last record of a foreign writer", "durability lost", "", func(s *story) {
		s.topic(model.Topic{Name: "out", Compact: true, DeleteRetentionMs: 1000})
		s.opaqueOutput("a=1", "b=1")
		s.read("r", "out")
		s.drop("out", 0)
	}},
	{"retention by size leaves less than its limit", "durability lost", "", func(s *story) {
		s.topic(model.Topic{Name: "t", RetentionBytes: 3000})
		s.send("p", "t", "a="+strings.Repeat("x", 4000), "b="+strings.Repeat("y", 2000))
		s.drop("t", 0)
		s.final("t").From = 1
	}},
	{"a purge takes what was sent after it", "durability lost", "", func(s *story) {
		s.do("p", model.Op{Kind: model.DeleteRecords, Topic: "t", Offset: 1})
		s.send("p", "t", "a=1").Offset = -1
		s.log["t"] = nil
		s.final("t").From = 1
	}},
	{"a reader at read_uncommitted passes over a record", "durability skipped", "", func(s *story) {
		s.send("p", "t", "a=1")
		read := s.read("r", "t")
		read.Uncommitted, read.Records = true, nil
	}},
	{"a log shrinks by what nobody read", "durability lost", "", func(s *story) {
		s.send("p", "t", "a=1")
		s.do("r", model.Op{Kind: model.EndOffset, Topic: "t", Offset: 5})
	}},
	{"a high watermark lies below what was read", "log not-linearizable", "", func(s *story) {
		s.send("p", "t", "a=1").Outcome = model.Unknown
		s.read("r", "t")
		s.do("r", model.Op{Kind: model.EndOffset, Topic: "t", Offset: 0})
	}},
	{"a restore has a write before its commit", "compaction wrong-state", "", func(s *story) {
		s.init("w", "id")
		s.send("w", "t", "a=1")
		s.restore("x", "t", "a=1")
		s.commit("w")
	}},
	{"an offset that a fetch showed is forgotten", "group-offsets lost", "", func(s *story) {
		s.offsets("w", 4).Outcome = model.Unknown
		s.fetch("x", 4)
		s.fetch("x", -1)
	}},
	{"a plain commit is rolled back, and no request was left unanswered", "group-offsets lost", "", func(s *story) {
		s.plainCommit(1, model.OK)
		s.plainCommit(2, model.OK)
		s.fetch("audit", 1).Final = true
	}},
	{"the winner of two overlapping commits changes", "group-offsets lost", "", func(s *story) {
		s.plainCommit(1, model.OK).Return += time.Minute
		s.plainCommit(2, model.OK)
		s.now += time.Hour
		s.fetch("x", 1)
		s.fetch("x", 2)
	}},
	{"a recorded group has an offset where it never committed", "group-offsets phantom", "", func(s *story) {
		s.offsets("w", 1)
		s.fetch("x", 3).Offsets[0].Partition = 1
	}},
	{"an application commits past its input", "input skipped", "", func(s *story) {
		s.app("copy").Guarantee = model.AtLeastOnce
		s.send("f", "in", "a=1")
		s.send("w", "out", "a=1")
		s.offsets("w", 2)
	}},
	{"an application commits past input that is still to come", "input skipped", "", func(s *story) {
		s.app("copy", "skip", "x")
		s.send("f", "in", "a=1")
		s.init("w", "id")
		s.process("w", 2, "a=1")
		s.send("f", "in", "a=x")
	}},
	{"an unanswered commit never took effect, and its input has no output", "progress stuck", "", func(s *story) {
		s.app("copy").Guarantee = model.AtLeastOnce
		s.send("f", "in", "a=1", "b=2")
		s.send("w", "out", "a=1")
		s.offsets("w", 1)
		s.offsets("w", 2).Outcome = model.Unknown
	}},
	{"an opaque application's output commits without its offsets", "progress stuck", "", func(s *story) {
		s.app("copy").Opaque = true
		s.send("f", "in", "a=1", "b=2")
		s.opaqueOutput("a=1", "b=2")
		s.fetch("audit", 1).Final = true
	}},
	{"results for one key swap", "output reordered", "", func(s *story) {
		s.app("copy")
		s.send("f", "in", "a=1", "b=1", "a=2")
		s.init("w", "id")
		s.process("w", 3, "a=2", "b=1", "a=1")
	}},
	{"counts of two partitions come out of order", "output reordered", "", func(s *story) {
		s.countInTwoPartitions("a=1", "a=2", "a=2", "a=1")
	}},
	{"a cache goes back, and repeats a count", "output duplicate", "", func(s *story) {
		app := s.app("count")
		app.Opaque, app.Coalesces = true, true
		s.send("f", "in", "a=x", "a=x", "a=x")
		s.opaqueOutput("a=2", "a=2", "a=3")
	}},
	{"at least once, no copy of a result is in order", "output reordered", "", func(s *story) {
		s.redelivered("copy", "a=1 a=2", "a=2 a=2 a=1")
	}},
	{"at least once, a count is too low", "output lost", "", func(s *story) {
		s.redelivered("count", "a=x a=x a=x", "a=1 a=1 a=2 a=2")
	}},
	{"at least once, a count ends too low", "output lost", "", func(s *story) {
		s.redelivered("count", "a=x a=x", "a=1 a=2 a=1")
	}},
	{"at least once, a count is more than was delivered", "output wrong-output", "", func(s *story) {
		s.redelivered("count", "a=x a=x", "a=1 a=2 a=5")
	}},
	{"at least once, a sum is too low", "output lost", "", func(s *story) {
		s.redelivered("sum", "a=5 a=3", "a=5 a=5 a=3")
	}},
	{"at least once, a sum is invented", "output wrong-output", "", func(s *story) {
		s.redelivered("sum", "a=5 a=-3", "a=5 a=2 a=700")
	}},
	{"at least once, an open window is missing", "output lost", "", func(s *story) {
		s.redelivered("tumbling", "a=1 a=12", "a@0-10=1 a@0-10=2", "size", "10")
	}},
	{"at least once, a session bridges a gap", "output wrong-output", "", func(s *story) {
		s.redelivered("session", "a=1 a=50", "a@1-1=1 a@50-50=1 a@1-50=2", "gap", "10")
	}},
	{"state that expired excuses only what follows from its loss", "output wrong-output", "", func(s *story) {
		s.expiredCount("a=1", "a=9")
	}},
	{"one read has a value, and not its tombstone", "compaction revived", "", func(s *story) {
		s.topic(compacted)
		s.send("p", "t", "a=1", "a=")
		s.now += time.Hour
		s.drop("t", 1)
		s.read("r", "t")
		s.drop("t", 0)
	}},
	{"a producer without idempotence sends results out of order", "output reordered", "", func(s *story) {
		s.app("copy")
		s.send("f", "in", "a=1", "a=2")
		s.send("w", "out", "a=2").NonIdempotent = true
		s.send("w", "out", "a=1").NonIdempotent = true
		s.offsets("w", 2)
	}},
	{"a count is skipped in a compacted topic that has lost nothing", "output lost", "", func(s *story) {
		s.topic(model.Topic{Name: "out", Compact: true})
		s.app("count").Opaque = true
		s.send("f", "in", "a=x", "a=x")
		s.opaqueOutput("a=2")
	}},
	{"at least once, a join sees a row that it had already replaced", "join wrong-output", "", func(s *story) {
		s.repeatedJoin("a=1,pen|old|", "a=1,pen|old|")
	}},
	{"a transaction hangs", "progress stuck", "", func(s *story) {
		s.init("w", "id")
		s.send("w", "t", "a=1")
		s.final("t").Next = 0
	}},
	{"the workload gives up", "progress stuck", "", func(s *story) {
		s.do("w", model.Op{Kind: model.Stuck, Error: "no coordinator"})
	}},
	{"input is left over", "progress stuck", "", func(s *story) {
		s.app("copy")
		s.send("f", "in", "a=1", "b=2")
		s.init("w", "id")
		s.process("w", 1, "a=1")
	}},
}

func staleWatermark(s *story) {
	s.send("p", "t", "a=1", "b=2")
	s.do("r", model.Op{Kind: model.EndOffset, Topic: "t", Offset: 0})
}

func revokedUser(s *story) {
	s.change(model.Grant, rule("read", "t"))
	s.change(model.Revoke, rule("read", "t"))
	s.access(rule("read", "t"), true)
}

func TestIllegalHistories(t *testing.T) {
	for _, tc := range illegal {
		t.Run(tc.name, func(t *testing.T) {
			s := newStory()
			tc.tell(s)
			s.look()
			r := s.check(t)
			t.Log(explain(r))
			if r.Verdict != checker.Violated {
				t.Fatalf("verdict is %s", r.Verdict)
			}
			if first := r.Violations[0]; first.Check+" "+string(first.Kind) != tc.first {
				t.Errorf("the first violation should be %s", tc.first)
			}
			for check := range strings.FieldsSeq(tc.also) {
				if verdictOf(r, check) != checker.Violated {
					t.Errorf("check %s should object too", check)
				}
			}
			for _, v := range r.Violations {
				if v.Promise == "" || len(v.Evidence) == 0 || len(v.Evidence) > 7 || strings.Contains(v.Summary, "%!") || strings.Contains(v.Summary, "nil") {
					t.Errorf("poor evidence in %s", v)
				}
			}
		})
	}
}

func TestExplanationsSayWhatHappened(t *testing.T) {
	shownAfter := func(kind model.Kind, outcome model.Outcome) func(*story) {
		return func(s *story) {
			s.init("w", "id")
			s.send("w", "t", "a=1")
			s.finish("w", kind, outcome, true)
		}
	}
	for want, tell := range map[string]func(*story){
		"transaction 1 of w was aborted":               shownAfter(model.Abort, model.OK),
		"transaction 1 of w never asked to commit":     shownAfter(model.Abort, model.Unknown),
		"the commit of transaction 1 of w was refused": shownAfter(model.Commit, model.Failed),
		"its send was refused": func(s *story) {
			s.send("p", "t", "a=1")
			s.send("p", "t", "a=1").Outcome = model.Failed
		},
		"zombie took group g back from in/0@2 to 1": func(s *story) {
			s.redelivered("copy", "a=1 a=2", "a=1 a=2")
			s.offsets("zombie", 1)
			s.do("driver", model.Op{Kind: model.Stuck})
		},
	} {
		s := newStory()
		tell(s)
		s.look()
		if r := s.check(t); len(r.Violations) == 0 || !strings.Contains(r.Violations[0].String(), want) {
			t.Errorf("want a headline with %q, got %s", want, explain(r))
		}
	}
}

func TestNamesCannotSteerTheTerminal(t *testing.T) {
	s := newStory()
	s.send("p\x1b[2J", "t\n", "a=\x1b").Outcome = model.Failed
	s.look()
	if text := s.check(t).Violations[0].String(); strings.Contains(text, "\x1b") || strings.Contains(text, "t\n/") {
		t.Errorf("control characters in %q", text)
	}

	s = newStory()
	s.send("p", "t\x1b[2J", "a=1")
	if text := s.check(t).Explain(); !strings.Contains(text, "no final read") || strings.Contains(text, "\x1b") {
		t.Errorf("an undecided history is explained as %q", text)
	}
}

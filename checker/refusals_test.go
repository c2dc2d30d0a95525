package checker_test

import (
	"strings"
	"testing"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/model"
)

func TestFencingNeedsACause(t *testing.T) {
	const noCause = "no newer instance had come"
	// after has a commit of version 2 fenced once something has happened.
	after := func(something func(*story)) func(*story) {
		return func(s *story) {
			s.opened(2)
			something(s)
			s.askEnd(2, 0, model.Commit, fenced)
		}
	}
	runWireCases(t, "refusals", []wireCase{
		{name: "for nothing", tell: after(func(*story) {}), want: noCause},
		{name: "a newer instance", tell: after(func(s *story) { s.askInit("new", 1, ok) })},
		{name: "one that aborted the transaction and must retry", tell: after(func(s *story) {
			s.askInit("new", 0, "CONCURRENT_TRANSACTIONS")
		})},
		{name: "one that was turned away", want: noCause, tell: after(func(s *story) {
			s.askInit("new", 0, "COORDINATOR_LOAD_IN_PROGRESS")
		})},
		{name: "one that comes the moment it is fenced", want: noCause, tell: func(s *story) {
			after(func(*story) {})(s)
			answered := s.now
			s.askInit("w", 1, ok).Call = answered
		}},
		{name: "the timeout", tell: after(func(s *story) { s.now += timeout })},
		{name: "half of the timeout", tell: after(func(s *story) { s.now += timeout / 2 }), want: noCause},
		{name: "half of it, and a clock that jumped", tell: after(func(s *story) {
			s.now += timeout / 2
			s.Header.ClockSkew = timeout / 2
		})},
		{name: "a long wait before the transaction began", want: noCause, tell: func(s *story) {
			s.askInit("w", 0, ok)
			s.now += timeout
			s.askWrite(2, 0, 0, ok)
			s.askEnd(2, 0, model.Commit, fenced)
		}},
		{name: "a late init of a dead instance", tell: func(s *story) {
			s.askInit("dead", 0, unanswered)
			after(func(*story) {})(s)
		}},
		{name: "one late init, and two epochs fenced", want: noCause, tell: func(s *story) {
			s.askInit("dead", 0, unanswered)
			after(func(*story) {})(s)
			s.askInit("w", 2, ok)
			s.askEnd(2, 2, model.Abort, fenced)
		}},
		{name: "an earlier init whose write may surface in Kafka", want: noCause, inKafka: "-", tell: func(s *story) {
			s.askInit("w", 0, "NOT_COORDINATOR")
			after(func(*story) {})(s)
		}},
		{name: "an empty abort straight after a commit", want: noCause, tell: func(s *story) {
			s.opened(2)
			s.askEnd(2, 0, model.Commit, ok)
			s.askEnd(2, 1, model.Abort, fenced)
		}},
		{name: "a write that its own abort overtook", tell: func(s *story) {
			s.opened(2)
			s.askEnd(2, 0, model.Abort, unanswered)
			s.askWrite(2, 0, 1, "INVALID_PRODUCER_EPOCH")
		}},
		{name: "an epoch that nobody was given", tell: func(s *story) {
			s.opened(2)
			s.askEnd(2, 5, model.Commit, fenced)
		}},
		{name: "a new instance", want: "in any state", inKafka: "-", tell: func(s *story) {
			s.askInit("w", 0, fenced)
		}},
		{name: "fenced, and then accepted", want: "went on to accept", inKafka: "-", tell: func(s *story) {
			s.opened(1)
			s.now += timeout
			s.askAdd(0, fenced)
			s.askAdd(0, ok)
		}},
		{name: "version 1 times each transaction anew", want: noCause, tell: func(s *story) {
			s.opened(1)
			s.askEnd(1, 0, model.Commit, ok)
			s.now += timeout
			s.askAdd(0, fenced)
		}},
		{name: "a late add opens a transaction that times out", tell: func(s *story) {
			s.opened(1)
			s.askAdd(0, unanswered)
			s.askEnd(1, 0, model.Commit, ok)
			s.now += timeout
			s.askAdd(0, fenced)
		}},
		{name: "another broker, which Kafka may have deposed", want: noCause, inKafka: "-", tell: func(s *story) {
			s.opened(2)
			s.askEnd(2, 0, model.Commit, fenced).Asked.Broker = "node-2"
		}},
	})
}

func TestAnIDIsForgottenOnlyWhenItExpires(t *testing.T) {
	idle := func(d time.Duration) func(*story) {
		return func(s *story) {
			s.Header.TransactionalIDExpiryMs = timeout.Milliseconds()
			s.opened(2)
			s.askEnd(2, 0, model.Commit, ok)
			s.now += d
			s.askWrite(2, 1, 0, "INVALID_PRODUCER_ID_MAPPING")
		}
	}
	runWireCases(t, "refusals", []wireCase{
		{name: "in time", tell: idle(timeout)},
		{name: "too soon", tell: idle(timeout / 2), want: "INVALID_PRODUCER_ID_MAPPING"},
		{name: "when epochs run out", want: "INVALID_PRODUCER_ID_MAPPING", inKafka: "-", tell: func(s *story) {
			next := &model.Producer{ID: 8}
			s.opened(2)
			s.askEnd(2, 0, model.Commit, ok).Answer.Producer = next
			s.askWrite(2, 0, 0, "INVALID_PRODUCER_ID_MAPPING").Asked.Producer = next
		}},
	})
}

func TestARefusalAgreesWithWhatHappened(t *testing.T) {
	retried := func(version int, wins bool, meanwhile func(*story)) func(*story) {
		return func(s *story) {
			s.opened(version)
			s.commitAround(wins, func() {
				s.askEnd(version, 0, model.Commit, unanswered)
				s.now += timeout
				meanwhile(s)
				s.askEnd(version, 0, model.Commit, wrongState)
			})
		}
	}
	nothing := func(*story) {}
	runWireCases(t, "refusals", []wireCase{
		{name: "rejects what it committed", tell: retried(2, true, nothing), want: "transaction 1 of w took effect"},
		{name: "and in version 1", tell: retried(1, true, nothing), want: "transaction 1 of w took effect"},
		{name: "rejects what timed out", tell: retried(2, false, nothing)},
		{name: "committed, and then replaced", tell: retried(2, true, func(s *story) { s.askInit("new", 2, ok) })},
	})
}

func TestAStateErrorNeedsARequestThatDoesNotFit(t *testing.T) {
	const abortable = "TRANSACTION_ABORTABLE"
	runWireCases(t, "refusals", []wireCase{
		{name: "a commit of nothing", tell: func(s *story) {
			s.askInit("w", 0, ok)
			s.askEnd(2, 0, model.Commit, wrongState)
		}},
		{name: "an abort of nothing", want: wrongState, tell: func(s *story) {
			s.askInit("w", 0, ok)
			s.askEnd(2, 0, model.Abort, wrongState)
		}},
		{name: "an abort after a commit in doubt", tell: func(s *story) {
			s.opened(1)
			s.askEnd(1, 0, model.Commit, unanswered)
			s.askEnd(1, 0, model.Abort, wrongState)
		}},
		{name: "a write to a partition that was added", want: abortable, tell: func(s *story) {
			s.opened(1)
			s.askWrite(1, 0, 1, abortable)
		}},
		{name: "a write to another", tell: func(s *story) {
			s.opened(1)
			s.askWrite(1, 0, 0, abortable).Partition = 1
		}},
		{name: "a write that a late abort shuts out", tell: func(s *story) {
			s.opened(1)
			s.askEnd(1, 0, model.Abort, unanswered)
			s.askEnd(1, 0, model.Abort, ok)
			s.askAdd(0, ok)
			s.askWrite(1, 0, 1, abortable)
		}},
		{name: "a write that meets a marker sent again", tell: func(s *story) {
			s.opened(2)
			s.askEnd(2, 0, model.Commit, ok)
			s.askWrite(2, 1, 0, wrongState)
		}},
		{name: "a write when there is no marker to meet", want: wrongState, tell: func(s *story) {
			s.opened(2)
			s.askWrite(2, 0, 1, wrongState)
		}},
	})
}

func TestSequenceErrorsNeedACause(t *testing.T) {
	const outOfOrder, hadItsPlace = "OUT_OF_ORDER_SEQUENCE_NUMBER", "the batch before sequence 1"
	// retry has the batch at sequence 1 refused after so many others, from that one on, were acknowledged.
	retry := func(acknowledged int32) func(*story) {
		return func(s *story) {
			for sequence := range acknowledged + 1 {
				s.sendOnWire(0, sequence, "a=1")
			}
			s.askWrite(0, 0, 1, outOfOrder)
		}
	}
	runWireCases(t, "refusals", []wireCase{
		{name: "the next batch", tell: retry(0), want: hadItsPlace},
		{name: "a retry of the fifth last", tell: retry(5), want: hadItsPlace},
		{name: "a retry of the sixth last", tell: retry(6)},
		{name: "the first batch", want: "first batch", tell: func(s *story) { s.askWrite(0, 0, 0, outOfOrder) }},
		{name: "the first, overtaken", tell: func(s *story) {
			s.askWrite(0, 0, 0, "CORRUPT_MESSAGE")
			s.askWrite(0, 0, 1, ok)
			s.askWrite(0, 0, 0, outOfOrder)
		}},
		{name: "behind one in doubt", tell: func(s *story) {
			s.askWrite(0, 0, 0, unanswered)
			s.askWrite(0, 0, 1, outOfOrder)
		}},
		{name: "a producer that expired", tell: func(s *story) {
			s.Header.ProducerExpiryMs = timeout.Milliseconds()
			s.askWrite(0, 0, 0, ok)
			s.now += timeout
			s.askWrite(0, 0, 1, outOfOrder)
		}},
		{name: "a topic that was deleted", tell: func(s *story) {
			s.askWrite(0, 0, 0, ok)
			s.ask("admin", model.Op{Topic: "t"}, model.Asked{API: model.DeleteTopics}, ok)
			s.askWrite(0, 0, 1, outOfOrder)
		}},
		{name: "sequences wrap", want: "the batch before sequence 0", tell: func(s *story) {
			s.askWrite(0, 0, 1<<31-1, ok)
			s.askWrite(0, 0, 0, outOfOrder)
		}},
		{name: "an old epoch", tell: func(s *story) {
			s.askWrite(0, 1, 0, unanswered)
			s.askWrite(0, 0, 0, "INVALID_PRODUCER_EPOCH")
		}},
		{name: "the only epoch", want: "higher epoch", tell: func(s *story) {
			s.askWrite(0, 0, 0, "INVALID_PRODUCER_EPOCH")
		}},
	})
}

func TestGroupErrorsNeedACause(t *testing.T) {
	const rebalancing, unknown, nobody = "REBALANCE_IN_PROGRESS", "UNKNOWN_MEMBER_ID", "nobody had joined or left"
	after := func(code string, something func(*story)) func(*story) {
		return func(s *story) {
			s.stableGroup()
			something(s)
			s.askGroup("a", model.Heartbeat, code)
		}
	}
	joins := func(s *story) { s.askGroup("c", model.JoinGroup, unanswered) }
	// beats lets the timeout pass while some members keep their sessions.
	beats := func(members ...string) func(*story) {
		return func(s *story) {
			s.now += timeout
			for _, m := range members {
				s.askGroup(m, model.Heartbeat, ok)
			}
		}
	}
	static := func(replaced bool) func(*story) {
		return func(s *story) {
			after("FENCED_INSTANCE_ID", joins)(s)
			for _, op := range s.Ops {
				if op.Client == "a" || op.Client == "c" && replaced {
					op.Asked.Instance = "one"
				}
			}
		}
	}
	runWireCases(t, "refusals", []wireCase{
		{name: "for nothing", tell: after(rebalancing, func(*story) {}), want: nobody},
		{name: "a join", tell: after(rebalancing, joins)},
		{name: "a leave", tell: after("ILLEGAL_GENERATION", func(s *story) { s.askGroup("b", model.LeaveGroup, ok) })},
		{name: "another's silence", tell: after(rebalancing, beats("a"))},
		{name: "everyone beats", tell: after(rebalancing, beats("a", "b")), want: nobody},
		{name: "a late SyncGroup", want: nobody, inKafka: "-", tell: after(rebalancing, func(s *story) {
			beats("a")(s)
			s.askGroup("b", model.SyncGroup, ok)
		})},
		{name: "evicted for its own silence", tell: after(unknown, beats("b"))},
		{name: "evicted for another's", tell: after(unknown, beats("a")), want: "it had not left"},
		{name: "evicted as a rebalance begins", tell: after(unknown, joins), want: "it had not left"},
		{name: "a coordinator that moved", tell: after(unknown, func(s *story) {
			s.askGroup("a", model.Heartbeat, "NOT_COORDINATOR")
		})},
		{name: "a static member that is replaced", tell: static(true)},
		{name: "one that is not", tell: static(false), want: "its instance id"},
		{name: "a generation that was never stored", tell: func(s *story) {
			s.askGroup("a", model.JoinGroup, ok)
			s.askGroup("a", model.SyncGroup, unknown)
		}},
		{name: "an outsider in a group", tell: func(s *story) {
			s.stableGroup()
			s.ask("c", model.Op{Group: "g"}, model.Asked{API: model.OffsetCommit, Generation: -1}, unknown)
		}},
		{name: "an outsider alone", want: "nobody had joined the group", tell: func(s *story) {
			s.ask("c", model.Op{Group: "g"}, model.Asked{API: model.OffsetCommit, Generation: -1}, unknown)
		}},
	})
}

func TestAnOffsetOutOfRangeNeedsACause(t *testing.T) {
	fetch := func(offset int64, before func(*story)) func(*story) {
		return func(s *story) {
			s.send("p", "t", "a=1", "b=2")
			before(s)
			s.ask("r", model.Op{Topic: "t"}, model.Asked{API: model.Fetch, Offset: offset}, "OFFSET_OUT_OF_RANGE")
		}
	}
	nothing := func(*story) {}
	purge := func(s *story) { s.do("admin", model.Op{Kind: model.DeleteRecords, Topic: "t", Offset: 1}) }
	runWireCases(t, "refusals", []wireCase{
		{name: "within the log", tell: fetch(0, nothing), want: "t/0 had reached offset 0"},
		{name: "at its end", tell: fetch(2, nothing), want: "t/0 had reached offset 2"},
		{name: "beyond it", tell: fetch(3, nothing)},
		{name: "purged", tell: fetch(0, purge)},
		{name: "just after the purge", tell: fetch(1, purge), want: "t/0 had reached offset 1"},
		{name: "after a sign of a failover", want: "had reached", inKafka: "-", tell: fetch(2, func(s *story) {
			s.askWrite(0, 0, 0, unanswered)
		})},
	})
}

func TestAReusedSequenceIsTheClientsLoss(t *testing.T) {
	for sequence, want := range map[int32]string{0: "sequences", 1: "durability"} {
		s := newStory()
		s.sendOnWire(0, 0, "a=1")
		s.end["t"] = 0
		s.sendOnWire(0, sequence, "b=2")
		s.log["t"] = records("a=1")
		s.look()
		if v := s.check(t).Violations[0]; v.Check != want || v.Kind != checker.Lost {
			t.Errorf("with sequence %d the headline is %s", sequence, v)
		}
	}
}

func TestOnlyKafkaLetsAFirstBatchBeOvertaken(t *testing.T) {
	// swapped has the second of two batches stored first, while the first is sent again under a new epoch.
	swapped := func(firstSequence int32) func(*story) {
		return func(s *story) {
			if firstSequence > 0 {
				s.sendOnWire(0, 0, "z=0")
			}
			first := s.do("w", model.Op{Kind: model.Send, Topic: "t", Records: records("a=1")})
			s.askWrite(0, 0, firstSequence, "CORRUPT_MESSAGE")
			s.sendOnWire(0, firstSequence+1, "b=2")
			first.Offset, first.Return = s.end["t"], s.askWrite(0, 1, 0, ok).Return
			s.end["t"]++
			s.reveal(first)
		}
	}
	runWireCases(t, "order", []wireCase{
		{name: "the first", tell: swapped(0), want: "reordered", inKafka: "-"},
		{name: "a later one", tell: swapped(1), want: "reordered"},
	})
}

func TestALateRequestIsBlamedOnlyIfThereCanBeOne(t *testing.T) {
	for _, c := range []struct {
		name         string
		version      int
		firstAttempt string
		ruledOut     bool
		blamed       bool
	}{
		{"a lost commit", 1, unanswered, false, true},
		{"one that was answered", 1, "CONCURRENT_TRANSACTIONS", false, false},
		{"a network that delivers nothing late", 1, unanswered, true, false},
		{"version 2", 2, unanswered, false, false},
	} {
		s := newStory()
		s.Header.NoLateRequests = c.ruledOut
		s.opened(c.version)
		s.askEnd(c.version, 0, model.Commit, c.firstAttempt)
		s.askEnd(c.version, 0, model.Commit, ok)
		s.commit("w")
		s.sendOnWire(c.version, 1, "b=2")
		s.finish("w", model.Abort, model.OK, true)
		s.look()
		if v := s.check(t).Violations[0]; strings.Contains(v.Hint, "KAFKA-17754") != c.blamed {
			t.Errorf("%s: got\n%s", c.name, v)
		}
	}
}

func TestACauseFromOutsideStandsBeforeTheWorkItLeftUndone(t *testing.T) {
	s := newStory()
	s.app("copy")
	s.send("p", "in", "a=1")
	s.look()
	r := s.check(t)
	r.Add(checker.Violation{Check: "protocol", Kind: "wrong-answer"})
	if len(r.Violations) != 2 || r.Violations[0].Kind != "wrong-answer" {
		t.Error(explain(r))
	}
}

func TestARepeatedEffectIsBlamedOnAnAbortOnlyAfterOne(t *testing.T) {
	for _, aborts := range []bool{true, false} {
		s := newStory()
		s.charges()
		s.send("p", "in", "a=1")
		s.init("w", "id")
		s.charge("a=1")
		if aborts {
			s.abort("w")
		}
		s.charge("a=1")
		s.process("w", 1, "a=paid")
		s.look()
		if v := s.check(t).Violations[0]; v.Kind != checker.Duplicate || (v.Hint != "") != aborts {
			t.Errorf("with an abort (%v) got\n%s", aborts, v)
		}
	}
}

func TestTheReportLinksARefusalToItsTimeline(t *testing.T) {
	s := newStory()
	s.opened(2)
	s.askEnd(2, 0, model.Commit, fenced)
	page := report(t, &s.History, checker.Run{})
	if strings.Count(page, "<tr data-op=") != 2 || strings.Contains(page, `data-op="-1"`) {
		t.Error("expected two rows of evidence, each with its operation")
	}
}

package checker_test

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/model"
)

// These methods add requests to a story. Everything concerns the transactional id "id", the producer id 7, the topic
// "t" and the group "g". An answer is an error's name, ok or unanswered.
const (
	ok         = ""
	unanswered = "?"
	fenced     = "PRODUCER_FENCED"
	wrongState = "INVALID_TXN_STATE"
)

// Every timeout of these stories is as long as this, so that after it any can have passed.
const timeout = 10 * time.Second

func epoch(n int16) *model.Producer { return &model.Producer{ID: 7, Epoch: n} }

func (s *story) ask(client string, op model.Op, asked model.Asked, answer string) *model.Op {
	asked.Broker = "node-1"
	op.Kind, op.Asked, op.Answer = model.Request, &asked, &model.Answer{Code: answer}
	switch answer {
	case ok:
	case unanswered:
		op.Outcome, op.Answer = model.Unknown, nil
	case "NOT_COORDINATOR":
		op.Outcome = model.Unknown
	default:
		op.Outcome = model.Failed
	}
	return s.do(client, op)
}

// askInit is a new instance's, and a success gives it the epoch.
func (s *story) askInit(client string, given int16, answer string) *model.Op {
	asked := model.Asked{API: model.InitProducerID, Version: 5, TimeoutMs: int32(timeout.Milliseconds())}
	op := s.ask(client, model.Op{TransactionalID: "id"}, asked, answer)
	if answer == ok {
		op.Answer.Producer = epoch(given)
	}
	return op
}

func (s *story) askAdd(at int16, answer string) *model.Op {
	asked := model.Asked{API: model.AddPartitionsToTxn, Producer: epoch(at)}
	asked.Partitions = []model.TopicPartition{{Topic: "t"}}
	return s.ask("w", model.Op{TransactionalID: "id"}, asked, answer)
}

// askWrite sends one record in a transaction of that version, or with version 0 in none.
func (s *story) askWrite(version int, at int16, sequence int32, answer string) *model.Op {
	op := model.Op{Topic: "t"}
	if version > 0 {
		op.TransactionalID = "id"
	}
	asked := model.Asked{API: model.Produce, Version: int16(10 + version), Producer: epoch(at)}
	asked.Sequence, asked.Count = sequence, 1
	return s.ask("w", op, asked, answer)
}

func (s *story) askEnd(version int, at int16, kind model.Kind, answer string) *model.Op {
	asked := model.Asked{API: model.EndTxn, Version: int16(3 + version), Producer: epoch(at)}
	asked.Commit = kind == model.Commit
	op := s.ask("w", model.Op{TransactionalID: "id"}, asked, answer)
	if answer == ok && version == 2 {
		op.Answer.Producer = epoch(at + 1)
	}
	return op
}

// opened has "w" hold the id at epoch 0, with a transaction of that version open and one record in it.
func (s *story) opened(version int) {
	s.init("w", "id").TxnVersion = int32(version)
	s.askInit("w", 0, ok)
	if version == 1 {
		s.askAdd(0, ok)
	}
	s.sendOnWire(version, 0, "a=1")
}

// sendOnWire is a send with the request that it makes.
func (s *story) sendOnWire(version int, sequence int32, text string) (send, request *model.Op) {
	send = s.send("w", "t", text)
	request = s.askWrite(version, 0, sequence, ok)
	request.Answer.Offset, send.Return = send.Offset, request.Return
	return send, request
}

// commitAround makes the requests the attempts at a commit whose outcome its client does not learn.
func (s *story) commitAround(wins bool, requests func()) {
	op := s.finish("w", model.Commit, model.Unknown, wins)
	requests()
	op.Return = s.now
}

// askGroup is a request of the member that is named like its client, in generation 1.
func (s *story) askGroup(member string, api model.API, answer string) *model.Op {
	ms := int32(timeout.Milliseconds())
	asked := model.Asked{API: api, Member: member, Generation: 1, TimeoutMs: ms, RebalanceTimeoutMs: ms}
	op := s.ask(member, model.Op{Group: "g"}, asked, answer)
	if api == model.JoinGroup && answer == ok {
		op.Answer = &model.Answer{Member: member, Generation: 1, Members: []string{"a", "b"}}
	}
	return op
}

// stableGroup has the members "a" and "b" in generation 1.
func (s *story) stableGroup() {
	for _, api := range []model.API{model.JoinGroup, model.SyncGroup, model.Heartbeat} {
		s.askGroup("a", api, ok)
		s.askGroup("b", api, ok)
	}
}

// A wireCase is a history, and what one check must say of it.
type wireCase struct {
	name string
	tell func(*story)
	// want is a part of the first violation, or empty if the check must hold. inKafka is the same under that profile,
	// where "-" stands for none and empty for no difference.
	want, inKafka string
}

func runWireCases(t *testing.T, check string, cases []wireCase) {
	t.Helper()
	for _, c := range cases {
		inKafka := strings.Trim(cmp.Or(c.inKafka, c.want), "-")
		for profile, want := range map[model.Profile]string{model.Strict: c.want, model.Kafka: inKafka} {
			s := newStory()
			s.Header.Profile = profile
			c.tell(s)
			s.now += timeout
			s.look()
			r := s.check(t)
			got := ""
			for _, v := range r.Violations {
				if v.Check == check {
					got = cmp.Or(got, v.String())
				}
			}
			if !strings.Contains(got, want) || want == "" && r.Verdict == checker.Violated {
				t.Errorf("%s, under %s: want %q, got %s", c.name, profile, want, explain(r))
			}
		}
	}
}

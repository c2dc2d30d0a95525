package checker_test

import (
	"testing"

	"github.com/oncesim/oncesim/model"
)

// Lists of tasks, for a group that has one. A heartbeat or its answer may also leave the list out.
var (
	theTask = []model.Share{{Subtopology: "0"}}
	noTask  = []model.Share{}
)

func (s *story) beat(member string, epoch int32, owned []model.Share, answer string) *model.Op {
	asked := model.Asked{API: model.StreamsGroupHeartbeat, Member: member, Generation: epoch, Owned: owned}
	return s.ask(member, model.Op{Group: "g"}, asked, answer)
}

// told is a heartbeat that is answered with an epoch and an assignment.
func (s *story) told(member string, epoch int32, owned []model.Share, next int32, assigned []model.Share) *model.Op {
	op := s.beat(member, epoch, owned, ok)
	*op.Answer = model.Answer{Member: member, Generation: next, Assigned: assigned}
	return op
}

func TestATaskHasOneOwner(t *testing.T) {
	// moves has b get the task of a, after something. Only then does a say that it has let go.
	moves := func(something func(*story)) func(*story) {
		return func(s *story) {
			s.told("a", 0, noTask, 2, theTask)
			s.told("b", 0, noTask, 3, noTask)
			something(s)
			s.told("b", 3, nil, 3, theTask)
			s.told("a", 2, noTask, 3, nil)
		}
	}
	const held = "had neither given it up nor been removed"
	runWireCases(t, "ownership", []wireCase{
		{name: "taken from its owner", want: held, tell: moves(func(*story) {})},
		{name: "still being revoked", want: held, tell: moves(func(s *story) { s.told("a", 2, theTask, 2, noTask) })},
		{name: "after a silent heartbeat", want: held, tell: moves(func(s *story) { s.beat("a", 2, nil, unanswered) })},
		{name: "given up", tell: moves(func(s *story) { s.told("a", 2, noTask, 3, noTask) })},
		{name: "given up in a lost heartbeat", tell: moves(func(s *story) { s.beat("a", 2, noTask, unanswered) })},
		{name: "given up by a late copy of the join", tell: func(s *story) {
			s.beat("a", 0, noTask, unanswered)
			moves(func(*story) {})(s)
		}},
		{name: "its owner was removed, and a deposed coordinator does not know", tell: func(s *story) {
			s.told("a", 0, noTask, 2, theTask)
			s.told("b", 0, noTask, 4, theTask)
			s.told("a", 2, theTask, 2, theTask)
			s.told("b", 4, theTask, 4, nil)
		}},
		{name: "its owner was removed, and the answer to its next join is not recorded", tell: func(s *story) {
			s.told("a", 0, noTask, 2, theTask)
			s.told("b", 0, noTask, 4, theTask)
			s.beat("a", 0, noTask, unanswered)
			s.told("a", 5, noTask, 5, nil)
			s.told("b", 4, theTask, 5, nil)
		}},
		{name: "twice in one epoch", want: "were both given task 0_0", tell: func(s *story) {
			s.told("a", 0, noTask, 2, noTask)
			s.told("b", 0, noTask, 3, theTask)
			s.told("a", 2, noTask, 3, theTask)
		}},
		{name: "a deleted group's epochs start again", tell: func(s *story) {
			s.told("a", 0, noTask, 2, theTask)
			s.told("a", -1, nil, -1, nil)
			s.told("b", 0, noTask, 2, theTask)
			s.told("b", 2, theTask, 2, nil)
		}},
	})
}

func TestAFencedMemberEpochNeedsACause(t *testing.T) {
	const fencedEpoch = "FENCED_MEMBER_EPOCH"
	refused := func(epoch int32, before func(*story)) func(*story) {
		return func(s *story) {
			s.told("a", 0, noTask, 2, theTask)
			before(s)
			s.beat("a", epoch, noTask, fencedEpoch)
		}
	}
	nothing := func(*story) {}
	runWireCases(t, "refusals", []wireCase{
		{name: "the member's own epoch", tell: refused(2, nothing), want: "the epoch that the member was last told"},
		{name: "a join the moment it is refused", want: "the epoch that the member was last told", tell: func(s *story) {
			refused(2, nothing)(s)
			answered := s.now
			s.told("a", 0, noTask, 2, theTask).Call = answered
		}},
		{name: "a join", tell: refused(0, nothing), want: "it was a join"},
		{name: "an old epoch", tell: refused(2, func(s *story) { s.told("a", 2, nil, 3, nil) })},
		{name: "a lost answer", tell: refused(2, func(s *story) { s.beat("a", 2, nil, unanswered) })},
	})
}

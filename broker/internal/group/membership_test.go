package group

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	session          = 10 * time.Second
	rebalanceTimeout = 30 * time.Second
)

// story drives the rules by hand. A member's id is its name, and a name such as
// "s#2" is the second instance of static member s.
type story struct {
	*testing.T
	membership
	now time.Duration
}

func instanceOf(name string) *string {
	if instance, _, static := strings.Cut(name, "#"); static {
		return &instance
	}
	return nil
}

func joinRequest(version int16, name string, protocols ...string) *kmsg.JoinGroupRequest {
	req := &kmsg.JoinGroupRequest{
		Version: version, Group: "g", InstanceID: instanceOf(name), ProtocolType: "consumer",
		SessionTimeoutMillis: int32(session.Milliseconds()), RebalanceTimeoutMillis: int32(rebalanceTimeout.Milliseconds()),
	}
	if protocols == nil {
		protocols = []string{"range"}
	}
	for _, p := range protocols {
		protocol, metadata, _ := strings.Cut(p, ":")
		req.Protocols = append(req.Protocols, kmsg.JoinGroupRequestProtocol{Name: protocol, Metadata: []byte(metadata)})
	}
	return req
}

// arrive joins as a new member, fetching an id first if it must.
func (s *story) arrive(name string, protocols ...string) *joinAnswer {
	answer, takeover := s.join(joinRequest(9, name, protocols...), Client{}, name, s.now)
	if takeover != nil {
		s.takeoverStored(takeover, nil, s.now)
	}
	if answer.err == kerr.MemberIDRequired {
		return s.rejoin(name, protocols...)
	}
	return answer
}

func (s *story) rejoin(name string, protocols ...string) *joinAnswer {
	req := joinRequest(9, name, protocols...)
	req.MemberID = name
	answer, _ := s.join(req, Client{}, "", s.now)
	return answer
}

func (s *story) as(name string) Identity { return identity(name, instanceOf(name), s.generation) }

// syncRequest gives every member its own name, after a prefix, as its assignment.
func (s *story) syncRequest(name, prefix string) *kmsg.SyncGroupRequest {
	req := &kmsg.SyncGroupRequest{MemberID: name, InstanceID: instanceOf(name), Generation: s.generation}
	for _, mem := range s.members {
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: mem.id, MemberAssignment: []byte(prefix + mem.id)})
	}
	return req
}

func (s *story) syncs(name string) *syncAnswer {
	answer, store := s.sync(s.syncRequest(name, ""), s.now)
	if store {
		s.assignmentStored(s.generation, nil, s.now)
	}
	return answer
}

// pass lets time go by, in which only the named members send heartbeats.
func (s *story) pass(d time.Duration, alive ...string) {
	for end := s.now + d; s.now < end; {
		s.now += time.Second
		for _, name := range alive {
			_ = s.heartbeat(s.as(name), s.now)
		}
		if s.nextDeadline() <= s.now {
			s.expire(s.now)
		}
	}
}

// formed is a group at generation 1, led by the first name, with no assignment yet.
func formed(t *testing.T, names ...string) *story {
	s := &story{T: t, membership: membership{initialDelay: time.Second}}
	for _, name := range names {
		s.arrive(name)
	}
	s.pass(time.Second)
	return s
}

func settled(t *testing.T, names ...string) *story {
	s := formed(t, names...)
	for _, name := range names {
		s.syncs(name)
	}
	s.is("Stable 1 " + strings.Join(names, " "))
	return s
}

// is checks the state, the generation and the members.
func (s *story) is(want string) {
	s.Helper()
	got := fmt.Sprint(s.state, " ", s.generation)
	for _, mem := range s.members {
		got += " " + mem.id
	}
	if got != want {
		s.Fatalf("the group is %q, want %q", got, want)
	}
}

func (s *story) gets(got, want *kerr.Error) {
	s.Helper()
	if got != want {
		s.Fatalf("got %v, want %v", got, want)
	}
}

func (s *story) joined(answer *joinAnswer, want string) {
	s.Helper()
	got := "waiting"
	if answer.done {
		got = fmt.Sprintf("%d %s led by %s, sees %d", answer.generation, answer.protocol, answer.leaderID, len(answer.members))
	}
	if answer.err != nil {
		got = answer.err.Message
	}
	if answer.skipAssignment {
		got += ", skips"
	}
	if got != want {
		s.Fatalf("the join's answer is %q, want %q", got, want)
	}
}

func (s *story) synced(answer *syncAnswer, want string) {
	s.Helper()
	got := cmp.Or(string(answer.assignment), "nothing")
	if !answer.done {
		got = "waiting"
	} else if answer.err != nil {
		got = answer.err.Message
	}
	if got != want {
		s.Fatalf("the sync's answer is %q, want %q", got, want)
	}
}

func TestFirstRebalanceWaitsForAPauseInArrivals(t *testing.T) {
	s := &story{T: t, membership: membership{initialDelay: 3 * time.Second}}
	a := s.arrive("a")
	s.pass(2 * time.Second)
	b := s.arrive("b")
	s.pass(2 * time.Second)
	s.joined(a, "waiting")
	s.pass(time.Second)
	s.joined(a, "1 range led by a, sees 2")
	s.joined(b, "1 range led by a, sees 0")
}

func TestSteadyArrivalsCannotHoldUpTheFirstRebalance(t *testing.T) {
	s := &story{T: t, membership: membership{initialDelay: 3 * time.Second}}
	a := s.arrive("a")
	for s.now < rebalanceTimeout {
		s.joined(a, "waiting")
		s.arrive(s.now.String())
		s.pass(2 * time.Second)
	}
	s.joined(a, "1 range led by a, sees 16")
}

func TestPromisedIDHoldsTheRebalanceForOneSession(t *testing.T) {
	s := settled(t, "a")
	promise, _ := s.join(joinRequest(4, "b"), Client{}, "b", s.now)
	s.joined(promise, "MEMBER_ID_REQUIRED")
	s.is("Stable 1 a")
	a := s.rejoin("a")
	s.pass(session - time.Second)
	s.joined(a, "waiting")
	s.pass(time.Second)
	s.joined(a, "2 range led by a, sees 1")
	s.joined(s.rejoin("b"), "UNKNOWN_MEMBER_ID")
}

func TestOldClientJoinsWithoutAnID(t *testing.T) {
	s := &story{T: t}
	answer, _ := s.join(joinRequest(3, "a"), Client{}, "a", s.now)
	s.joined(answer, "1 range led by a, sees 1")
}

func TestProtocolIsChosenByVote(t *testing.T) {
	s := &story{T: t, membership: membership{initialDelay: time.Second}}
	a := s.arrive("a", "range", "sticky")
	s.arrive("b", "own", "sticky", "range")
	s.arrive("c", "sticky", "range")
	s.joined(s.arrive("d", "own"), "INCONSISTENT_GROUP_PROTOCOL")
	s.pass(time.Second)
	s.joined(a, "1 sticky led by a, sees 3")
}

func TestRejoinOfAStableGroup(t *testing.T) {
	s := settled(t, "a", "b")
	s.joined(s.rejoin("b"), "1 range led by a, sees 0")
	s.is("Stable 1 a b")

	// A cooperative member gives up partitions by rejoining with new metadata.
	b := s.rejoin("b", "range:owns less")
	s.gets(s.heartbeat(s.as("a"), s.now), kerr.RebalanceInProgress)
	s.synced(s.syncs("a"), "REBALANCE_IN_PROGRESS")
	retry := s.rejoin("b", "range:owns less")
	s.joined(s.rejoin("a"), "2 range led by a, sees 2")
	s.joined(b, "2 range led by a, sees 0")
	s.joined(retry, "2 range led by a, sees 0")

	s.joined(s.rejoin("a"), "2 range led by a, sees 2")
	s.syncs("a")
	s.joined(s.rejoin("a"), "waiting")
	s.is("PreparingRebalance 2 a b")
}

func TestAssignmentIsHandedOutOnceStored(t *testing.T) {
	s := formed(t, "a", "b", "c")
	b := s.syncs("b")
	req := s.syncRequest("a", "first ")
	req.GroupAssignment = req.GroupAssignment[:2]
	a, store := s.sync(req, s.now)
	retry, storeAgain := s.sync(s.syncRequest("a", "second "), s.now)
	if !store || storeAgain {
		t.Fatalf("the leader's sync stores: %v, its retry stores: %v", store, storeAgain)
	}
	s.synced(b, "waiting")
	s.assignmentStored(1, nil, s.now)
	s.synced(a, "first a")
	s.synced(retry, "first a")
	s.synced(b, "first b")
	s.synced(s.syncs("c"), "nothing")
}

func TestAssignmentOfAnEarlierGenerationIsNotHandedOut(t *testing.T) {
	s := formed(t, "a")
	a, _ := s.sync(s.syncRequest("a", ""), s.now)
	s.arrive("b")
	s.synced(a, "REBALANCE_IN_PROGRESS")
	s.rejoin("a")
	s.assignmentStored(1, nil, s.now)
	s.is("CompletingRebalance 2 a b")
}

func TestTimeouts(t *testing.T) {
	t.Run("session", func(t *testing.T) {
		s := settled(t, "a", "b")
		s.pass(session-time.Second, "b")
		s.is("Stable 1 a b")
		s.pass(time.Second, "b")
		s.joined(s.rejoin("b"), "2 range led by b, sees 1")
		s.pass(session)
		s.is("Empty 3")
	})
	t.Run("rebalance", func(t *testing.T) {
		s := settled(t, "a", "b", "s#1")
		b := s.rejoin("b", "range:new")
		s.pass(rebalanceTimeout-time.Second, "a", "s#1")
		s.joined(b, "waiting")
		s.pass(time.Second, "a", "s#1")
		s.joined(b, "2 range led by b, sees 2")
		s.is("CompletingRebalance 2 b s#1")
	})
	t.Run("rebalance with nobody to lead", func(t *testing.T) {
		s := settled(t, "a", "s#1")
		s.leave([]kmsg.LeaveGroupRequestMember{{MemberID: "a"}}, s.now)
		s.pass(2*rebalanceTimeout, "s#1")
		s.is("PreparingRebalance 1 s#1")
		s.pass(session)
		s.is("Empty 2")
	})
	t.Run("sync of the leader", func(t *testing.T) {
		s := formed(t, "a", "b")
		b := s.syncs("b")
		s.pass(rebalanceTimeout, "a")
		s.synced(b, "REBALANCE_IN_PROGRESS")
		s.is("PreparingRebalance 1 b")
	})
	t.Run("sync of a follower", func(t *testing.T) {
		s := formed(t, "a", "b")
		s.syncs("a")
		s.pass(rebalanceTimeout, "a", "b")
		s.is("PreparingRebalance 1 a")
	})
}

func TestStaticMembers(t *testing.T) {
	t.Run("a new instance takes over without a rebalance", func(t *testing.T) {
		s := settled(t, "a", "s#1")
		s.joined(s.arrive("s#2"), "1 range led by a, sees 0")
		s.synced(s.syncs("s#2"), "s#1")
		s.gets(s.heartbeat(s.as("s#1"), s.now), kerr.FencedInstanceID)
		s.joined(s.rejoin("s#1"), "FENCED_INSTANCE_ID")
	})
	t.Run("a returning leader must not assign", func(t *testing.T) {
		s := settled(t, "s#1", "a")
		s.joined(s.arrive("s#2"), "1 range led by s#2, sees 2, skips")
		answer, takeover := s.join(joinRequest(5, "s#3"), Client{}, "s#3", s.now)
		s.joined(answer, "waiting")
		s.takeoverStored(takeover, nil, s.now)
		s.joined(answer, "1 range led by s#2, sees 0")
	})
	t.Run("a takeover is overtaken by a rebalance", func(t *testing.T) {
		s := settled(t, "a", "s#1")
		answer, takeover := s.join(joinRequest(9, "s#2"), Client{}, "s#2", s.now)
		s.rejoin("a")
		s.takeoverStored(takeover, nil, s.now)
		s.joined(answer, "2 range led by a, sees 0")
	})
	t.Run("a takeover before the assignment rebalances", func(t *testing.T) {
		s := formed(t, "a", "s#1")
		first := s.syncs("s#1")
		s.arrive("s#2")
		s.synced(first, "FENCED_INSTANCE_ID")
		s.is("PreparingRebalance 1 a s#2")
	})
	t.Run("a takeover that changes the protocol rebalances", func(t *testing.T) {
		s := settled(t, "s#1")
		s.joined(s.arrive("s#2", "sticky", "range"), "2 sticky led by s#2, sees 1")
	})
}

func TestLeaveInABatch(t *testing.T) {
	s := settled(t, "a", "b", "s#1", "t#1")
	b := s.rejoin("b", "range:new")
	errs := s.leave([]kmsg.LeaveGroupRequestMember{
		{MemberID: "b"}, {InstanceID: new("s")}, {MemberID: "t#0", InstanceID: new("t")}, {MemberID: "x"}, {InstanceID: new("x")},
	}, s.now)
	for i, want := range []*kerr.Error{nil, nil, kerr.FencedInstanceID, kerr.UnknownMemberID, kerr.UnknownMemberID} {
		s.gets(errs[i], want)
	}
	s.joined(b, "UNKNOWN_MEMBER_ID")
	s.is("PreparingRebalance 1 a t#1")
}

func TestCommitFence(t *testing.T) {
	groups := map[state]*story{
		empty: {T: t}, stable: settled(t, "a", "s#1"),
		completingRebalance: formed(t, "a", "s#1"), preparingRebalance: settled(t, "a", "s#1"),
	}
	groups[preparingRebalance].arrive("b")
	for _, test := range []struct {
		state                state
		who                  Identity
		plain, transactional *kerr.Error
	}{
		{empty, outsider, nil, nil},
		{empty, identity("a", nil, 0), kerr.UnknownMemberID, kerr.UnknownMemberID},
		{stable, outsider, kerr.UnknownMemberID, nil},
		{stable, identity("a", nil, 1), nil, nil},
		{stable, identity("a", nil, 0), kerr.IllegalGeneration, kerr.IllegalGeneration},
		{stable, identity("a", nil, -1), kerr.IllegalGeneration, kerr.IllegalGeneration},
		{stable, identity("", nil, 1), kerr.UnknownMemberID, kerr.UnknownMemberID},
		{stable, identity("x", nil, 0), kerr.UnknownMemberID, kerr.UnknownMemberID},
		{stable, identity("s#0", new("s"), 0), kerr.FencedInstanceID, kerr.FencedInstanceID},
		{preparingRebalance, identity("a", nil, 1), nil, nil},
		{completingRebalance, identity("a", nil, 1), kerr.RebalanceInProgress, nil},
	} {
		s := groups[test.state]
		plain, transactional := s.allowCommit(test.who, false, s.now), s.allowCommit(test.who, true, s.now)
		if s.state != test.state || plain != test.plain || transactional != test.transactional {
			t.Errorf("%v, %+v: got %v and %v, want %v and %v", s.state, test.who, plain, transactional, test.plain, test.transactional)
		}
	}
}

func identity(memberID string, instanceID *string, generation int32) Identity {
	return Identity{MemberID: memberID, InstanceID: instanceID, Generation: generation}
}

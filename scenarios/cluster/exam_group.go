package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/sim/host"
)

// groupExam is a group of the exam's own, with one static member.
type groupExam struct {
	*examiner
	member  client.Membership
	timeout time.Duration
}

const examAssignment = "all of it"

// examineGroup takes a group from its first member to its deletion.
func (s *examiner) examineGroup(name string) error {
	if !s.Env.Plan.Traffic.Groups || s.Env.Plan.Needs.MinSessionTimeout == 0 {
		return nil
	}
	timeout := s.Env.Plan.Needs.MinSessionTimeout
	e := &groupExam{examiner: s, timeout: timeout, member: client.Membership{Group: name, InstanceID: &name}}
	return steps(
		e.join, e.changeCoordinator, e.outlastSession, e.dismissNewcomer, e.join,
		func() error { e.member.MemberID = ""; return e.join() }, // as after a restart
		func() error {
			return s.Client.CommitOffsets(e.member, []client.Offset{{Partition: s.Env.Plan.Partitions()[0]}}).Err
		},
		e.describe("Stable", examAssignment), e.listed(1), e.delete(kerr.NonEmptyGroup),
		func() error { return e.remove(e.member.MemberID) },
		e.describe("Empty", ""), e.delete(nil), e.listed(0),
	)
}

// askGroup demands an answer well before any of the group's timeouts could have brought it.
func askGroup[R kmsg.Response](e *groupExam, req kmsg.Request, judge func(R) error) error {
	began := e.Host.Now()
	resp, err := client.TryAtGroup[R](e.Client, e.member.Group, req, e.timeout)
	if took := e.Host.Now() - began; err == nil && took > e.timeout*3/4 {
		err = fmt.Errorf("the answer took %v", took)
	}
	if err == nil {
		err = judge(resp)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", kmsg.NameForKey(req.Key()), err)
	}
	return nil
}

func (e *groupExam) joinRequest(memberID string, instanceID *string) *kmsg.JoinGroupRequest {
	timeout := int32(e.timeout.Milliseconds())
	return &kmsg.JoinGroupRequest{
		Version: 9, Group: e.member.Group, MemberID: memberID, InstanceID: instanceID, SessionTimeoutMillis: timeout, RebalanceTimeoutMillis: 2 * timeout,
		ProtocolType: "exam", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "exam"}},
	}
}

func (e *groupExam) join() error {
	m := &e.member
	err := askGroup(e, e.joinRequest(m.MemberID, m.InstanceID), func(resp *kmsg.JoinGroupResponse) error {
		m.MemberID, m.Generation = resp.MemberID, resp.Generation
		return kerr.ErrorForCode(resp.ErrorCode)
	})
	if err != nil {
		return err
	}
	return askGroup(e, &kmsg.SyncGroupRequest{
		Version: 5, Group: m.Group, Generation: m.Generation, MemberID: m.MemberID, InstanceID: m.InstanceID,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: m.MemberID, MemberAssignment: []byte(examAssignment)}},
	}, func(resp *kmsg.SyncGroupResponse) error {
		return cmp.Or(kerr.ErrorForCode(resp.ErrorCode), expect("the assignment", string(resp.MemberAssignment), examAssignment))
	})
}

// changeCoordinator lets the later steps show that the member outlives its coordinator.
func (e *groupExam) changeCoordinator() error {
	if len(e.cluster.nodes) == 1 {
		return nil
	}
	first, err := e.Client.TryFindGroup(e.member.Group)
	if err != nil {
		return err
	}
	e.cluster.handOverAll(first)
	const looks = 4
	for range looks {
		e.Host.Sleep(e.timeout / (2 * looks))
		if now, err := e.Client.TryFindGroup(e.member.Group); err == nil && now != first {
			return nil
		}
	}
	return fmt.Errorf("%s was told to hand over, and %v later no other broker coordinates the group", first, e.timeout/2)
}

func (e *groupExam) outlastSession() (err error) {
	m := e.member
	req := &kmsg.HeartbeatRequest{Version: 4, Group: m.Group, Generation: m.Generation, MemberID: m.MemberID, InstanceID: m.InstanceID}
	for beats := 0; beats < 4 && err == nil; beats++ {
		e.Host.Sleep(e.timeout / 3)
		err = askGroup(e, req, func(resp *kmsg.HeartbeatResponse) error { return kerr.ErrorForCode(resp.ErrorCode) })
	}
	return err
}

// dismissNewcomer removes a second member while its join is parked.
func (e *groupExam) dismissNewcomer() error {
	var newcomer string
	if err := askGroup(e, e.joinRequest("", nil), func(resp *kmsg.JoinGroupResponse) error {
		newcomer = resp.MemberID
		return expect("the error", kerr.TypedErrorForCode(resp.ErrorCode), kerr.MemberIDRequired)
	}); err != nil {
		return err
	}
	var removed host.Signal
	removal := errors.New("the removal is not answered")
	e.Host.Go("dismiss", func() {
		e.Host.Sleep(e.timeout / 8)
		removal = e.remove(newcomer)
		removed.Broadcast()
	})
	err := askGroup(e, e.joinRequest(newcomer, nil), func(resp *kmsg.JoinGroupResponse) error {
		return expect("the error", kerr.TypedErrorForCode(resp.ErrorCode), kerr.UnknownMemberID)
	})
	if removal != nil {
		removed.Wait(e.Host, e.timeout/4)
	}
	return cmp.Or(err, removal)
}

func (e *groupExam) remove(memberID string) error {
	req := &kmsg.LeaveGroupRequest{Version: 5, Group: e.member.Group, Members: []kmsg.LeaveGroupRequestMember{{MemberID: memberID}}}
	return askGroup(e, req, func(resp *kmsg.LeaveGroupResponse) error { return kerr.ErrorForCode(resp.ErrorCode) })
}

func (e *groupExam) describe(state, assignments string) func() error {
	return func() error {
		return askGroup(e, &kmsg.DescribeGroupsRequest{Version: 5, Groups: []string{e.member.Group}}, func(resp *kmsg.DescribeGroupsResponse) error {
			var got [2]string
			for _, g := range resp.Groups {
				got[0] += g.State
				for _, m := range g.Members {
					got[1] += string(m.MemberAssignment)
				}
			}
			return expect("the state with its assignments", got, [2]string{state, assignments})
		})
	}
}

// listed also demands that no group is listed twice.
func (e *groupExam) listed(want int) func() error {
	return func() error {
		return askGroup(e, &kmsg.ListGroupsRequest{Version: 4}, func(resp *kmsg.ListGroupsResponse) (err error) {
			times := map[string]int{}
			for _, g := range resp.Groups {
				times[g.Group]++
				err = cmp.Or(err, expect("the number of entries for a group", times[g.Group], 1))
			}
			return cmp.Or(kerr.ErrorForCode(resp.ErrorCode), err, expect("the number of entries for the group", times[e.member.Group], want))
		})
	}
}

func (e *groupExam) delete(want *kerr.Error) func() error {
	return func() error {
		return askGroup(e, &kmsg.DeleteGroupsRequest{Version: 2, Groups: []string{e.member.Group}}, func(resp *kmsg.DeleteGroupsResponse) error {
			if len(resp.Groups) != 1 {
				return errors.New("expected one result")
			}
			return expect("the error", kerr.TypedErrorForCode(resp.Groups[0].ErrorCode), want)
		})
	}
}

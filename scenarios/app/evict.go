package app

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim"
)

// membership is one member of a group, and the request by which it takes part.
type membership struct {
	api           kmsg.Key
	group, member string
}

func (l *life) noteMembership(m *tap.Message) {
	joined := membership{api: kmsg.Key(m.Key)}
	apis := []kmsg.Key{kmsg.JoinGroup, kmsg.ConsumerGroupHeartbeat, kmsg.StreamsGroupHeartbeat}
	if !slices.Contains(apis, joined.api) {
		return
	}
	asked, response := m, kmsg.Response(nil)
	if m.Dir == sim.Reply && m.Request != nil {
		asked = m.Request
		response, _ = m.ReadResponse()
	}
	switch request, _ := asked.ReadRequest(); q := request.(type) {
	case *kmsg.JoinGroupRequest:
		joined.group, joined.member = q.Group, q.MemberID
	case *kmsg.ConsumerGroupHeartbeatRequest:
		joined.group, joined.member = q.Group, q.MemberID
	case *kmsg.StreamsGroupHeartbeatRequest:
		joined.group, joined.member = q.Group, q.MemberID
	}
	if r, ok := response.(*kmsg.JoinGroupResponse); ok {
		joined.member = r.MemberID
	}
	if joined.member != "" && !slices.Contains(l.memberships, joined) {
		l.memberships = append(l.memberships, joined)
	}
}

// evict takes a silent instance out of its groups, as an operator may. To everyone
// else that is its session running out, without the wait, which is most of a run's
// time. A shorter session would also strike live instances on a busy machine.
func (r *run) evict(l *life) {
	for _, m := range l.memberships {
		r.host.Go("eviction", func() {
			s := r.env.Connect(r.host, &r.operator)
			defer s.Client.Close()
			// Any other error says that the member has gone already.
			_ = s.Client.Retry(func() error { return m.leave(s) })
		})
	}
	l.memberships = nil
}

func (m membership) leave(s *workload.Session) error {
	const leaveEpoch = -1
	var request kmsg.Request
	switch m.api {
	case kmsg.ConsumerGroupHeartbeat:
		q := kmsg.NewPtrConsumerGroupHeartbeatRequest()
		q.Version, q.Group, q.MemberID, q.MemberEpoch = 1, m.group, m.member, leaveEpoch
		request = q
	case kmsg.StreamsGroupHeartbeat:
		q := kmsg.NewPtrStreamsGroupHeartbeatRequest()
		q.Group, q.MemberID, q.MemberEpoch = m.group, m.member, leaveEpoch
		request = q
	default:
		members := []kmsg.LeaveGroupRequestMember{{MemberID: m.member}}
		request = &kmsg.LeaveGroupRequest{Version: 5, Group: m.group, MemberID: m.member, Members: members}
	}
	if _, err := s.Client.TryFindGroup(m.group); err != nil {
		return err
	}
	response, err := client.TryAtGroup[kmsg.Response](s.Client, m.group, request, 0)
	if err != nil {
		return err
	}
	var code int16
	switch r := response.(type) {
	case *kmsg.ConsumerGroupHeartbeatResponse:
		code = r.ErrorCode
	case *kmsg.StreamsGroupHeartbeatResponse:
		code = r.ErrorCode
	case *kmsg.LeaveGroupResponse:
		code = r.ErrorCode
	}
	return kerr.ErrorForCode(code)
}

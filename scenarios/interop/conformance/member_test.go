package conformance

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// member is a consumer. Until it joins, it commits as one outside the group.
type member struct {
	*client
	group      string
	id         string
	instance   *string
	generation int32
	session    int32
	topics     []string
}

func (c *client) consumer(topics ...string) *member {
	return &member{client: c, group: c.name("group"), generation: -1, session: 600_000, topics: topics}
}

// inGeneration is a copy of the member in another generation.
func (m *member) inGeneration(delta int32) *member {
	other := *m
	other.generation += delta
	return &other
}

func (m *member) joinRequest() *kmsg.JoinGroupRequest {
	subscription := kmsg.ConsumerMemberMetadata{Topics: m.topics}
	return &kmsg.JoinGroupRequest{
		Version: 9, Group: m.group, MemberID: m.id, InstanceID: m.instance,
		SessionTimeoutMillis: m.session, RebalanceTimeoutMillis: 600_000, ProtocolType: "consumer",
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	}
}

func (m *member) note(resp *kmsg.JoinGroupResponse) *kmsg.JoinGroupResponse {
	switch errorIn(resp) {
	case nil:
		m.id, m.generation = resp.MemberID, resp.Generation
	case kerr.MemberIDRequired:
		m.id = resp.MemberID
	}
	return resp
}

func (m *member) join() *kmsg.JoinGroupResponse {
	return m.note(ask[*kmsg.JoinGroupResponse](m.client, groupOf(m.group), m.joinRequest()))
}

// park sends a request on a connection of its own, and returns the wait for its answer.
func park[R kmsg.Response](c *client, to route, req kmsg.Request) func() R {
	conn := c.connect(c.addressOf(to))
	c.write(conn, frameOf(req))
	return func() R { return c.receive(conn, req).(R) }
}

// enter makes the member the only one of a stable group.
func (m *member) enter() *member {
	if m.instance == nil {
		m.expect(m.join(), kerr.MemberIDRequired)
	}
	m.ok(m.join())
	m.ok(m.sync(m))
	return m
}

// syncRequest assigns each of the given members its own id.
func (m *member) syncRequest(assignees ...*member) *kmsg.SyncGroupRequest {
	req := &kmsg.SyncGroupRequest{
		Version: 5, Group: m.group, Generation: m.generation, MemberID: m.id, InstanceID: m.instance,
		ProtocolType: new("consumer"), Protocol: new("range"),
	}
	for _, to := range assignees {
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: to.id, MemberAssignment: []byte(to.id)})
	}
	return req
}

func (m *member) sync(assignees ...*member) *kmsg.SyncGroupResponse {
	return ask[*kmsg.SyncGroupResponse](m.client, groupOf(m.group), m.syncRequest(assignees...))
}

func (m *member) heartbeatRequest() *kmsg.HeartbeatRequest {
	return &kmsg.HeartbeatRequest{Version: 4, Group: m.group, Generation: m.generation, MemberID: m.id, InstanceID: m.instance}
}

func (m *member) heartbeat() kmsg.Response { return m.send(groupOf(m.group), m.heartbeatRequest()) }

func (m *member) awaitRebalance() {
	m.until("a rebalance", func() bool { return errorIn(m.heartbeat()) == kerr.RebalanceInProgress })
}

func (m *member) leaveRequest() *kmsg.LeaveGroupRequest {
	return &kmsg.LeaveGroupRequest{Version: 5, Group: m.group, Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.id, InstanceID: m.instance}}}
}

func (m *member) leave() kmsg.Response { return m.send(groupOf(m.group), m.leaveRequest()) }

func (m *member) commitRequest(of partition, offset int64) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{
		Version: 8, Group: m.group, Generation: m.generation, MemberID: m.id, InstanceID: m.instance, RetentionTimeMillis: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{{
			Topic: of.topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: of.index, Offset: offset, LeaderEpoch: -1}},
		}},
	}
}

func (m *member) commit(of partition, offset int64) kmsg.Response {
	return m.send(groupOf(m.group), m.commitRequest(of, offset))
}

func (m *member) fetchRequest(of partition, stable bool) *kmsg.OffsetFetchRequest {
	return &kmsg.OffsetFetchRequest{
		Version: 7, Group: m.group, RequireStable: stable,
		Topics: []kmsg.OffsetFetchRequestTopic{{Topic: of.topic, Partitions: []int32{of.index}}},
	}
}

// committed is the group's offset, or the name of an error.
func (m *member) committed(of partition, stable bool) string {
	resp := ask[*kmsg.OffsetFetchResponse](m.client, groupOf(m.group), m.fetchRequest(of, stable))
	if err := errorIn(resp); err != nil {
		return err.Message
	}
	return fmt.Sprint(resp.Topics[0].Partitions[0].Offset)
}

func (m *member) describe() kmsg.DescribeGroupsResponseGroup {
	return ask[*kmsg.DescribeGroupsResponse](m.client, groupOf(m.group), &kmsg.DescribeGroupsRequest{Version: 5, Groups: []string{m.group}}).Groups[0]
}

func (m *member) deleteGroupRequest() *kmsg.DeleteGroupsRequest {
	return &kmsg.DeleteGroupsRequest{Version: 2, Groups: []string{m.group}}
}

func (m *member) deleteOffsetRequest(of partition) *kmsg.OffsetDeleteRequest {
	return &kmsg.OffsetDeleteRequest{Group: m.group, Topics: []kmsg.OffsetDeleteRequestTopic{{
		Topic: of.topic, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{Partition: of.index}},
	}}}
}

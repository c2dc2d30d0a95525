package conformance

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// knock starts a second member's join, and waits until the first is told of it.
func (m *member) knock(first *member) func() *kmsg.JoinGroupResponse {
	m.expect(m.join(), kerr.MemberIDRequired)
	answer := park[*kmsg.JoinGroupResponse](m.client, groupOf(m.group), m.joinRequest())
	first.awaitRebalance()
	return func() *kmsg.JoinGroupResponse { return m.note(answer()) }
}

var groupCases = cases{
	"group/rebalance": func(c *client) {
		a, b := c.consumer().enter(), c.consumer()
		joined := b.knock(a)
		equal(c, a.describe().State, "PreparingRebalance")
		c.expect(a.sync(), kerr.RebalanceInProgress)
		leader, follower := a.join(), joined()
		equal(c, []int{len(leader.Members), len(follower.Members), int(b.generation)}, []int{2, 0, 2})
		equal(c, []string{leader.LeaderID, follower.LeaderID, *follower.Protocol}, []string{a.id, a.id, "range"})
		c.ok(b.heartbeat())
		synced := park[*kmsg.SyncGroupResponse](c, groupOf(b.group), b.syncRequest())
		equal(c, string(a.sync(a, b).MemberAssignment), a.id)
		equal(c, string(synced().MemberAssignment), b.id)
		c.expect(b.inGeneration(-1).heartbeat(), kerr.IllegalGeneration)

		c.ok(a.leave())
		c.expect(a.heartbeat(), kerr.UnknownMemberID)
		c.expect(b.heartbeat(), kerr.RebalanceInProgress)
		equal(c, b.join().LeaderID, b.id)
	},
	"group/every version": func(c *client) {
		for version := range int16(10) {
			m := c.consumer()
			m.group += fmt.Sprint(version)
			at := func(req kmsg.Request) kmsg.Response {
				req.SetVersion(min(version, c.maxVersion(kmsg.Key(req.Key()))))
				return c.send(groupOf(m.group), req)
			}
			if version >= 4 {
				c.expect(m.note(at(m.joinRequest()).(*kmsg.JoinGroupResponse)), kerr.MemberIDRequired)
			}
			c.ok(m.note(at(m.joinRequest()).(*kmsg.JoinGroupResponse)))
			equal(c, string(at(m.syncRequest(m)).(*kmsg.SyncGroupResponse).MemberAssignment), m.id)
			c.ok(at(m.heartbeatRequest()))
			equal(c, at(&kmsg.DescribeGroupsRequest{Groups: []string{m.group}}).(*kmsg.DescribeGroupsResponse).Groups[0].State, "Stable")
			leave := m.leaveRequest()
			leave.MemberID = m.id
			c.ok(at(leave))
			c.expect(at(leave), kerr.UnknownMemberID)
		}
	},
	"group/bad joins": func(c *client) {
		m := c.consumer()
		refused := func(want *kerr.Error, change func(*kmsg.JoinGroupRequest)) {
			req := c.consumer().joinRequest()
			change(req)
			c.expect(c.send(groupOf(m.group), req), want)
		}
		refused(kerr.UnknownMemberID, func(r *kmsg.JoinGroupRequest) { r.MemberID = "stranger" })
		m.enter()
		refused(kerr.UnknownMemberID, func(r *kmsg.JoinGroupRequest) { r.MemberID = "stranger" })
		refused(kerr.InvalidGroupID, func(r *kmsg.JoinGroupRequest) { r.Group = "" })
		refused(kerr.InvalidSessionTimeout, func(r *kmsg.JoinGroupRequest) { r.SessionTimeoutMillis = 1 })
		refused(kerr.InvalidSessionTimeout, func(r *kmsg.JoinGroupRequest) { r.SessionTimeoutMillis = 1_800_001 })
		refused(kerr.InconsistentGroupProtocol, func(r *kmsg.JoinGroupRequest) { r.ProtocolType = "connect" })
		refused(kerr.InconsistentGroupProtocol, func(r *kmsg.JoinGroupRequest) { r.Protocols[0].Name = "sticky" })
		refused(kerr.InconsistentGroupProtocol, func(r *kmsg.JoinGroupRequest) { r.Protocols = nil })
		c.ok(m.heartbeat())
	},
	"group/static member": func(c *client) {
		first, second := c.consumer(), c.consumer()
		first.instance, second.instance = new("s"), new("s")
		first.enter()
		resp := second.join()
		equal(c, []any{resp.Generation, resp.SkipAssignment, resp.LeaderID}, []any{first.generation, true, second.id})
		equal(c, string(second.sync().MemberAssignment), first.id)
		c.expect(first.heartbeat(), kerr.FencedInstanceID)
		c.expect(first.leave(), kerr.FencedInstanceID)
		second.id = ""
		c.ok(second.leave())
		equal(c, second.describe().State, "Empty")
	},
	"group/list, describe and delete": func(c *client) {
		p, m := c.newPartition(), c.consumer()
		listed := func(states ...string) bool {
			resp := ask[*kmsg.ListGroupsResponse](c, groupOf(m.group), &kmsg.ListGroupsRequest{Version: 5, StatesFilter: states})
			return slices.ContainsFunc(resp.Groups, func(g kmsg.ListGroupsResponseGroup) bool {
				return g.Group == m.group && g.ProtocolType == "consumer" && g.GroupType == "classic"
			})
		}
		c.expect(c.send(groupOf(m.group), m.deleteGroupRequest()), kerr.GroupIDNotFound)
		m.enter()
		c.ok(m.commit(p, 1))
		equal(c, []bool{listed(), listed("stable"), listed("Empty")}, []bool{true, true, false})
		group := m.describe()
		equal(c, []string{group.Protocol, group.Members[0].ClientID, string(group.Members[0].MemberAssignment)}, []string{"range", clientID, m.id})
		c.expect(c.send(groupOf(m.group), m.deleteGroupRequest()), kerr.NonEmptyGroup)
		c.ok(m.leave())
		c.ok(c.send(groupOf(m.group), m.deleteGroupRequest()))
		equal(c, []any{listed(), m.describe().State, m.committed(p, true)}, []any{false, "Dead", "-1"})
		c.expect(c.send(groupOf(m.group), &kmsg.DescribeGroupsRequest{Version: 6, Groups: []string{m.group}}), kerr.GroupIDNotFound)
	},
}

var offsetCases = cases{
	"offsets/every version": func(c *client) {
		p, m := c.newPartition(), c.consumer()
		topicID := c.metadata(p.topic).Topics[0].TopicID
		for version := int16(2); version <= 10; version++ {
			commit := m.commitRequest(p, int64(version))
			commit.Version, commit.Topics[0].TopicID, commit.Topics[0].Partitions[0].Metadata = version, topicID, new("note")
			c.ok(c.send(groupOf(m.group), commit))
			for _, all := range []bool{false, true} {
				fetch := m.fetchRequest(p, true)
				fetch.Version, fetch.Groups = version, []kmsg.OffsetFetchRequestGroup{{Group: m.group, MemberEpoch: -1}}
				if fetch.Groups[0].Topics = []kmsg.OffsetFetchRequestGroupTopic{{Topic: p.topic, TopicID: topicID, Partitions: []int32{0}}}; all {
					fetch.Topics, fetch.Groups[0].Topics = nil, nil
				}
				var got kmsg.OffsetFetchResponseTopicPartition
				if resp := ask[*kmsg.OffsetFetchResponse](c, groupOf(m.group), fetch); version < 8 {
					got = resp.Topics[0].Partitions[0]
				} else {
					got = kmsg.OffsetFetchResponseTopicPartition(resp.Groups[0].Topics[0].Partitions[0])
				}
				equal(c, fmt.Sprint(got.Offset, *got.Metadata), fmt.Sprint(version, "note"))
			}
		}
	},
	"offsets/bad commits": func(c *client) {
		p, m := c.newPartition(), c.consumer()
		stale := m.inGeneration(2).commitRequest(p, 1)
		c.expect(c.send(groupOf(m.group), stale), kerr.IllegalGeneration)
		stale.Version = 9
		c.expect(c.send(groupOf(m.group), stale), kerr.GroupIDNotFound)
		c.expect(m.commit(partition{p.topic, 1}, 1), kerr.UnknownTopicOrPartition)
		c.expect(m.commit(partition{c.name("absent"), 0}, 1), kerr.UnknownTopicOrPartition)
		wordy := m.commitRequest(p, 1)
		wordy.Topics[0].Partitions[0].Metadata = new(strings.Repeat("m", 4097))
		c.expect(c.send(groupOf(m.group), wordy), kerr.OffsetMetadataTooLarge)
		equal(c, m.committed(p, true), "-1")
	},
	"offsets/commits are fenced by member and generation": func(c *client) {
		p, a, b, w := c.newPartition(), c.consumer().enter(), c.consumer(), c.transactional(tv2, "id")
		both := func(m *member, plain, transactional *kerr.Error) {
			c.expect(m.commit(p, 1), plain)
			c.expect(w.putOffset(m, p, 2), transactional)
		}
		both(a, nil, nil)
		both(c.consumer(), kerr.UnknownMemberID, nil)
		joined := b.knock(a)
		both(a, nil, nil)
		c.ok(a.join())
		c.ok(joined())
		both(a, kerr.RebalanceInProgress, nil)
		both(a.inGeneration(-1), kerr.IllegalGeneration, kerr.IllegalGeneration)
		c.ok(a.leave())
		both(a, kerr.UnknownMemberID, kerr.UnknownMemberID)
	},
	"offsets/pending until the marker": func(c *client) {
		p, m, w := c.newPartition(), c.consumer(), c.transactional(tv1, "id")
		c.ok(m.commit(p, 1))
		c.ok(w.putOffset(m, p, 2))
		equal(c, []string{m.committed(p, false), m.committed(p, true)}, []string{"1", "UNSTABLE_OFFSET_COMMIT"})
		c.ok(w.commit())
		equal(c, m.committed(p, true), "2")

		c.ok(w.putOffset(m, p, 3))
		c.ok(m.commit(p, 4))
		c.ok(w.commit())
		equal(c, m.committed(p, true), "4")
	},
	"offsets/delete": func(c *client) {
		read, unread := c.newPartition(), c.createTopic("unread", 1)[0]
		m := c.consumer(read.topic)
		c.expect(c.send(groupOf(m.group), m.deleteOffsetRequest(read)), kerr.GroupIDNotFound)
		m.enter()
		c.ok(m.commit(read, 1))
		c.ok(m.commit(unread, 1))
		c.expect(c.send(groupOf(m.group), m.deleteOffsetRequest(read)), kerr.GroupSubscribedToTopic)
		c.expect(c.send(groupOf(m.group), m.deleteOffsetRequest(partition{read.topic, 1})), kerr.UnknownTopicOrPartition)
		c.ok(c.send(groupOf(m.group), m.deleteOffsetRequest(unread)))
		equal(c, []string{m.committed(read, true), m.committed(unread, true)}, []string{"1", "-1"})
	},
	"offsets/a new topic does not inherit them": func(c *client) {
		p, m := c.newPartition(), c.consumer()
		c.append(p, "a")
		c.ok(m.commit(p, 1))
		c.ok(c.send(anyNode, deleteRequest(p.topic)))
		c.routes = nil
		c.newPartition()
		equal(c, m.committed(p, true), "-1")
		equal(c, c.offsetAt(p, latest, readUncommitted), 0)
	},
}

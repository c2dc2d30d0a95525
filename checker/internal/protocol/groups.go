package protocol

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A failover may undo a classic group's joins and leaves, so its answers are held to the requests that can have caused
// them, and not to a state.

// join is a JoinGroup that was not refused at once.
type join struct {
	*item
	asked  *kmsg.JoinGroupRequest
	answer *kmsg.JoinGroupResponse
}

// mayMix reports whether classic members can be in a consumer group, where the broker assigns. Only Kafka allows that.
func (x *exchange) mayMix(group string) bool { return !x.strict && x.consumers[group] }

func (x *exchange) asMember(group string, instance *string, code int16) *item {
	it := x.item("the member", code)
	it.need(onGroup(opRead, group))
	it.refuseIf(group == "", "the group has no name", kerr.InvalidGroupID)
	it.may(kerr.UnknownMemberID)
	it.mayIf(instance != nil, kerr.FencedInstanceID)
	return it
}

func joinGroup(x *exchange, r *kmsg.JoinGroupRequest, a *kmsg.JoinGroupResponse) {
	const usualLeastSession, longestSession = 6 * time.Second, 30 * time.Minute
	it, session := x.asMember(r.Group, r.InstanceID, a.ErrorCode), millis(r.SessionTimeoutMillis)
	it.refuseIf(session <= 0 || session > longestSession, "its session is out of range", kerr.InvalidSessionTimeout)
	it.mayIf(session < usualLeastSession, kerr.InvalidSessionTimeout)
	it.refuseIf(r.ProtocolType == "" || len(r.Protocols) == 0, "it has no protocol")
	it.refuseIf(x.version >= 4 && r.MemberID == "" && r.InstanceID == nil, "it has no id yet", kerr.MemberIDRequired)
	it.may(kerr.InconsistentGroupProtocol, kerr.RebalanceInProgress, kerr.FencedInstanceID)
	x.require(!it.is(nil, kerr.MemberIDRequired) || a.MemberID != "", "it gives no member id")
	if it.could(nil, kerr.UnknownMemberID, kerr.FencedInstanceID, kerr.RebalanceInProgress) {
		x.joins[r.Group] = append(x.joins[r.Group], join{it, r, a})
	}
	if !it.ok() || x.mayMix(r.Group) {
		return
	}
	x.later(func() {
		// Two joins of one member that wait together both get the answer to the later.
		offers := func(j join) bool {
			waited := j.op.Call <= x.op.Return && (j.op.Return >= x.op.Call || j.inDoubt())
			named := slices.ContainsFunc(j.asked.Protocols, func(p kmsg.JoinGroupRequestProtocol) bool {
				return p.Name == text(a.Protocol)
			})
			typed := x.version < 7 || text(a.ProtocolType) == j.asked.ProtocolType
			return waited && j.mayBeOf(a.MemberID) && named && typed
		}
		x.require(slices.ContainsFunc(x.joins[r.Group], offers), "the member has no such protocol")
	})
	x.require(a.Generation > 0 && (r.MemberID == "" || a.MemberID == r.MemberID), "it has another id, or no generation")
	listed := slices.ContainsFunc(a.Members, func(m kmsg.JoinGroupResponseMember) bool { return m.MemberID == a.MemberID })
	x.require(listed == (a.LeaderID == a.MemberID) && (listed || len(a.Members) == 0),
		"the leader, and only the leader, must get a list of members that includes it")
	x.later(func() {
		for _, m := range a.Members {
			offers := func(j join) bool {
				return j.mayBeOf(m.MemberID) && slices.ContainsFunc(j.asked.Protocols, func(p kmsg.JoinGroupRequestProtocol) bool {
					return p.Name == text(a.Protocol) && bytes.Equal(p.Metadata, m.ProtocolMetadata)
				})
			}
			x.require(slices.ContainsFunc(x.joins[r.Group], offers), "member %q never sent that metadata", m.MemberID)
		}
	})
}

func (j join) mayBeOf(id string) bool {
	return j.asked.MemberID == id || j.asked.MemberID == "" && (!j.ok() || j.answer.MemberID == id)
}

// actsInGeneration requires that a member whose request succeeded has joined that generation. A static one may be
// carried into it.
func (it *item) actsInGeneration(s seat, instance *string, generation int32) {
	joined := func(j join) bool {
		if !j.mayBeOf(s.id) || j.op.Call > it.op.Return {
			return false
		}
		if j.asked.InstanceID != nil {
			return (instance == nil || *instance == *j.asked.InstanceID) && (!j.ok() || j.answer.Generation <= generation)
		}
		return instance == nil && (j.ok() && j.answer.Generation == generation || !j.ok() && j.asked.MemberID == s.id)
	}
	if it.ok() && !it.mayMix(s.group) {
		it.require(slices.ContainsFunc(it.joins[s.group], joined), "%v never joined generation %d", s, generation)
	}
}

func syncGroup(x *exchange, r *kmsg.SyncGroupRequest, a *kmsg.SyncGroupResponse) {
	it := x.asMember(r.Group, r.InstanceID, a.ErrorCode)
	it.may(kerr.IllegalGeneration, kerr.RebalanceInProgress, kerr.FencedInstanceID)
	it.mayIf(r.ProtocolType != nil || r.Protocol != nil, kerr.InconsistentGroupProtocol)
	if it.could(nil, kerr.RebalanceInProgress, kerr.UnknownMemberID, kerr.FencedInstanceID) {
		x.syncs[r.Group] = append(x.syncs[r.Group], r)
	}
	if !it.ok() {
		x.require(len(a.MemberAssignment) == 0, "it has an assignment beside an error")
		return
	}
	agrees := func(asked, given *string) bool { return asked == nil || *asked == text(given) }
	x.require(agrees(r.ProtocolType, a.ProtocolType) && agrees(r.Protocol, a.Protocol), "the member has another protocol")
	x.later(func() {
		it.actsInGeneration(seat{r.Group, r.MemberID}, r.InstanceID, r.Generation)
		// A static member inherits what was assigned to its earlier id.
		static := slices.ContainsFunc(x.joins[r.Group], func(j join) bool {
			return j.asked.InstanceID != nil && j.mayBeOf(r.MemberID)
		})
		assigns := func(leader *kmsg.SyncGroupRequest) bool {
			var part []byte
			for _, given := range leader.GroupAssignment {
				if given.MemberID == r.MemberID || static && bytes.Equal(given.MemberAssignment, a.MemberAssignment) {
					part = given.MemberAssignment
				}
			}
			return leader.Generation == r.Generation && bytes.Equal(part, a.MemberAssignment)
		}
		x.require(x.mayMix(r.Group) || slices.ContainsFunc(x.syncs[r.Group], assigns),
			"nobody gave the member that assignment")
	})
}

func heartbeat(x *exchange, r *kmsg.HeartbeatRequest, a *kmsg.HeartbeatResponse) {
	it := x.asMember(r.Group, r.InstanceID, a.ErrorCode)
	it.may(kerr.IllegalGeneration, kerr.RebalanceInProgress)
	if x.strict { // Kafka lets any heartbeat succeed while it loads
		x.later(func() { it.actsInGeneration(seat{r.Group, r.MemberID}, r.InstanceID, r.Generation) })
	}
}

func leaveGroup(x *exchange, r *kmsg.LeaveGroupRequest, response *kmsg.LeaveGroupResponse) {
	whole := x.asMember(r.Group, nil, response.ErrorCode)
	if !whole.ok() {
		return
	}
	type leaver struct{ id, instance string }
	pair(x, r.Members, response.Members,
		func(q kmsg.LeaveGroupRequestMember) leaver { return leaver{q.MemberID, text(q.InstanceID)} },
		func(a kmsg.LeaveGroupResponseMember) leaver { return leaver{a.MemberID, text(a.InstanceID)} },
		func(q kmsg.LeaveGroupRequestMember, a kmsg.LeaveGroupResponseMember, _ bool) {
			it := x.asMember(r.Group, q.InstanceID, a.ErrorCode)
			it.refuseIf(q.MemberID == "" && q.InstanceID == nil, "it has no id")
		})
}

func describeGroups(x *exchange, r *kmsg.DescribeGroupsRequest, response *kmsg.DescribeGroupsResponse) {
	type answer = kmsg.DescribeGroupsResponseGroup
	groupOf := func(a answer) string { return a.Group }
	pair(x, r.Groups, response.Groups, itself, groupOf, func(id string, a answer, _ bool) {
		it := x.item(id, a.ErrorCode)
		it.need(onGroup(opDescribe, id))
		it.mayIf(x.version >= 6, kerr.GroupIDNotFound)
		if !it.ok() {
			return
		}
		it.permitsOnGroup(r.IncludeAuthorizedOperations, a.AuthorizedOperations)
		x.require(a.State != "Dead" || x.version < 6, "%q is dead, yet found", id)
		x.require(a.State == "PreparingRebalance" || (a.State == "Empty" || a.State == "Dead") == (len(a.Members) == 0),
			"%q is %s with %d members", id, a.State, len(a.Members))
		x.later(func() {
			for _, m := range a.Members {
				x.require(slices.ContainsFunc(x.joins[id], func(j join) bool { return j.mayBeOf(m.MemberID) }),
					"member %q never joined", m.MemberID)
			}
		})
	})
}

func listGroups(x *exchange, r *kmsg.ListGroupsRequest, response *kmsg.ListGroupsResponse) {
	it, listed := x.item("the list", response.ErrorCode), map[string]bool{}
	selects := func(filter []string, value string) bool {
		return len(filter) == 0 || slices.ContainsFunc(filter, func(f string) bool { return strings.EqualFold(f, value) })
	}
	for _, g := range only(it.ok(), response.Groups...) {
		x.require(!listed[g.Group] && selects(r.StatesFilter, g.GroupState) && selects(r.TypesFilter, g.GroupType),
			"%q is listed twice, or against a filter", g.Group)
		listed[g.Group] = true
		it.shows(onGroup(opDescribe, g.Group), onCluster(opDescribe))
	}
}

func deleteGroups(x *exchange, r *kmsg.DeleteGroupsRequest, response *kmsg.DeleteGroupsResponse) {
	type answer = kmsg.DeleteGroupsResponseGroup
	groupOf := func(a answer) string { return a.Group }
	pair(x, r.Groups, response.Groups, itself, groupOf, func(id string, a answer, _ bool) {
		it := x.item(id, a.ErrorCode)
		it.need(onGroup(opDelete, id))
		it.may(kerr.GroupIDNotFound, kerr.NonEmptyGroup)
		if it.is(nil, kerr.GroupIDNotFound) {
			it.findsNobodyBut(id)
		}
		x.eachCursor(id, func(c cursor) {
			it.forgets(c)
			if it.is(kerr.GroupIDNotFound) {
				it.fetchesNothing(c)
			}
		})
	})
}

// fetchesNothing is for an answer which says that a group does not exist, and so has no plain commit.
func (it *item) fetchesNothing(c cursor) {
	if !it.deleted[c.topic] {
		it.offsets.observe(c, it, func(s position) bool { return s.last == nil || s.last.by != nil })
	}
}

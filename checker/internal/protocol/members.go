package protocol

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// seat is a member id in a group.
type seat struct{ group, id string }

func (s seat) String() string { return fmt.Sprintf("member %q of group %q", s.id, s.group) }

// member is the state of a seat in a consumer or Streams group.
type member struct {
	joined bool
	// epoch is 0 if no answer has shown it.
	epoch int32
	// safeUntil is the earliest that its session can run out, and patientUntil that a rebalance can time out.
	safeUntil, patientUntil time.Duration
}

// gone is the rule for an answer which says that a member is not in its group.
func (it *item) gone(m member) []member {
	return only(it.inDoubt() || it.op.Return+it.header.ClockSkew >= min(m.safeUntil, m.patientUntil), member{})
}

// findsNobodyBut is for an answer which says that a group has no other members.
func (it *item) findsNobodyBut(group string, present ...string) {
	it.later(func() {
		for _, s := range it.members.keys {
			if s.group == group && !slices.Contains(present, s.id) {
				it.members.learn(s, it, it.gone)
			}
		}
	})
}

// beat is what the heartbeats of both protocols have in common.
type beat struct {
	seat
	epoch, rebalanceMs int32
	instance, rack     *string
	// ownsNothing says that it has an empty list of what the member owns, and not a null one.
	ownsNothing bool
}

func (it *item) beats(b beat, epoch, intervalMs int32) {
	blank := func(s *string) bool { return s != nil && strings.TrimSpace(*s) == "" }
	it.need(onGroup(opRead, b.group))
	it.refuseIf(blank(&b.group) || blank(&b.id) || blank(b.instance) || blank(b.rack),
		"a name is empty", kerr.InvalidRequest)
	it.refuseIf(b.epoch < -2 || b.epoch == -2 && b.instance == nil, "its epoch is illegal", kerr.InvalidRequest)
	it.refuseIf(b.epoch == 0 && (b.rebalanceMs == -1 || !b.ownsNothing), "the join is incomplete", kerr.InvalidRequest)
	it.may(kerr.GroupIDNotFound)
	it.mayIf(b.epoch != 0, kerr.UnknownMemberID, kerr.FencedMemberEpoch)
	it.mayIf(b.instance != nil, kerr.UnreleasedInstanceID, kerr.FencedInstanceID)
	it.require(!it.ok() || b.epoch < 0 && epoch < 0 || b.epoch >= 0 && epoch >= max(b.epoch, 1) && intervalMs > 0,
		"epoch %d cannot follow %d", epoch, b.epoch)
	if !it.could(nil, kerr.UnknownMemberID, kerr.FencedMemberEpoch) {
		return
	}
	it.members.change(b.seat, it, func(m member) []member {
		switch {
		case b.instance != nil: // another id may take its place at any time
			return []member{{joined: true}}
		case it.is(kerr.UnknownMemberID):
			return it.gone(m)
		case it.is(kerr.FencedMemberEpoch):
			return only(m.joined && m.epoch != b.epoch, m)
		case b.epoch == 0:
			m = member{joined: true, patientUntil: it.op.Call + millis(b.rebalanceMs)}
		case b.epoch < 0:
			return only(m.joined, member{})
		case !m.joined || m.epoch > 0 && (b.epoch > m.epoch || it.ok() && epoch < m.epoch):
			return nil
		}
		if b.rebalanceMs >= 0 {
			m.patientUntil = min(m.patientUntil, it.op.Call+millis(b.rebalanceMs))
		}
		// A session lasts longer than the interval between heartbeats.
		m.epoch, m.safeUntil = 0, 0
		if it.ok() {
			m.epoch, m.safeUntil = epoch, it.op.Call+millis(intervalMs)
		}
		return []member{m}
	})
}

func consumerHeartbeat(x *exchange, r *kmsg.ConsumerGroupHeartbeatRequest, a *kmsg.ConsumerGroupHeartbeatResponse) {
	it, id := x.item("the heartbeat", a.ErrorCode), r.MemberID
	if x.version == 0 && r.MemberEpoch == 0 {
		id = cmp.Or(id, text(a.MemberID), "the broker's choice")
	}
	for _, name := range r.SubscribedTopicNames {
		it.need(onTopic(opDescribe, name))
	}
	it.refuseIf(r.MemberEpoch == 0 && r.SubscribedTopicNames == nil && r.SubscribedTopicRegex == nil,
		"the join has no subscription", kerr.InvalidRequest)
	it.refuseIf(r.ServerAssignor != nil && *r.ServerAssignor != "uniform" && *r.ServerAssignor != "range",
		"there is no such assignor", kerr.UnsupportedAssignor)
	pattern := text(r.SubscribedTopicRegex)
	it.mayIf(strings.Count(pattern, "(") != strings.Count(pattern, ")"), errInvalidRegex)
	it.beats(beat{
		seat{r.Group, id}, r.MemberEpoch, r.RebalanceTimeoutMillis, r.InstanceID, r.RackID,
		r.Topics != nil && len(r.Topics) == 0,
	}, a.MemberEpoch, a.HeartbeatIntervalMillis)
	if a.Assignment == nil {
		return
	}
	for _, t := range a.Assignment.Topics {
		if name, known := x.names[t.TopicID]; known && len(t.Partitions) > 0 && !internal(name) {
			x.later(func() {
				if _, modelled := x.configs[name]; modelled {
					x.topics.observe(name, it, func(s topic) bool { return slices.Max(t.Partitions) < s.most })
				}
			})
		}
	}
}

func streamsHeartbeat(x *exchange, r *kmsg.StreamsGroupHeartbeatRequest, a *kmsg.StreamsGroupHeartbeatResponse) {
	it := x.item("the heartbeat", a.ErrorCode)
	stated := r.ActiveTasks != nil
	it.refuseIf(stated != (r.StandbyTasks != nil) || stated != (r.WarmupTasks != nil),
		"it has some lists of tasks, and not all", kerr.InvalidRequest)
	it.refuseIf((r.MemberEpoch == 0) != (r.Topology != nil), "a topology goes with a join", kerr.InvalidRequest)
	// Whether a topology fits the group and its topics is not modelled.
	it.mayIf(r.Topology != nil || stated, kerr.InvalidRequest)
	if r.Topology != nil {
		it.may(errInvalidTopology, errInvalidTopologyEpoch, errTopologyFenced)
		it.mayIf(x.restricted(), kerr.TopicAuthorizationFailed)
		it.mayIf(!x.strict, kerr.UnknownServerError) // Kafka fails on some that differ from the group's
		for _, sub := range r.Topology.Subtopologies {
			for _, name := range sub.SourceTopics {
				it.need(onTopic(opDescribe, name))
				it.refuseIf(internal(name) || !legalName(name), "it reads an illegal topic")
			}
			for _, changelog := range sub.StateChangelogTopics {
				it.refuseIf(changelog.NumPartitions != 0, "a changelog has a partition count")
			}
		}
	}
	it.beats(beat{
		seat{r.Group, r.MemberID}, r.MemberEpoch, r.RebalanceTimeoutMillis, r.InstanceID, r.RackID,
		stated && len(r.ActiveTasks) == 0,
	}, a.MemberEpoch, a.HeartbeatIntervalMillis)
}

// commitsAs holds a commit to the member that it names, in whichever protocol.
func (it *item) commitsAs(s seat, instance *string, generation int32, transactional bool) {
	anonymous := s.id == "" && instance == nil && generation < 0
	it.mayIf(!anonymous || !transactional, kerr.UnknownMemberID)
	it.mayIf(!anonymous, kerr.IllegalGeneration)
	it.mayIf(instance != nil, kerr.FencedInstanceID)
	if anonymous && !transactional && it.ok() {
		it.findsNobodyBut(s.group)
	}
	if generation < 0 || !it.is(nil, kerr.StaleMemberEpoch) {
		return
	}
	it.later(func() {
		if it.members.steps[s] == nil {
			it.actsInGeneration(s, instance, generation)
			return
		}
		it.members.observe(s, it, func(m member) bool {
			return m.joined && (m.epoch == 0 || it.ok() && generation <= m.epoch || !it.ok() && generation != m.epoch)
		})
	})
}

// describesMembers is for the description of a consumer or Streams group.
func (it *item) describesMembers(epochs map[string]int32, ids []string, groupEpoch int32, state string) {
	it.need(onGroup(opDescribe, it.name))
	it.may(kerr.GroupIDNotFound)
	it.mayIf(it.restricted(), kerr.TopicAuthorizationFailed)
	it.refuseIf(it.name == "", "the group has no name", kerr.InvalidGroupID)
	if !it.ok() {
		return
	}
	it.require((state == "Empty") == (len(ids) == 0), "%q is %s with %d members", it.name, state, len(ids))
	it.findsNobodyBut(it.name, ids...)
	it.later(func() {
		for _, id := range ids {
			it.require(epochs[id] <= groupEpoch, "member %q is ahead of its group", id)
			if s := (seat{it.name, id}); it.members.steps[s] != nil {
				it.members.observe(s, it, func(m member) bool { return m.joined && (m.epoch == 0 || m.epoch == epochs[id]) })
			}
		}
	})
}

func describeConsumerGroups(
	x *exchange, r *kmsg.ConsumerGroupDescribeRequest, response *kmsg.ConsumerGroupDescribeResponse,
) {
	type answer = kmsg.ConsumerGroupDescribeResponseGroup
	groupOf := func(a answer) string { return a.Group }
	pair(x, r.Groups, response.Groups, itself, groupOf, func(id string, a answer, _ bool) {
		it, epochs, ids := x.item(id, a.ErrorCode), map[string]int32{}, []string{}
		owned := map[place]bool{}
		for _, m := range a.Members {
			epochs[m.MemberID], ids = m.MemberEpoch, append(ids, m.MemberID)
			for _, e := range entries[int32](x, m.Assignment.TopicPartitions) {
				x.require(!owned[e.place] || x.deleted[e.topic], "%v has two owners", e.place)
				owned[e.place] = true
			}
		}
		it.describesMembers(epochs, ids, a.Epoch, a.State)
		it.permitsOnGroup(r.IncludeAuthorizedOperations, a.AuthorizedOperations)
	})
}

func describeStreamsGroups(
	x *exchange, r *kmsg.StreamsGroupDescribeRequest, response *kmsg.StreamsGroupDescribeResponse,
) {
	type answer = kmsg.StreamsGroupDescribeResponseGroup
	groupOf := func(a answer) string { return a.Group }
	pair(x, r.Groups, response.Groups, itself, groupOf, func(id string, a answer, _ bool) {
		it, epochs, ids := x.item(id, a.ErrorCode), map[string]int32{}, []string{}
		for _, m := range a.Members {
			epochs[m.MemberID], ids = m.MemberEpoch, append(ids, m.MemberID)
		}
		it.describesMembers(epochs, ids, a.Epoch, a.State)
		it.permitsOnGroup(r.IncludeAuthorizedOperations, a.AuthorizedOperations)
	})
}

func (it *item) permitsOnGroup(asked bool, bits int32) {
	if it.ok() {
		it.permits(asked, bits, onGroup(0, it.name), opRead, opDelete, opDescribe)
	}
}

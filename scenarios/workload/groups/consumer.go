package groups

import (
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// These are spelled out because the oldest franz-go that an application may bring lacks them.
const (
	invalidRegexCode    = 128
	invalidTopologyCode = 130
)

func (m *managedMember) topics() []string { return slices.Concat(m.named, m.matched) }

func (g *managedGroup) subscription() (names []string) {
	for _, m := range g.members {
		names = append(names, m.topics()...)
	}
	return distinct(names)
}

func (g *managedGroup) assignor() string {
	asking := func(name string) int {
		return len(where(g.members, func(m *managedMember) bool { return m.assignor == name }))
	}
	if asking("range") > asking("uniform") {
		return "range"
	}
	return "uniform"
}

// patterns has the regular expressions that members use, without the prefix, and the whole names that each fits.
var patterns = []struct {
	regex string
	fits  []string
}{
	{"a", []string{"a"}}, {"(a|ab)", []string{"a", "ab"}}, {"[a-c]", []string{"a", "b", "c"}},
	{".?b", []string{"ab", "b"}}, {"(x{30}){30}", nil},
}

func (c *catalog) regex(i int) string { return regexp.QuoteMeta(c.prefix) + patterns[i].regex }

func (c *catalog) matching(regex string) (names []string) {
	for i, pattern := range patterns {
		for _, name := range pattern.fits {
			if regex == c.regex(i) && c.find(c.prefix+name) != nil {
				names = append(names, c.prefix+name)
			}
		}
	}
	return names
}

func (d *scene) consumerRequest(b beat) *kmsg.ConsumerGroupHeartbeatRequest {
	request := &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: d.name, MemberID: b.id, MemberEpoch: b.generation,
		InstanceID: orNil(b.instance), RackID: orNil(b.rack), RebalanceTimeoutMillis: b.timeout,
	}
	if b.stated {
		request.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		for _, list := range b.owned.lists(false) {
			request.Topics = append(request.Topics,
				kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: topicID(list), Partitions: list.Partitions})
		}
	}
	return request
}

func topicID(list kmsg.TaskIDs) [16]byte { return [16]byte([]byte(list.SubtopologyID)) }

// subscribe has a join, and some other heartbeats, state a subscription. That is often one which a member has.
func (d *scene) subscribe(request *kmsg.ConsumerGroupHeartbeatRequest) {
	joins := request.MemberEpoch == joinEpoch
	if joins && d.chance(60) || d.chance(4) {
		request.ServerAssignor = new(pick(d, "range", "uniform"))
	}
	if !joins && !d.chance(percentIf(request.RebalanceTimeoutMillis != unchanged, 50)+12) {
		return
	}
	request.SubscribedTopicNames = d.someSources()
	if d.protocol() == consumerProtocol && len(d.managed.members) > 0 && d.chance(50) {
		request.SubscribedTopicNames = append([]string{}, pick(d, d.managed.members...).named...)
	}
	if d.chance(25) {
		regex := d.topics.regex(d.upTo(len(patterns) - 1))
		request.SubscribedTopicRegex = new(pick(d, "", regex, regex))
		request.SubscribedTopicNames = pick(d, nil, []string{}, request.SubscribedTopicNames)
	}
}

func (d *scene) consumerBeat(b beat) {
	request := d.consumerRequest(b)
	d.subscribe(request)
	if request.SubscribedTopicRegex == nil && d.chance(20) {
		request.Version = 0
		if b.generation == joinEpoch && d.chance(50) {
			b.id, request.MemberID = "", ""
		}
	}
	got, refusing := sendBeat[kmsg.ConsumerGroupHeartbeatResponse](d, b, request)
	if request.MemberID == "" {
		b.id = orEmpty(got.MemberID)
		const lengthOfUUID = 22
		d.demand(got.ErrorCode != 0 || len(b.id) == lengthOfUUID,
			"a newcomer has the member id %q, expected a UUID", b.id)
	}
	want := &kmsg.ConsumerGroupHeartbeatResponse{MemberID: &b.id, MemberEpoch: b.generation}
	err := d.enter(consumerProtocol, b)
	switch {
	case err != nil:
	case b.leaves():
		err = d.managed.leave(b.identity)
	default:
		err = d.serveConsumer(b, request, want)
	}
	if err != nil {
		want = &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: err.Code}
	}
	if !d.wasNotStored(refusing, got.ErrorCode) {
		got.ErrorMessage = nil
		d.expect(got, want)
	}
}

func (d *scene) serveConsumer(
	b beat, request *kmsg.ConsumerGroupHeartbeatRequest, want *kmsg.ConsumerGroupHeartbeatResponse,
) *kerr.Error {
	g, at := d.managed, d.at
	m, was, err := g.admit(b, d.from.id, at)
	if err != nil {
		return err
	}
	if request.ServerAssignor != nil {
		m.assignor = *request.ServerAssignor
	}
	if request.SubscribedTopicNames != nil {
		m.named = distinct(request.SubscribedTopicNames)
	}
	if request.SubscribedTopicRegex != nil {
		m.regex = *request.SubscribedTopicRegex
	}
	m.matched = d.topics.matching(m.regex)
	resubscribed := m.regex != was.regex || !slices.Equal(m.named, was.named) || !slices.Equal(m.matched, was.matched)
	g.follow(resubscribed, g.subscription())
	if g.epoch != g.targetEpoch {
		described := d.askConsumers()
		defer d.judgeConsumers(described)
		d.retargetConsumers(described)
	}
	before := m.assigned
	if resubscribed && b.mayOwnAnyOf(m.revoking) {
		g.revokeUnwanted(m)
	}
	g.reconcile(m, b, at)

	want.MemberEpoch, want.HeartbeatIntervalMillis = m.epoch, int32(d.heartbeatInterval().Milliseconds())
	subscribes := request.SubscribedTopicNames != nil || request.SubscribedTopicRegex != nil
	if subscribes && b.stated && b.timeout != unchanged || !slices.Equal(before, m.assigned) {
		want.Assignment = &kmsg.ConsumerGroupHeartbeatResponseAssignment{}
		for _, list := range m.assigned.lists(false) {
			want.Assignment.Topics = append(want.Assignment.Topics,
				kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: topicID(list), Partitions: list.Partitions})
		}
	}
	return nil
}

// revokeUnwanted adds the topics that a member has dropped to what it is giving up already.
func (g *managedGroup) revokeUnwanted(m *managedMember) {
	wanted := g.topics.state(m.topics())
	unwanted := where(m.assigned, func(s share) bool {
		return !slices.ContainsFunc(wanted, func(t topic) bool { return string(t.id[:]) == s.source })
	})
	if len(unwanted) > 0 {
		m.previousEpoch, m.assigned, m.revoking = m.epoch, m.assigned.without(unwanted), setOf(m.revoking, unwanted)
	}
}

func (d *scene) retargetConsumers(described *kmsg.ConsumerGroupDescribeResponse) {
	g, targets := d.managed, map[string]shares{}
	for _, group := range described.Groups {
		d.succeeds("describing the group", group.ErrorCode)
		for _, m := range group.Members {
			for _, t := range m.TargetAssignment.TopicPartitions {
				for _, index := range t.Partitions {
					targets[m.MemberID] = append(targets[m.MemberID], share{source: string(t.TopicID[:]), index: index})
				}
			}
		}
	}
	var supplies []supply
	for _, t := range g.basis {
		takers := where(g.members, func(m *managedMember) bool { return slices.Contains(m.topics(), t.name) })
		supplies = append(supplies, supply{source: string(t.id[:]), size: t.size, takers: takers})
	}
	d.retarget(supplies, targets)
}

func (d *scene) askConsumers() *kmsg.ConsumerGroupDescribeResponse {
	return ask[kmsg.ConsumerGroupDescribeResponse](d,
		&kmsg.ConsumerGroupDescribeRequest{Version: d.version(0, 1), Groups: []string{d.name}})
}

func (d *scene) judgeConsumers(got *kmsg.ConsumerGroupDescribeResponse) {
	want := kmsg.NewConsumerGroupDescribeResponseGroup()
	want.Group, want.ErrorCode = d.name, kerr.GroupIDNotFound.Code
	if g := d.managed; d.protocol() == consumerProtocol {
		want.ErrorCode, want.State, want.AssignorName = 0, g.state(), g.assignor()
		want.Epoch, want.AssignmentEpoch = g.epoch, g.targetEpoch
		for _, m := range g.members {
			want.Members = append(want.Members, kmsg.ConsumerGroupDescribeResponseGroupMember{
				MemberID: m.id, MemberEpoch: m.epoch, MemberType: 1,
				InstanceID: orNil(m.instance), RackID: orNil(m.rack),
				ClientID: m.client, ClientHost: d.host, SubscribedTopics: m.named, SubscribedTopicRegex: &m.regex,
				Assignment: d.topics.show(m.held()), TargetAssignment: d.topics.show(m.target),
			})
		}
	}
	for i := range got.Groups {
		got.Groups[i].ErrorMessage = nil
	}
	d.expect(got, &kmsg.ConsumerGroupDescribeResponse{Groups: []kmsg.ConsumerGroupDescribeResponseGroup{want}})
}

// show leaves out the topics that have been deleted.
func (c *catalog) show(partitions shares) (shown kmsg.Assignment) {
	for _, list := range partitions.lists(false) {
		if t := first(c.existing, func(t *topic) bool { return t.id == topicID(list) }); t != nil {
			shown.TopicPartitions = append(shown.TopicPartitions,
				kmsg.AssignmentTopicPartition{TopicID: t.id, Topic: t.name, Partitions: list.Partitions})
		}
	}
	return shown
}

// spoilConsumerBeat sends a join with one thing wrong, which must change nothing.
func (d *scene) spoilConsumerBeat() {
	r, want := d.consumerRequest(d.joinBeat(d.newMemberID(), "")), kerr.InvalidRequest.Code
	r.SubscribedTopicNames = d.someSources()
	blank := pick(d, "", " ")
	pick(d,
		func() { r.MemberID = blank },
		func() { r.InstanceID = &blank },
		func() { r.RackID = &blank },
		func() { r.MemberEpoch = pick[int32](d, awayEpoch, awayEpoch-1) },
		func() { r.RebalanceTimeoutMillis = unchanged },
		func() { r.Topics = pick(d, nil, []kmsg.ConsumerGroupHeartbeatRequestTopic{{Partitions: []int32{0}}}) },
		func() { r.SubscribedTopicNames = nil },
		func() { r.ServerAssignor, want = new("best"), kerr.UnsupportedAssignor.Code },
		func() {
			tooLarge := pick(d, "(abcde){1000}", strings.Repeat("x", 4097), strings.Repeat("a*b*", 1025))
			r.SubscribedTopicRegex, want = new(pick(d, "(", tooLarge, tooLarge)), invalidRegexCode
		},
	)()
	got := ask[kmsg.ConsumerGroupHeartbeatResponse](d, r)
	got.ErrorMessage = nil
	d.expect(got, &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: want})
}

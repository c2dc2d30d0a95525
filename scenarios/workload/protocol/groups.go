package protocol

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The group protocols, each of which is the usual one of the group in that place of the world.
const (
	classic = iota
	consumer
	streams
)

type member struct {
	protocol   int
	id         string
	instance   *string
	generation int32

	// peers are those that a classic leader must assign to.
	peers []string
	// partitions and tasks are what the broker has assigned.
	partitions []kmsg.ConsumerGroupHeartbeatRequestTopic
	tasks      []kmsg.TaskIDs
}

func (c *caller) orNameless(g *group) *group { return mostly(c, g, &group{}) }

func (c *caller) groupFor(protocol int) *group {
	if c.s.Chance(10) {
		return c.anyGroup()
	}
	return c.orNameless(c.groups[protocol])
}

// memberOf draws one that speaks a protocol, or makes one up that has yet to join.
func (c *caller) memberOf(g *group, protocol int) *member {
	alike := slices.DeleteFunc(slices.Clone(g.members), func(m *member) bool { return m.protocol != protocol })
	if c.upTo(2) < len(alike) {
		return pick(c, alike...)
	}
	m := &member{protocol: protocol}
	if c.s.Chance(25) && protocol != streams {
		m.instance = new(pick(c, "one", "two"))
	}
	return m
}

// posing returns what a request says of its member.
func (c *caller) posing(m *member) member {
	said := *m
	said.id = mostly(c, m.id, "stranger", "")
	said.instance = mostly(c, m.instance, nil, new("one"))
	said.generation = mostly(c, m.generation, m.generation-1, m.generation+1, -1)
	return said
}

// note keeps a member for as long as it seems to be in its group.
func (g *group) note(m *member, present bool) {
	g.members = slices.DeleteFunc(g.members, func(other *member) bool { return other == m })
	if present {
		g.members = append(g.members, m)
	}
}

func (c *caller) join() {
	g := c.groupFor(classic)
	m := c.memberOf(g, classic)
	subscription := kmsg.ConsumerMemberMetadata{
		Topics: []string{pick(c, c.topics[plain], c.topics[scratch]).text}, UserData: fmt.Append(nil, c.upTo(1)),
	}
	request := kmsg.JoinGroupRequest{
		Version: c.version(kmsg.JoinGroup), Group: g.text, MemberID: mostly(c, m.id, "stranger"), InstanceID: m.instance,
		SessionTimeoutMillis:   mostly(c, pick[int32](c, 6000, 6000, 800), 0, 1_800_001),
		RebalanceTimeoutMillis: pick[int32](c, 50, 300),
		ProtocolType:           mostly(c, "consumer", "connect", ""),
	}
	if request.Version == 0 { // the session is then the rebalance timeout too
		request.SessionTimeoutMillis = 800
	}
	for _, name := range mostly(c, pick(c, []string{"range"}, []string{"sticky", "range"}), nil, []string{"sticky"}) {
		request.Protocols = append(request.Protocols, kmsg.JoinGroupRequestProtocol{
			Name: name, Metadata: mostly(c, subscription.AppendTo(nil), []byte{}, []byte{0, 0, 9}),
		})
	}
	attempt := func(request kmsg.JoinGroupRequest) *kmsg.JoinGroupResponse {
		response, _ := c.send(call{request: &request, to: g.route(), wait: time.Second}).(*kmsg.JoinGroupResponse)
		return response
	}
	response := attempt(request)
	if response != nil && response.ErrorCode == kerr.MemberIDRequired.Code && !c.odd() {
		request.MemberID = response.MemberID
		response = attempt(request)
	}
	if response == nil {
		return
	}
	g.note(m, response.ErrorCode == 0)
	if response.ErrorCode != 0 {
		return
	}
	m.id, m.generation, m.peers = response.MemberID, response.Generation, nil
	for _, peer := range response.Members {
		m.peers = append(m.peers, peer.MemberID)
	}
	if c.s.Chance(85) {
		c.syncAs(g, m)
	}
}

func (c *caller) sync() {
	g := c.groupFor(classic)
	c.syncAs(g, c.memberOf(g, classic))
}

func (c *caller) syncAs(g *group, m *member) {
	said := c.posing(m)
	request := &kmsg.SyncGroupRequest{
		Version: c.version(kmsg.SyncGroup), Group: g.text,
		Generation: said.generation, MemberID: said.id, InstanceID: said.instance,
		ProtocolType: new(mostly(c, "consumer", "connect")), Protocol: new(pick(c, "range", "range", "sticky")),
	}
	for _, peer := range m.peers {
		request.GroupAssignment = append(request.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{
			MemberID: mostly(c, peer, "stranger"), MemberAssignment: fmt.Append(nil, c.unique()),
		})
	}
	c.tell(request, g.route())
}

func (c *caller) heartbeat() {
	g := c.groupFor(classic)
	said := c.posing(c.memberOf(g, classic))
	c.tell(&kmsg.HeartbeatRequest{
		Version: c.version(kmsg.Heartbeat), Group: g.text,
		Generation: said.generation, MemberID: said.id, InstanceID: said.instance,
	}, g.route())
}

func (c *caller) leave() {
	g := c.groupFor(classic)
	request := &kmsg.LeaveGroupRequest{Version: c.version(kmsg.LeaveGroup), Group: g.text}
	for _, m := range some(c, func() *member { return c.memberOf(g, classic) }) {
		said := c.posing(m)
		request.MemberID = said.id
		request.Members = append(request.Members, kmsg.LeaveGroupRequestMember{MemberID: said.id, InstanceID: said.instance})
		g.note(m, m.id != "" && c.s.Chance(20))
	}
	c.tell(request, g.route())
}

// beating draws a member of a consumer or Streams group, and what its next heartbeat says of it.
func (c *caller) beating(g *group, protocol int) (*member, member) {
	m := c.memberOf(g, protocol)
	if m.id == "" {
		m.id = fmt.Sprintf("member-%d", c.unique())
	}
	said := *m
	said.id = mostly(c, m.id, "")
	said.generation = mostly(c, m.generation, m.generation-1, m.generation+1, 0, -2, -3)
	if m.generation > 0 && c.s.Chance(12) {
		said.generation = -1
		if m.instance != nil && c.coin() {
			said.generation = -2
		}
	}
	return m, said
}

func (g *group) heard(m *member, code int16, epoch int32) {
	switch code {
	case 0:
		m.generation = epoch
		g.note(m, epoch > 0)
	case kerr.UnknownMemberID.Code, kerr.FencedMemberEpoch.Code:
		m.generation, m.partitions, m.tasks = 0, nil, nil
	}
}

func (c *caller) rebalanceTimeout(said member) int32 {
	if said.generation == 0 {
		return mostly[int32](c, 60_000, -1, 100)
	}
	return mostly[int32](c, -1, 50_000)
}

func (c *caller) consumerHeartbeat() {
	g := c.groupFor(consumer)
	m, said := c.beating(g, consumer)
	request := &kmsg.ConsumerGroupHeartbeatRequest{
		Version: c.version(kmsg.ConsumerGroupHeartbeat), Group: g.text, MemberID: said.id, MemberEpoch: said.generation,
		InstanceID: mostly(c, said.instance, new("")), RackID: mostly(c, nil, new("rack"), new("")),
		RebalanceTimeoutMillis: c.rebalanceTimeout(said),
		ServerAssignor:         mostly(c, pick(c, nil, nil, new("range"), new("uniform")), new("best")),
	}
	if said.generation == 0 && !c.odd() || c.s.Chance(10) {
		request.SubscribedTopicNames = some(c, func() string { return pick(c, c.topics...).text })
		if c.s.Chance(25) {
			request.SubscribedTopicRegex = new(mostly(c, c.prefix+pick(c, "scratch.*", "(plain|table).*"), "(", ""))
		}
	}
	if (said.generation == 0 || c.s.Chance(80)) && !c.odd() {
		request.Topics = append([]kmsg.ConsumerGroupHeartbeatRequestTopic{}, m.partitions...)
	}
	response, ok := ask[kmsg.ConsumerGroupHeartbeatResponse](c, request, g.route(), &g.name)
	if ok {
		g.heard(m, response.ErrorCode, response.MemberEpoch)
	}
	if response.Assignment != nil {
		m.partitions = nil
		for _, t := range response.Assignment.Topics {
			m.partitions = append(m.partitions, kmsg.ConsumerGroupHeartbeatRequestTopic(t))
		}
	}
}

// drawTopology has few internal topics, and the same in every group, since the broker creates them.
func (c *caller) drawTopology() *kmsg.StreamsGroupHeartbeatRequestTopology {
	type subtopology = kmsg.StreamsGroupHeartbeatRequestTopologySubtopology
	type together = kmsg.StreamsGroupHeartbeatRequestTopologySubtopologyCopartitionGroup
	shuffled := c.prefix + "repartition"
	first := subtopology{
		SubtopologyID: "0", SourceTopics: []string{c.orInternal(mostly(c, c.topics[table], c.topics[scratch])).text},
		RepartitionSinkTopics: mostly(c, []string{shuffled}, nil),
		SourceTopicRegex:      mostly(c, nil, []string{"x.*"}),
	}
	second := subtopology{
		SubtopologyID: "1", RepartitionSourceTopics: []kmsg.TopicInfo{{Topic: shuffled}},
		StateChangelogTopics: []kmsg.TopicInfo{{
			Topic: c.prefix + "changelog", NumPartitions: mostly[int32](c, 0, 2),
			Configs: []kmsg.TopicInfoConfig{{Key: "cleanup.policy", Value: mostly(c, "compact", "keep")}},
		}},
		CopartitionGroups: []together{{RepartitionSourceTopics: []int16{0}}},
	}
	return &kmsg.StreamsGroupHeartbeatRequestTopology{
		Epoch: mostly[int32](c, 0, 1), Subtopologies: []subtopology{first, second},
	}
}

func (c *caller) streamsHeartbeat() {
	g := c.groupFor(streams)
	m, said := c.beating(g, streams)
	request := &kmsg.StreamsGroupHeartbeatRequest{
		Version: c.version(kmsg.StreamsGroupHeartbeat), Group: g.text, MemberID: said.id, MemberEpoch: said.generation,
		RackID: mostly(c, nil, new("rack"), new("")), RebalanceTimeoutMillis: c.rebalanceTimeout(said),
		ProcessID: new(pick(c, "p1", "p2")), ShutdownApplication: c.odd() && c.coin(),
	}
	if (said.generation == 0) != c.odd() {
		request.Topology = c.drawTopology()
	}
	if c.s.Chance(30) {
		request.UserEndpoint = &kmsg.StreamsGroupHeartbeatRequestUserEndpoint{Host: "app.invalid", Port: uint16(c.upTo(2))}
		request.ClientTags = []kmsg.StreamsGroupHeartbeatRequestClientTag{{Key: "zone", Value: pick(c, "a", "b")}}
	}
	if said.generation == 0 || c.s.Chance(80) {
		none := []kmsg.TaskIDs{}
		request.ActiveTasks = mostly(c, append(none, m.tasks...),
			[]kmsg.TaskIDs{{SubtopologyID: "9", Partitions: []int32{9}}})
		request.StandbyTasks, request.WarmupTasks = none, mostly(c, none, nil)
	}
	response, ok := ask[kmsg.StreamsGroupHeartbeatResponse](c, request, g.route(), &g.name)
	if ok {
		g.heard(m, response.ErrorCode, response.MemberEpoch)
	}
	if response.ActiveTasks != nil {
		m.tasks = response.ActiveTasks
	}
}

func (c *caller) describeGroups() {
	protocol, operations := c.upTo(streams), c.coin()
	g := pick(c, c.groups[protocol], c.groups[protocol], c.readGroup())
	names := append([]string{g.text}, some(c, func() string { return c.orNameless(c.readGroup()).text })[1:]...)
	c.tell([]kmsg.Request{
		classic: &kmsg.DescribeGroupsRequest{
			Version: c.version(kmsg.DescribeGroups), Groups: names, IncludeAuthorizedOperations: operations},
		consumer: &kmsg.ConsumerGroupDescribeRequest{
			Version: c.version(kmsg.ConsumerGroupDescribe), Groups: names, IncludeAuthorizedOperations: operations},
		streams: &kmsg.StreamsGroupDescribeRequest{
			Version: c.version(kmsg.StreamsGroupDescribe), Groups: names, IncludeAuthorizedOperations: operations},
	}[protocol], g.route())
}

func (c *caller) listGroups() {
	c.tell(&kmsg.ListGroupsRequest{
		Version:      c.version(kmsg.ListGroups),
		StatesFilter: pick(c, nil, nil, []string{"Stable", "empty"}, []string{"Lost"}),
		TypesFilter:  pick(c, nil, nil, []string{"classic"}, []string{"Consumer", "streams"}),
	}, c.anyGroup().route())
}

func (c *caller) deleteGroups() {
	g := c.anyGroup()
	c.tell(&kmsg.DeleteGroupsRequest{Version: c.version(kmsg.DeleteGroups), Groups: []string{g.text}}, g.route(), &g.name)
}

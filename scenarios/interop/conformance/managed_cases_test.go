package conformance

import (
	"maps"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The statuses of a Streams heartbeat.
const (
	staleTopology int8 = iota
	missingSources
	wronglyPartitioned
	missingInternalTopics
	shutDown
)

// managedCases cover the protocols in which the broker assigns.
func managedCases() cases {
	all := maps.Clone(oneProtocolCases)
	for name, body := range bothProtocolCases {
		for _, protocol := range []string{"consumer", "streams"} {
			all[protocol+" protocol/"+name] = func(c *client) {
				topic := c.createTopic("topic", 2)[0].topic
				body(c, protocol, c.beater(protocol == "streams", "a", topic), c.beater(protocol == "streams", "b", topic))
			}
		}
	}
	return all
}

// revoke has b join, and returns the partition that a is then told to give up.
func revoke(a, b *beater) int32 {
	a.enter(2)
	b.ok(b.join())
	a.await(1)
	return 1 - a.assigned[0]
}

var bothProtocolCases = map[string]func(c *client, protocol string, a, b *beater){
	"a partition moves only once it is given up": func(c *client, _ string, a, b *beater) {
		lost := revoke(a, b)
		before := a.generation
		c.ok(a.beat(before, []int32{0, 1}))
		c.ok(a.beat(before, nil))
		c.ok(b.acknowledge())
		equal(c, []any{a.generation, b.assigned, a.summary().state}, []any{before, []int32{}, "Reconciling"})
		c.ok(a.acknowledge())
		c.ok(b.acknowledge())
		equal(c, []any{a.generation, b.assigned, a.summary().state}, []any{b.generation, []int32{lost}, "Stable"})

		// The answer that raised the epoch may have been lost.
		c.expect(a.beat(before, []int32{0, 1}), kerr.FencedMemberEpoch)
		c.ok(a.beat(before, a.assigned))
		c.expect(a.beat(a.generation+1, a.assigned), kerr.FencedMemberEpoch)
		c.ok(a.join())
		equal(c, a.assigned, []int32{1 - lost})
		c.ok(a.beat(-1, nil))
		c.expect(a.beat(before, nil), kerr.UnknownMemberID)
		b.await(2)
	},
	"commits are fenced by member epoch": func(c *client, _ string, a, b *beater) {
		lost := revoke(a, b)
		before := a.generation
		c.ok(a.commitAt(before, lost))
		c.ok(a.acknowledge())
		c.ok(a.commitAt(before, 1-lost))
		c.expect(a.commitAt(before, lost), kerr.StaleMemberEpoch)
		c.expect(a.commitAt(a.generation+1, 1-lost), kerr.StaleMemberEpoch)
		c.expect(b.await(1).commitAt(before, lost), kerr.StaleMemberEpoch)
		c.expect(a.commit(partition{a.topics[0], 0}, 1), kerr.UnsupportedVersion)
		c.expect(c.consumer().commit(partition{a.topics[0], 0}, 1), kerr.UnknownMemberID)
		c.ok(a.fetchAt(a.generation))
		c.expect(a.fetchAt(before), kerr.StaleMemberEpoch)

		p := c.transactional(tv1, "id")
		c.ok(c.send(p.coordinator(), p.addOffsetsRequest(a.group)))
		inTransaction := func(m *member, index int32) kmsg.Response {
			return c.send(groupOf(a.group), p.offsetsRequest(m, partition{a.topics[0], index}, 2))
		}
		c.ok(inTransaction(a.inGeneration(before-a.generation), 1-lost))
		c.expect(inTransaction(a.inGeneration(before-a.generation), lost), kerr.IllegalGeneration)
		c.ok(inTransaction(c.consumer(), lost))
	},
	"a member that holds on is removed": func(c *client, _ string, a, b *beater) {
		a.session = 200
		revoke(a, b)
		b.await(2)
		c.expect(a.acknowledge(), kerr.UnknownMemberID)
	},
	"a static member keeps its place": func(c *client, _ string, a, b *beater) {
		a.instance, b.instance = new("static"), new("static")
		a.enter(2)
		c.expect(b.join(), kerr.UnreleasedInstanceID)
		before := a.generation
		c.ok(a.beat(-2, nil))
		b.enter(2)
		c.expect(a.beat(before, nil), kerr.FencedInstanceID)
	},
	"an empty group changes protocol and keeps its offsets": func(c *client, protocol string, a, b *beater) {
		of := partition{a.topics[0], 0}
		c.expect(a.beat(1, nil), kerr.GroupIDNotFound)
		classic := c.consumer().enter()
		c.ok(classic.commit(of, 7))
		equal(c, a.summary().err, kerr.GroupIDNotFound)
		c.ok(classic.leave())
		a.enter(2)
		equal(c, []string{a.committed(of, true), a.describe().State}, []string{"7", "Dead"})
		listing := &kmsg.ListGroupsRequest{Version: 5, TypesFilter: []string{protocol}, StatesFilter: []string{"stable"}}
		groups := ask[*kmsg.ListGroupsResponse](c, groupOf(a.group), listing).Groups
		equal(c, slices.ContainsFunc(groups, func(g kmsg.ListGroupsResponseGroup) bool { return g.Group == a.group }), true)
		c.expect(c.send(groupOf(a.group), a.deleteGroupRequest()), kerr.NonEmptyGroup)
		c.expect(c.send(groupOf(a.group), a.deleteOffsetRequest(of)), kerr.GroupSubscribedToTopic)
		c.ok(a.beat(-1, nil))
		equal(c, c.consumer().enter().committed(of, true), "7")
		equal(c, b.summary().err, kerr.GroupIDNotFound)
	},
	"new partitions are assigned": func(c *client, _ string, a, _ *beater) {
		a.enter(2)
		c.ok(c.send(anyNode, growRequest(a.topics[0], 3)))
		a.await(3)
	},
	"malformed heartbeats": func(c *client, _ string, a, _ *beater) {
		c.expect(a.beat(0, []int32{0}), kerr.InvalidRequest)
		c.expect(a.beat(-2, nil), kerr.InvalidRequest)
		c.expect(a.beat(-3, nil), kerr.InvalidRequest)
		a.id = ""
		c.expect(a.join(), kerr.InvalidRequest)
	},
}

// counter reads a topic, repartitions it and keeps a changelog.
func (c *client) counter(id, source string) *beater {
	b := c.beater(true, id, source)
	repartition := c.name("repartition")
	b.topology.Subtopologies[0].RepartitionSinkTopics = []string{repartition}
	b.topology.Subtopologies = append(b.topology.Subtopologies, kmsg.StreamsGroupHeartbeatRequestTopologySubtopology{
		SubtopologyID: "1", RepartitionSourceTopics: []kmsg.TopicInfo{{Topic: repartition}},
		StateChangelogTopics: []kmsg.TopicInfo{{
			Topic: c.name("changelog"), Configs: []kmsg.TopicInfoConfig{{Key: "cleanup.policy", Value: "compact"}},
		}},
	})
	return b
}

func (b *beater) awaitStatus(code int8) {
	b.until("a status", func() bool {
		b.ok(b.beat(b.generation, nil))
		return slices.Contains(b.statuses, code)
	})
}

var oneProtocolCases = cases{
	"consumer protocol/regular expressions": func(c *client) {
		a := c.beater(false, "a", c.createTopic("fits-1", 2)[0].topic)
		c.createTopic("fits-2", 1)
		c.createTopic("fits-3-not", 4)
		req := a.consumerRequest(0, []int32{})
		req.SubscribedTopicNames, req.SubscribedTopicRegex = nil, new("(")
		c.expect(a.exchange(req), kerr.InvalidRegularExpression)
		req.SubscribedTopicRegex = new(regexp.QuoteMeta(c.name("fits-")) + `\d`)
		c.ok(a.exchange(req))
		a.await(3)
	},
	"consumer protocol/version 0 and assignors": func(c *client) {
		a := c.beater(false, "", c.createTopic("topic", 1)[0].topic)
		req := a.consumerRequest(0, []int32{})
		req.Version, req.ServerAssignor = 0, new("sticky")
		c.expect(a.exchange(req), kerr.UnsupportedAssignor)
		req.ServerAssignor = new("uniform")
		a.id = *a.exchange(req).(*kmsg.ConsumerGroupHeartbeatResponse).MemberID
		a.await(1)
	},
	"streams protocol/internal topics are created": func(c *client) {
		a := c.counter("a", c.createTopic("topic", 3)[0].topic)
		c.ok(a.join())
		equal(c, slices.Contains(a.statuses, missingInternalTopics), true)
		equal(c, a.assigned, []int32{})
		a.await(3)
		for _, name := range []string{"repartition", "changelog"} {
			equal(c, len(c.metadata(c.name(name)).Topics[0].Partitions), 3)
		}
		equal(c, a.describeStreams().Topology.Subtopologies[1].StateChangelogTopics[0].NumPartitions, 3)
	},
	"streams protocol/obstacles are statuses": func(c *client) {
		a := c.beater(true, "a", c.createTopic("left", 2)[0].topic)
		sub := &a.topology.Subtopologies[0]
		sub.SourceTopics = append(sub.SourceTopics, c.name("right"))
		sub.CopartitionGroups = []kmsg.StreamsGroupHeartbeatRequestTopologySubtopologyCopartitionGroup{
			{SourceTopics: []int16{0, 1}},
		}
		c.ok(a.join())
		a.awaitStatus(missingSources)
		c.createTopic("right", 3)
		a.awaitStatus(wronglyPartitioned)
		equal(c, []any{a.assigned, a.summary().state}, []any{[]int32{}, "NotReady"})
	},
	"streams protocol/a group has one topology": func(c *client) {
		topic := c.createTopic("topic", 2)[0].topic
		a, other := c.beater(true, "a", topic), c.counter("b", topic)
		a.topology.Epoch, other.topology.Epoch = 1, 1
		a.enter(2)
		c.expect(other.join(), kerr.InvalidRequest)
		other.topology.Epoch = 0
		c.ok(other.join())
		other.awaitStatus(staleTopology)
		other.topology.Subtopologies[1].StateChangelogTopics[0].NumPartitions = 2
		c.expect(other.join(), kerr.StreamsInvalidTopology)
		for _, name := range []string{"no spaces", "__consumer_offsets"} {
			a.topology.Subtopologies[0].SourceTopics = []string{name}
			c.expect(a.join(), kerr.StreamsInvalidTopology)
		}
	},
	"streams protocol/endpoints and shutdown": func(c *client) {
		topic := c.createTopic("topic", 2)[0].topic
		a, b := c.beater(true, "a", topic), c.beater(true, "b", topic)
		req := a.streamsRequest(0, []int32{})
		req.UserEndpoint = &kmsg.StreamsGroupHeartbeatRequestUserEndpoint{Host: "a.example", Port: 80}
		c.ok(a.exchange(req))
		req = a.await(2).streamsRequest(a.generation, nil)
		req.EndpointInformationEpoch = -1
		resp := a.exchange(req).(*kmsg.StreamsGroupHeartbeatResponse)
		entry := resp.PartitionsByUserEndpoint[0]
		served := entry.ActivePartitions[0]
		equal(c, []any{entry.UserEndpoint.Host, served.Topic, served.Partitions}, []any{"a.example", topic, []int32{0, 1}})
		req.EndpointInformationEpoch = resp.EndpointInformationEpoch
		equal(c, a.exchange(req).(*kmsg.StreamsGroupHeartbeatResponse).PartitionsByUserEndpoint, nil)

		c.ok(b.join())
		req = b.streamsRequest(-1, nil)
		req.ShutdownApplication = true
		c.ok(b.exchange(req))
		a.awaitStatus(shutDown)
	},
}

// managedRights is one of the cases about ACLs.
func managedRights(c, user *client) {
	topic := c.createTopic("topic", 2)[0].topic
	consumer, counter := c.beater(false, "a", topic), c.counter("b", topic)
	to := groupOf(consumer.group)
	c.needs(user, to, consumer.request(0, []int32{}), "read group group", "describe topic topic")
	description := &kmsg.ConsumerGroupDescribeRequest{Groups: []string{consumer.group}}
	c.needs(user, to, description, "describe group group", "describe topic topic")
	c.ok(consumer.beat(-1, nil))

	// A regular expression finds only what its author may see.
	c.createTopic("topic-unseen", 1)
	c.grant("allow read group group")
	c.grant("allow describe topic topic")
	consumer.client = user
	req := consumer.consumerRequest(0, []int32{})
	req.SubscribedTopicNames, req.SubscribedTopicRegex = nil, new(regexp.QuoteMeta(topic)+".*")
	c.ok(consumer.exchange(req))
	equal(c, consumer.assigned, []int32{0, 1})
	c.ok(consumer.beat(-1, nil))
	c.ok(c.send(to, consumer.deleteGroupRequest()))

	// Internal topics are created under the member's own rights.
	counter.client = user
	c.expect(counter.join(), kerr.TopicAuthorizationFailed)
	c.grant("allow describe topic repartition")
	c.grant("allow describe topic changelog")
	c.ok(counter.join())
	c.ok(counter.acknowledge())
	// A new group also says that it waits for more members, for a while.
	c.until("only the missing topics to be reported", func() bool {
		c.ok(counter.acknowledge())
		return slices.Equal(counter.statuses, []int8{missingInternalTopics})
	})
	c.grant("allow create cluster")
	counter.await(2)
}

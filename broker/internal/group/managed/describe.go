package managed

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// consumerMemberType tells a member of the consumer protocol from a classic one.
const consumerMemberType = 1

// DescribeConsumers describes a consumer group, but for its id.
func (g *Group) DescribeConsumers() kmsg.ConsumerGroupDescribeResponseGroup {
	names := map[[16]byte]string{}
	for _, name := range g.cfg.Topics.Names() {
		topic, _ := g.cfg.Topics.Find(name)
		names[topic.ID] = name
	}
	partitions := func(list units) (shown kmsg.Assignment) {
		list.bySource(false, func(source string, indexes []int32) {
			if name, exists := names[topicID(source)]; exists {
				shown.TopicPartitions = append(shown.TopicPartitions,
					kmsg.AssignmentTopicPartition{TopicID: topicID(source), Topic: name, Partitions: indexes})
			}
		})
		return shown
	}
	described := kmsg.NewConsumerGroupDescribeResponseGroup()
	described.State, described.AssignorName = g.State(), g.assignor()
	described.Epoch, described.AssignmentEpoch = g.epoch, g.targetEpoch
	for _, m := range g.members {
		described.Members = append(described.Members, kmsg.ConsumerGroupDescribeResponseGroupMember{
			MemberID: m.id, MemberEpoch: m.epoch, MemberType: consumerMemberType,
			InstanceID: optional(m.instanceID), RackID: optional(m.rackID), ClientID: m.clientID, ClientHost: m.clientHost,
			SubscribedTopics: m.named, SubscribedTopicRegex: new(m.regex),
			Assignment: partitions(m.assigned.with(m.revoking).units()), TargetAssignment: partitions(m.target),
		})
	}
	return described
}

// DescribeStreams describes a Streams group, but for its id.
func (g *Group) DescribeStreams() kmsg.StreamsGroupDescribeResponseGroup {
	described := kmsg.NewStreamsGroupDescribeResponseGroup()
	described.State, described.Epoch, described.AssignmentEpoch = g.State(), g.epoch, g.targetEpoch
	described.Topology = g.describeTopology()
	tasks := func(list units) kmsg.StreamsAssignment {
		return kmsg.StreamsAssignment{ActiveTasks: taskIDs(list, false), StandbyTasks: taskIDs(list, true)}
	}
	for _, m := range g.members {
		shown := kmsg.StreamsGroupDescribeResponseGroupMember{
			MemberID: m.id, MemberEpoch: m.epoch, TopologyEpoch: m.topologyEpoch, ProcessID: m.processID,
			InstanceID: optional(m.instanceID), RackID: optional(m.rackID), ClientID: m.clientID, ClientHost: m.clientHost,
			Assignment: tasks(m.assigned.units()), TargetAssignment: tasks(m.target),
		}
		if at := m.endpoint; at.set {
			shown.UserEndpoint = &kmsg.StreamsGroupDescribeResponseGroupMemberUserEndpoint{Host: at.host, Port: at.port}
		}
		for _, t := range m.tags {
			shown.ClientTags = append(shown.ClientTags,
				kmsg.StreamsGroupDescribeResponseGroupMemberClientTag{Key: t.key, Value: t.value})
		}
		described.Members = append(described.Members, shown)
	}
	return described
}

// describeTopology shows the derived partition counts once the topics have them.
func (g *Group) describeTopology() *kmsg.StreamsGroupDescribeResponseGroupTopology {
	counted := func(topics []kmsg.TopicInfo) []kmsg.TopicInfo {
		if g.layout.obstacle != nil {
			return topics
		}
		topics = slices.Clone(topics)
		for i := range topics {
			topics[i].NumPartitions = g.layout.counts[topics[i].Topic]
		}
		return topics
	}
	shown := &kmsg.StreamsGroupDescribeResponseGroupTopology{
		Epoch: g.topology.Epoch, Subtopologies: []kmsg.StreamsGroupDescribeResponseGroupTopologySubtopology{},
	}
	for _, sub := range g.topology.Subtopologies {
		shown.Subtopologies = append(shown.Subtopologies, kmsg.StreamsGroupDescribeResponseGroupTopologySubtopology{
			SubtopologyID: sub.SubtopologyID, SourceTopics: sub.SourceTopics, RepartitionSinkTopics: sub.RepartitionSinkTopics,
			StateChangelogTopics:    counted(sub.StateChangelogTopics),
			RepartitionSourceTopics: counted(sub.RepartitionSourceTopics),
		})
	}
	return shown
}

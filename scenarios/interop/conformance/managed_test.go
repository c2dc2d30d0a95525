package conformance

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type topology = kmsg.StreamsGroupHeartbeatRequestTopology

// beater is a member of a consumer or Streams group that reads one topic. Its
// generation is its member epoch.
type beater struct {
	*member
	// topology is nil in the consumer protocol.
	topology *topology
	topicID  [16]byte
	// assigned is what it was last told: partitions, or tasks of subtopology 0.
	assigned []int32
	statuses []int8
}

func (c *client) beater(streams bool, id, topic string) *beater {
	b := &beater{member: c.consumer(topic), topicID: c.metadata(topic).Topics[0].TopicID, assigned: []int32{}}
	b.id, b.generation = id, 0
	if streams {
		b.topology = &topology{Subtopologies: []kmsg.StreamsGroupHeartbeatRequestTopologySubtopology{
			{SubtopologyID: "0", SourceTopics: []string{topic}},
		}}
	}
	return b
}

// request leaves out what it owns if that is nil.
func (b *beater) request(epoch int32, owned []int32) kmsg.Request {
	if b.topology != nil {
		return b.streamsRequest(epoch, owned)
	}
	return b.consumerRequest(epoch, owned)
}

func (b *beater) consumerRequest(epoch int32, owned []int32) *kmsg.ConsumerGroupHeartbeatRequest {
	req := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	req.Version, req.Group, req.MemberID, req.InstanceID, req.MemberEpoch = 1, b.group, b.id, b.instance, epoch
	if epoch == 0 {
		req.RebalanceTimeoutMillis, req.SubscribedTopicNames, req.ServerAssignor = b.session, b.topics, new("range")
	}
	if owned != nil {
		req.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	}
	if len(owned) > 0 {
		req.Topics = append(req.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: b.topicID, Partitions: owned})
	}
	return req
}

func (b *beater) streamsRequest(epoch int32, owned []int32) *kmsg.StreamsGroupHeartbeatRequest {
	req := kmsg.NewPtrStreamsGroupHeartbeatRequest()
	req.Group, req.MemberID, req.InstanceID, req.MemberEpoch = b.group, b.id, b.instance, epoch
	if epoch == 0 {
		req.RebalanceTimeoutMillis, req.Topology, req.ProcessID = b.session, b.topology, &b.id
	}
	if owned != nil {
		req.ActiveTasks, req.StandbyTasks, req.WarmupTasks = []kmsg.TaskIDs{}, []kmsg.TaskIDs{}, []kmsg.TaskIDs{}
	}
	if len(owned) > 0 {
		req.ActiveTasks = append(req.ActiveTasks, kmsg.TaskIDs{SubtopologyID: "0", Partitions: owned})
	}
	return req
}

// exchange sends a heartbeat, and takes in a successful answer.
func (b *beater) exchange(req kmsg.Request) kmsg.Response {
	answer := b.send(groupOf(b.group), req)
	if errorIn(answer) != nil {
		return answer
	}
	switch resp := answer.(type) {
	case *kmsg.ConsumerGroupHeartbeatResponse:
		b.generation = resp.MemberEpoch
		if resp.Assignment != nil {
			b.assigned = []int32{}
			for _, topic := range resp.Assignment.Topics {
				b.assigned = append(b.assigned, topic.Partitions...)
			}
		}
	case *kmsg.StreamsGroupHeartbeatResponse:
		b.generation, b.statuses = resp.MemberEpoch, nil
		for _, status := range resp.Status {
			b.statuses = append(b.statuses, status.StatusCode)
		}
		if resp.ActiveTasks != nil {
			b.assigned = []int32{}
		}
		for _, tasks := range resp.ActiveTasks {
			if tasks.SubtopologyID == "0" {
				b.assigned = append(b.assigned, tasks.Partitions...)
			}
		}
	}
	slices.Sort(b.assigned)
	return answer
}

func (b *beater) beat(epoch int32, owned []int32) kmsg.Response {
	return b.exchange(b.request(epoch, owned))
}

func (b *beater) join() kmsg.Response { return b.beat(0, []int32{}) }

// acknowledge says that it owns exactly what it was last told.
func (b *beater) acknowledge() kmsg.Response { return b.beat(b.generation, b.assigned) }

// await acknowledges until it has so many partitions.
func (b *beater) await(partitions int) *beater {
	b.until(fmt.Sprint(b.id, " to have ", partitions, " partitions"), func() bool {
		b.ok(b.acknowledge())
		return len(b.assigned) == partitions
	})
	return b
}

func (b *beater) enter(partitions int) *beater {
	b.ok(b.join())
	return b.await(partitions)
}

func (b *beater) commitAt(epoch, index int32) kmsg.Response {
	req := b.commitRequest(partition{b.topics[0], index}, 1)
	req.Version, req.Generation = 9, epoch
	return b.send(groupOf(b.group), req)
}

func (b *beater) fetchAt(epoch int32) kmsg.Response {
	return b.send(groupOf(b.group), &kmsg.OffsetFetchRequest{
		Version: 9, Groups: []kmsg.OffsetFetchRequestGroup{{Group: b.group, MemberID: &b.id, MemberEpoch: epoch}},
	})
}

// summary is the group's description, with each member's epoch and the sizes of its assignment and target.
type summary struct {
	err                    *kerr.Error
	state                  string
	epoch, assignmentEpoch int32
	members                []string
}

func (b *beater) summary() (s summary) {
	add := func(id string, epoch int32, assigned, target int) {
		s.members = append(s.members, fmt.Sprintf("%s@%d:%d/%d", id, epoch, assigned, target))
		slices.Sort(s.members)
	}
	if b.topology == nil {
		req := &kmsg.ConsumerGroupDescribeRequest{Version: 1, Groups: []string{b.group}}
		g := ask[*kmsg.ConsumerGroupDescribeResponse](b.client, groupOf(b.group), req).Groups[0]
		s = summary{err: errorIn(g), state: g.State, epoch: g.Epoch, assignmentEpoch: g.AssignmentEpoch}
		size := func(a kmsg.Assignment) (n int) {
			for _, topic := range a.TopicPartitions {
				n += len(topic.Partitions)
			}
			return n
		}
		for _, m := range g.Members {
			add(m.MemberID, m.MemberEpoch, size(m.Assignment), size(m.TargetAssignment))
		}
		return s
	}
	g := b.describeStreams()
	s = summary{err: errorIn(g), state: g.State, epoch: g.Epoch, assignmentEpoch: g.AssignmentEpoch}
	size := func(a kmsg.StreamsAssignment) (n int) {
		for _, tasks := range a.ActiveTasks {
			n += len(tasks.Partitions)
		}
		return n
	}
	for _, m := range g.Members {
		add(m.MemberID, m.MemberEpoch, size(m.Assignment), size(m.TargetAssignment))
	}
	return s
}

func (b *beater) describeStreams() kmsg.StreamsGroupDescribeResponseGroup {
	req := &kmsg.StreamsGroupDescribeRequest{Groups: []string{b.group}}
	return ask[*kmsg.StreamsGroupDescribeResponse](b.client, groupOf(b.group), req).Groups[0]
}

package client

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// GroupProtocol is how a group shares out its partitions.
type GroupProtocol string

// The protocols, under the names of Kafka's group.protocol.
const (
	// ClassicProtocol has one of the members make the assignment.
	ClassicProtocol GroupProtocol = "classic"
	// ConsumerProtocol has the broker assign partitions (KIP-848).
	ConsumerProtocol GroupProtocol = "consumer"
	// StreamsProtocol has the broker assign the tasks of a topology (KIP-1071).
	StreamsProtocol GroupProtocol = "streams"
)

// Subtopology is one stage of a Streams application. It has a task for each
// partition of its first input, and that partition stands for the task.
type Subtopology struct {
	// Inputs are partitioned alike.
	Inputs []string
	// Outputs that another subtopology reads are repartition topics.
	Outputs []string
	// Changelogs are created by the broker if they do not exist.
	Changelogs []string
}

// newDialect returns nil for the classic protocol.
func newDialect(m *Member) dialect {
	switch m.cfg.Protocol {
	case ConsumerProtocol:
		return &consumerDialect{Member: m}
	case StreamsProtocol:
		return streamsDialect{m}
	default:
		return nil
	}
}

// eachSource calls add for each run of holdings that have one source and the given role.
func eachSource(held []holding, standby bool, add func(source string, indexes []int32)) {
	var partitions []Partition
	for _, s := range held {
		if s.standby == standby {
			partitions = append(partitions, Partition{s.source, s.index})
		}
	}
	byTopic(partitions, add)
}

func appendHoldings(held []holding, source string, indexes []int32, standby bool) []holding {
	for _, index := range indexes {
		held = append(held, holding{source, index, standby})
	}
	return held
}

// newBeatAnswer has no assignment yet.
func newBeatAnswer(b beat, code int16, epoch, intervalMillis int32) (beatAnswer, error) {
	if err := kerr.ErrorForCode(code); err != nil {
		return beatAnswer{}, err
	}
	if b.epoch >= joinEpoch && (epoch <= joinEpoch || intervalMillis <= 0) {
		return beatAnswer{}, fmt.Errorf("%w to a heartbeat: epoch %d, interval %d ms", ErrMalformed, epoch, intervalMillis)
	}
	return beatAnswer{epoch: epoch, interval: time.Duration(intervalMillis) * time.Millisecond}, nil
}

type consumerDialect struct {
	*Member
	// names has the group's topics by id.
	names map[string]string
}

func (d *consumerDialect) topics() (names []string) {
	byTopic(d.cfg.Partitions, func(topic string, _ []int32) { names = append(names, topic) })
	return names
}

func (d *consumerDialect) learnNames(address string) error {
	req := &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{}}
	for _, name := range d.topics() {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	resp, err := ask[*kmsg.MetadataResponse](d.c, address, req, 0)
	if err != nil {
		return err
	}
	names := map[string]string{}
	for _, topic := range resp.Topics {
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
			return err
		}
		if topic.Topic != nil {
			names[string(topic.TopicID[:])] = *topic.Topic
		}
	}
	d.names = names
	return nil
}

func (d *consumerDialect) send(address string, b beat) (beatAnswer, error) {
	if d.names == nil {
		if err := d.learnNames(address); err != nil {
			return beatAnswer{}, err
		}
	}
	resp, err := ask[*kmsg.ConsumerGroupHeartbeatResponse](d.c, address, d.request(b), 0)
	if err != nil {
		return beatAnswer{}, err
	}
	answer, err := newBeatAnswer(b, resp.ErrorCode, resp.MemberEpoch, resp.HeartbeatIntervalMillis)
	if resp.Assignment != nil {
		answer.assigned = []holding{}
		for _, topic := range resp.Assignment.Topics {
			answer.assigned = appendHoldings(answer.assigned, string(topic.TopicID[:]), topic.Partitions, false)
		}
	}
	return answer, err
}

func (d *consumerDialect) request(b beat) *kmsg.ConsumerGroupHeartbeatRequest {
	req := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	req.Version, req.Group, req.InstanceID = 1, d.Group, d.InstanceID
	req.MemberID, req.MemberEpoch = b.memberID, b.epoch
	if b.full {
		req.RebalanceTimeoutMillis = millis(d.cfg.RebalanceTimeout)
		if d.cfg.Regex == "" {
			req.SubscribedTopicNames = d.topics()
		} else {
			req.SubscribedTopicRegex = &d.cfg.Regex
		}
		if d.cfg.BrokerAssignor != "" {
			req.ServerAssignor = &d.cfg.BrokerAssignor
		}
	}
	if b.owned != nil {
		req.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	}
	eachSource(b.owned, false, func(source string, indexes []int32) {
		req.Topics = append(req.Topics,
			kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: [16]byte([]byte(source)), Partitions: indexes})
	})
	return req
}

func (d *consumerDialect) partition(s holding) (Partition, bool) {
	p := Partition{d.names[s.source], s.index}
	return p, slices.Contains(d.cfg.Partitions, p)
}

type streamsDialect struct{ *Member }

func (d streamsDialect) send(address string, b beat) (beatAnswer, error) {
	resp, err := ask[*kmsg.StreamsGroupHeartbeatResponse](d.c, address, d.request(b), 0)
	if err != nil {
		return beatAnswer{}, err
	}
	answer, err := newBeatAnswer(b, resp.ErrorCode, resp.MemberEpoch, resp.HeartbeatIntervalMillis)
	if resp.ActiveTasks != nil {
		answer.assigned = []holding{}
	}
	for _, tasks := range resp.ActiveTasks {
		answer.assigned = appendHoldings(answer.assigned, tasks.SubtopologyID, tasks.Partitions, false)
	}
	for _, tasks := range resp.StandbyTasks {
		answer.assigned = appendHoldings(answer.assigned, tasks.SubtopologyID, tasks.Partitions, true)
	}
	return answer, err
}

func (d streamsDialect) request(b beat) *kmsg.StreamsGroupHeartbeatRequest {
	req := kmsg.NewPtrStreamsGroupHeartbeatRequest()
	req.Group, req.InstanceID, req.MemberID, req.MemberEpoch = d.Group, d.InstanceID, b.memberID, b.epoch
	if b.epoch == joinEpoch {
		req.RebalanceTimeoutMillis, req.Topology = millis(d.cfg.RebalanceTimeout), d.topology()
		req.ProcessID = &b.memberID
		if d.cfg.ProcessID != "" {
			req.ProcessID = &d.cfg.ProcessID
		}
	}
	tasks := func(standby bool) []kmsg.TaskIDs {
		lists := []kmsg.TaskIDs{}
		eachSource(b.owned, standby, func(source string, indexes []int32) {
			lists = append(lists, kmsg.TaskIDs{SubtopologyID: source, Partitions: indexes})
		})
		return lists
	}
	if b.owned != nil {
		req.ActiveTasks, req.StandbyTasks, req.WarmupTasks = tasks(false), tasks(true), []kmsg.TaskIDs{}
	}
	return req
}

func (d streamsDialect) topology() *kmsg.StreamsGroupHeartbeatRequestTopology {
	var read, written []string
	for _, stage := range d.cfg.Topology {
		read, written = append(read, stage.Inputs...), append(written, stage.Outputs...)
	}
	topology := &kmsg.StreamsGroupHeartbeatRequestTopology{}
	for i, stage := range d.cfg.Topology {
		sub := kmsg.StreamsGroupHeartbeatRequestTopologySubtopology{SubtopologyID: strconv.Itoa(i)}
		var together kmsg.StreamsGroupHeartbeatRequestTopologySubtopologyCopartitionGroup
		for _, name := range stage.Inputs {
			if slices.Contains(written, name) {
				together.RepartitionSourceTopics = append(together.RepartitionSourceTopics, int16(len(sub.RepartitionSourceTopics)))
				sub.RepartitionSourceTopics = append(sub.RepartitionSourceTopics, kmsg.TopicInfo{Topic: name})
			} else {
				together.SourceTopics = append(together.SourceTopics, int16(len(sub.SourceTopics)))
				sub.SourceTopics = append(sub.SourceTopics, name)
			}
		}
		sub.CopartitionGroups = append(sub.CopartitionGroups, together)
		for _, name := range stage.Outputs {
			if slices.Contains(read, name) {
				sub.RepartitionSinkTopics = append(sub.RepartitionSinkTopics, name)
			}
		}
		for _, name := range stage.Changelogs {
			compacted := []kmsg.TopicInfoConfig{{Key: "cleanup.policy", Value: "compact"}}
			sub.StateChangelogTopics = append(sub.StateChangelogTopics, kmsg.TopicInfo{Topic: name, Configs: compacted})
		}
		topology.Subtopologies = append(topology.Subtopologies, sub)
	}
	return topology
}

func (d streamsDialect) partition(s holding) (Partition, bool) {
	i, err := strconv.Atoi(s.source)
	if s.standby || err != nil || i < 0 || i >= len(d.cfg.Topology) {
		return Partition{}, false
	}
	p := Partition{d.cfg.Topology[i].Inputs[0], s.index}
	return p, slices.Contains(d.cfg.Partitions, p)
}

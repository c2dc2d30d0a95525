package answers

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// metadata remembers what the nodes have told their clients, so that a stale one can say it again.
type metadata struct {
	// created is when each topic was first asked for.
	created map[string]time.Duration
	leaders map[partition][]leadership
	brokers map[int32]kmsg.MetadataResponseBroker
}

// partition has its topic's id, where the version gives one, since a name can be used again.
type partition struct {
	topic string
	id    [16]byte
	index int32
}

type leadership struct {
	since       time.Duration
	node, epoch int32
}

func newMetadata() metadata {
	return metadata{
		created: map[string]time.Duration{}, leaders: map[partition][]leadership{},
		brokers: map[int32]kmsg.MetadataResponseBroker{},
	}
}

func (m metadata) creating(request *kmsg.CreateTopicsRequest, now time.Duration) {
	for _, topic := range request.Topics {
		if _, known := m.created[topic.Topic]; !known {
			m.created[topic.Topic] = now
		}
	}
}

func (m metadata) learn(response *kmsg.MetadataResponse, now time.Duration) {
	for _, broker := range response.Brokers {
		m.brokers[broker.NodeID] = broker
	}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			if topic.Topic == nil || p.Leader < 0 {
				continue
			}
			name := partition{*topic.Topic, topic.TopicID, p.Partition}
			past := m.leaders[name]
			if n := len(past); n == 0 || past[n-1].node != p.Leader || past[n-1].epoch != p.LeaderEpoch {
				m.leaders[name] = append(past, leadership{now, p.Leader, p.LeaderEpoch})
			}
		}
	}
}

// turnBack hides the topics that were created since a time, and names the leaders that were known then.
func (m metadata) turnBack(response *kmsg.MetadataResponse, to time.Duration) {
	for i := range response.Topics {
		topic := &response.Topics[i]
		if topic.Topic == nil || topic.ErrorCode != 0 {
			continue
		}
		if created, known := m.created[*topic.Topic]; known && created >= to {
			hide(topic)
		}
		for j := range topic.Partitions {
			p := &topic.Partitions[j]
			for _, old := range m.leaders[partition{*topic.Topic, topic.TopicID, p.Partition}] {
				if old.since <= to {
					p.ErrorCode, p.Leader, p.LeaderEpoch = 0, old.node, old.epoch
				}
			}
			m.list(response, p.Leader)
		}
	}
}

// list makes sure that the response says where a node is, although it may have died since.
func (m metadata) list(response *kmsg.MetadataResponse, node int32) {
	broker, known := m.brokers[node]
	isIt := func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == node }
	if known && !slices.ContainsFunc(response.Brokers, isIt) {
		response.Brokers = append(response.Brokers, broker)
	}
}

func hide(topic *kmsg.MetadataResponseTopic) {
	topic.ErrorCode, topic.TopicID, topic.Partitions = kerr.UnknownTopicOrPartition.Code, [16]byte{}, nil
}

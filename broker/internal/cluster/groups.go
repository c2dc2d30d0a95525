package cluster

import (
	"github.com/oncesim/oncesim/broker/internal/group"
	"github.com/oncesim/oncesim/broker/internal/group/managed"
)

func (n *Node) groupConfig(r *Replica) group.Config {
	return group.Config{
		MinSessionTimeout:     n.Config.MinSessionTimeout,
		InitialRebalanceDelay: n.Config.InitialRebalanceDelay,
		OffsetsRetention:      n.Config.OffsetsRetention,
		Reads:                 r.Group,
		Managed: managed.Config{
			SessionTimeout:    n.Config.GroupSessionTimeout,
			HeartbeatInterval: n.Config.GroupHeartbeatInterval,
			InitialDelay:      n.Config.InitialRebalanceDelay,
			Standbys:          n.Config.StandbyReplicas,
			MaxBytes:          n.Config.GroupBytes,
			Topics:            groupTopics{n},
		},
	}
}

// groupTopics is the node's metadata as group coordinators read it.
type groupTopics struct{ node *Node }

func (t groupTopics) Find(name string) (managed.Topic, bool) {
	topic := t.node.Metadata.Topic(name)
	if topic == nil {
		return managed.Topic{}, false
	}
	return managed.Topic{ID: topic.ID, Partitions: int32(len(topic.Partitions))}, true
}

func (t groupTopics) Names() []string {
	var names []string
	for _, topic := range t.node.Metadata.Topics() {
		names = append(names, topic.Name)
	}
	return names
}

func (t groupTopics) Version() uint64 { return t.node.Metadata.TopicsVersion() }

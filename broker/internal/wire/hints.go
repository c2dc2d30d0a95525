package wire

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	firstHintedProduce = 10
	firstHintedFetch   = 16
)

// leaderHint is where a client that was refused with errorCode should go, if this node can tell.
func (c *connection) leaderHint(topic string, index int32, errorCode int16) (node, epoch int32, ok bool) {
	fenced := errorCode == kerr.FencedLeaderEpoch.Code
	if !fenced && errorCode != kerr.NotLeaderForPartition.Code || c.rulesUnknown {
		return 0, 0, false
	}
	r := c.node.Replica(topic, index)
	if r == nil {
		return 0, 0, false
	}
	leader := r.Group.Leadership()
	// A client follows a hint without a pause, so one that leads back here would make it spin.
	return leader.Node, int32(leader.Term), leader.Node != 0 && (fenced || leader.Node != c.node.Config.NodeID)
}

func (c *connection) hintProduceLeaders(response *kmsg.ProduceResponse) {
	var nodes []int32
	for _, topic := range response.Topics {
		for i := range topic.Partitions {
			answer := &topic.Partitions[i]
			if node, epoch, ok := c.leaderHint(topic.Topic, answer.Partition, answer.ErrorCode); ok {
				answer.CurrentLeader.LeaderID, answer.CurrentLeader.LeaderEpoch = node, epoch
				nodes = append(nodes, node)
			}
		}
	}
	slices.Sort(nodes)
	for _, node := range slices.Compact(nodes) {
		at := c.node.Endpoints[node-1]
		named := kmsg.ProduceResponseBroker{NodeID: node, Host: at.Host, Port: at.Port}
		response.Brokers = append(response.Brokers, named)
	}
}

func (c *connection) hintFetchLeaders(response *kmsg.FetchResponse) {
	var nodes []int32
	for _, answers := range response.Topics {
		topic := c.node.Metadata.TopicByID(answers.TopicID)
		if topic == nil {
			continue
		}
		for i := range answers.Partitions {
			answer := &answers.Partitions[i]
			if node, epoch, ok := c.leaderHint(topic.Name, answer.Partition, answer.ErrorCode); ok {
				answer.CurrentLeader.LeaderID, answer.CurrentLeader.LeaderEpoch = node, epoch
				nodes = append(nodes, node)
			}
		}
	}
	slices.Sort(nodes)
	for _, node := range slices.Compact(nodes) {
		at := c.node.Endpoints[node-1]
		response.Brokers = append(response.Brokers, kmsg.FetchResponseBroker{NodeID: node, Host: at.Host, Port: at.Port})
	}
}

package requests

import (
	"encoding/base64"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/model"
)

func consumerHeartbeat(q *kmsg.ConsumerGroupHeartbeatRequest) []model.Op {
	asked := member(model.ConsumerGroupHeartbeat, q.MemberID, q.InstanceID, q.MemberEpoch)
	if q.Topics != nil {
		asked.Owned = []model.Share{}
	}
	for _, t := range q.Topics {
		asked.Owned = appendPartitions(asked.Owned, t.TopicID, t.Partitions)
	}
	return ofGroup(q.Group, asked)
}

func consumerAnswer(r *kmsg.ConsumerGroupHeartbeatResponse) model.Answer {
	answer := model.Answer{Member: text(r.MemberID), Generation: r.MemberEpoch}
	if r.Assignment != nil {
		answer.Assigned = []model.Share{}
		for _, t := range r.Assignment.Topics {
			answer.Assigned = appendPartitions(answer.Assigned, t.TopicID, t.Partitions)
		}
	}
	return answer
}

func appendPartitions(shares []model.Share, topic [16]byte, partitions []int32) []model.Share {
	id := base64.RawURLEncoding.EncodeToString(topic[:])
	for _, index := range partitions {
		shares = append(shares, model.Share{TopicID: id, Partition: index})
	}
	return shares
}

func streamsHeartbeat(q *kmsg.StreamsGroupHeartbeatRequest) []model.Op {
	asked := member(model.StreamsGroupHeartbeat, q.MemberID, q.InstanceID, q.MemberEpoch)
	asked.Owned = tasks(q.ActiveTasks)
	return ofGroup(q.Group, asked)
}

func streamsAnswer(r *kmsg.StreamsGroupHeartbeatResponse) model.Answer {
	return model.Answer{Member: r.MemberID, Generation: r.MemberEpoch, Assigned: tasks(r.ActiveTasks)}
}

// tasks keeps a list that was left out apart from an empty one.
func tasks(lists []kmsg.TaskIDs) []model.Share {
	if lists == nil {
		return nil
	}
	shares := []model.Share{}
	for _, list := range lists {
		for _, index := range list.Partitions {
			shares = append(shares, model.Share{Subtopology: list.SubtopologyID, Partition: index})
		}
	}
	return shares
}

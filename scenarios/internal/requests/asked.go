package requests

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/model"
)

// parts returns the operations that a request makes. Those that name nothing, which a broker refuses for that alone,
// are left out.
func (r Route) parts(request kmsg.Request) []model.Op {
	switch q := request.(type) {
	case *kmsg.ProduceRequest:
		return r.batches(q)
	case *kmsg.InitProducerIDRequest:
		asked := model.Asked{API: model.InitProducerID, TimeoutMs: q.TransactionTimeoutMillis}
		if q.Version >= 3 && q.ProducerID >= 0 {
			asked.Producer = producer(q.ProducerID, q.ProducerEpoch)
		}
		return ofTransaction(text(q.TransactionalID), "", asked)
	case *kmsg.AddPartitionsToTxnRequest:
		asked := model.Asked{API: model.AddPartitionsToTxn, Producer: producer(q.ProducerID, q.ProducerEpoch)}
		for _, t := range q.Topics {
			for _, index := range t.Partitions {
				asked.Partitions = append(asked.Partitions, model.TopicPartition{Topic: t.Topic, Partition: index})
			}
		}
		return ofTransaction(q.TransactionalID, "", asked)
	case *kmsg.AddOffsetsToTxnRequest:
		asked := model.Asked{API: model.AddOffsetsToTxn, Producer: producer(q.ProducerID, q.ProducerEpoch)}
		return ofTransaction(q.TransactionalID, q.Group, asked)
	case *kmsg.EndTxnRequest:
		asked := model.Asked{API: model.EndTxn, Producer: producer(q.ProducerID, q.ProducerEpoch), Commit: q.Commit}
		return ofTransaction(q.TransactionalID, "", asked)
	case *kmsg.TxnOffsetCommitRequest:
		asked := member(model.TxnOffsetCommit, q.MemberID, q.InstanceID, q.Generation)
		asked.Producer = producer(q.ProducerID, q.ProducerEpoch)
		return ofTransaction(q.TransactionalID, q.Group, asked)
	case *kmsg.OffsetCommitRequest:
		return ofGroup(q.Group, member(model.OffsetCommit, q.MemberID, q.InstanceID, q.Generation))
	case *kmsg.JoinGroupRequest:
		asked := member(model.JoinGroup, q.MemberID, q.InstanceID, 0)
		asked.TimeoutMs, asked.RebalanceTimeoutMs = q.SessionTimeoutMillis, q.RebalanceTimeoutMillis
		return ofGroup(q.Group, asked)
	case *kmsg.SyncGroupRequest:
		return ofGroup(q.Group, member(model.SyncGroup, q.MemberID, q.InstanceID, q.Generation))
	case *kmsg.HeartbeatRequest:
		return ofGroup(q.Group, member(model.Heartbeat, q.MemberID, q.InstanceID, q.Generation))
	case *kmsg.ConsumerGroupHeartbeatRequest:
		return consumerHeartbeat(q)
	case *kmsg.StreamsGroupHeartbeatRequest:
		return streamsHeartbeat(q)
	case *kmsg.LeaveGroupRequest:
		return leavers(q)
	case *kmsg.DeleteTopicsRequest:
		return r.deletions(q)
	}
	return nil
}

// TransactionalID returns that of a client's request, or "" if it has none.
func TransactionalID(request kmsg.Request) string {
	switch q := request.(type) {
	case *kmsg.ProduceRequest:
		return text(q.TransactionID)
	case *kmsg.InitProducerIDRequest:
		return text(q.TransactionalID)
	case *kmsg.AddPartitionsToTxnRequest:
		return q.TransactionalID
	case *kmsg.AddOffsetsToTxnRequest:
		return q.TransactionalID
	case *kmsg.TxnOffsetCommitRequest:
		return q.TransactionalID
	case *kmsg.EndTxnRequest:
		return q.TransactionalID
	}
	return ""
}

func producer(id int64, epoch int16) *model.Producer { return &model.Producer{ID: id, Epoch: epoch} }

func text(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

func member(api model.API, id string, instance *string, generation int32) model.Asked {
	return model.Asked{API: api, Member: id, Instance: text(instance), Generation: generation}
}

func ofTransaction(id, group string, asked model.Asked) []model.Op {
	if id == "" {
		return nil
	}
	return []model.Op{{TransactionalID: id, Group: group, Asked: &asked}}
}

func ofGroup(group string, asked model.Asked) []model.Op {
	if group == "" {
		return nil
	}
	return []model.Op{{Group: group, Asked: &asked}}
}

func (r Route) batches(q *kmsg.ProduceRequest) (ops []model.Op) {
	for _, t := range q.Topics {
		topic := r.topic(t.Topic, t.TopicID)
		for _, part := range t.Partitions {
			var batch kmsg.RecordBatch
			readable := batch.ReadFrom(part.Records) == nil && batch.NumRecords > 0
			if !readable || batch.ProducerID < 0 || topic == "" || part.Partition < 0 {
				continue
			}
			ops = append(ops, model.Op{
				TransactionalID: text(q.TransactionID), Topic: topic, Partition: part.Partition,
				Asked: &model.Asked{
					API: model.Produce, Producer: producer(batch.ProducerID, batch.ProducerEpoch),
					Sequence: batch.FirstSequence, Count: batch.NumRecords,
				},
			})
		}
	}
	return ops
}

func leavers(q *kmsg.LeaveGroupRequest) (ops []model.Op) {
	const firstWithMembers = 3
	if q.Version < firstWithMembers {
		return ofGroup(q.Group, member(model.LeaveGroup, q.MemberID, nil, 0))
	}
	for _, m := range q.Members {
		ops = append(ops, ofGroup(q.Group, member(model.LeaveGroup, m.MemberID, m.InstanceID, 0))...)
	}
	return ops
}

func (r Route) deletions(q *kmsg.DeleteTopicsRequest) (ops []model.Op) {
	names := slices.Clone(q.TopicNames)
	for _, t := range q.Topics {
		names = append(names, r.topic(text(t.Topic), t.TopicID))
	}
	for _, name := range names {
		if name != "" {
			ops = append(ops, model.Op{Topic: name, Asked: &model.Asked{API: model.DeleteTopics}})
		}
	}
	return ops
}

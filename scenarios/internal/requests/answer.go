package requests

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/model"
)

// answerTo finds in a response what a success gives op, and op's error codes.
func (p *Pending) answerTo(op *model.Op, response kmsg.Response) (model.Answer, []int16) {
	var answer model.Answer
	switch r := response.(type) {
	case *kmsg.ProduceResponse:
		for _, t := range r.Topics {
			for _, part := range t.Partitions {
				if p.topic(t.Topic, t.TopicID) == op.Topic && part.Partition == op.Partition {
					return model.Answer{Offset: part.BaseOffset}, []int16{part.ErrorCode}
				}
			}
		}
	case *kmsg.DeleteTopicsResponse:
		for _, t := range r.Topics {
			if p.topic(text(t.Topic), t.TopicID) == op.Topic {
				return answer, []int16{t.ErrorCode}
			}
		}
	case *kmsg.LeaveGroupResponse:
		code := r.ErrorCode
		for _, m := range r.Members {
			if m.MemberID == op.Asked.Member && text(m.InstanceID) == op.Asked.Instance {
				code = cmp.Or(code, m.ErrorCode)
			}
		}
		return answer, []int16{code}
	case *kmsg.ConsumerGroupHeartbeatResponse:
		return consumerAnswer(r), []int16{r.ErrorCode}
	case *kmsg.StreamsGroupHeartbeatResponse:
		return streamsAnswer(r), []int16{r.ErrorCode}
	case *kmsg.InitProducerIDResponse:
		answer.Producer = producer(r.ProducerID, r.ProducerEpoch)
	case *kmsg.EndTxnResponse:
		if r.Version >= 5 && r.ProducerID >= 0 {
			answer.Producer = producer(r.ProducerID, r.ProducerEpoch)
		}
	case *kmsg.JoinGroupResponse:
		answer.Member, answer.Generation = r.MemberID, r.Generation
		for _, m := range r.Members {
			answer.Members = append(answer.Members, m.MemberID)
		}
	}
	return answer, Codes(response)
}

// Codes lists the error codes of a coordinator's response: one for each partition, or else one for the whole.
func Codes(response kmsg.Response) (codes []int16) {
	switch r := response.(type) {
	case *kmsg.InitProducerIDResponse:
		return []int16{r.ErrorCode}
	case *kmsg.AddOffsetsToTxnResponse:
		return []int16{r.ErrorCode}
	case *kmsg.EndTxnResponse:
		return []int16{r.ErrorCode}
	case *kmsg.JoinGroupResponse:
		return []int16{r.ErrorCode}
	case *kmsg.SyncGroupResponse:
		return []int16{r.ErrorCode}
	case *kmsg.HeartbeatResponse:
		return []int16{r.ErrorCode}
	case *kmsg.AddPartitionsToTxnResponse:
		for _, t := range r.Topics {
			for _, part := range t.Partitions {
				codes = append(codes, part.ErrorCode)
			}
		}
	case *kmsg.TxnOffsetCommitResponse:
		for _, t := range r.Topics {
			for _, part := range t.Partitions {
				codes = append(codes, part.ErrorCode)
			}
		}
	case *kmsg.OffsetCommitResponse:
		for _, t := range r.Topics {
			for _, part := range t.Partitions {
				codes = append(codes, part.ErrorCode)
			}
		}
	}
	return codes
}

func (p *Pending) recordOutOfRange(response *kmsg.FetchResponse) {
	for _, t := range response.Topics {
		topic := p.topic(t.Topic, t.TopicID)
		for _, part := range t.Partitions {
			if part.ErrorCode != kerr.OffsetOutOfRange.Code || topic == "" || part.Partition < 0 {
				continue
			}
			offset, asked := p.fetchOffset(topic, part.Partition)
			if !asked {
				continue
			}
			p.Recorder.Done(p.call, model.Op{
				Kind: model.Request, Client: p.Client, Topic: topic, Partition: part.Partition, Outcome: model.Failed,
				Asked:  &model.Asked{API: model.Fetch, Version: p.fetch.Version, Broker: p.Broker, Offset: offset},
				Answer: &model.Answer{Code: kerr.OffsetOutOfRange.Message},
			})
		}
	}
}

func (p *Pending) fetchOffset(topic string, partition int32) (offset int64, asked bool) {
	for _, t := range p.fetch.Topics {
		for _, part := range t.Partitions {
			if p.topic(t.Topic, t.TopicID) == topic && part.Partition == partition {
				return part.FetchOffset, true
			}
		}
	}
	return 0, false
}

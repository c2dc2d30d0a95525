package answers

import (
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const acksAll = -1

// suits reports whether Kafka can give this very request an error that it has for the API.
func suits(err *kerr.Error, request kmsg.Request) bool {
	version := request.GetVersion()
	switch r := request.(type) {
	case *kmsg.ProduceRequest:
		return suitsProduce(err, r)
	case *kmsg.FetchRequest:
		return suitsFetch(err, r)
	case *kmsg.ListOffsetsRequest:
		return suitsListOffsets(err, r)
	case *kmsg.OffsetForLeaderEpochRequest:
		return !concernsEpoch(err) || version >= 2
	case *kmsg.MetadataRequest:
		return len(r.Topics) > 0
	case *kmsg.InitProducerIDRequest:
		// Without a transactional id there is no coordinator, but producer ids can run short.
		return r.TransactionalID != nil || is(err, kerr.CoordinatorLoadInProgress)
	case *kmsg.AddPartitionsToTxnRequest:
		return version < 4 // later ones are for brokers
	case *kmsg.TxnOffsetCommitRequest:
		return !is(err, kerr.ConcurrentTransactions) || version >= 5
	case *kmsg.CreateTopicsRequest:
		return !is(err, kerr.ThrottlingQuotaExceeded) || version >= 6
	case *kmsg.DeleteTopicsRequest:
		return !is(err, kerr.ThrottlingQuotaExceeded) || version >= 5
	case *kmsg.CreatePartitionsRequest:
		return !is(err, kerr.ThrottlingQuotaExceeded) || version >= 3
	}
	return true
}

func is(err *kerr.Error, others ...*kerr.Error) bool { return slices.Contains(others, err) }

func concernsEpoch(err *kerr.Error) bool {
	return is(err, kerr.FencedLeaderEpoch, kerr.UnknownLeaderEpoch)
}

func suitsProduce(err *kerr.Error, r *kmsg.ProduceRequest) bool {
	switch {
	case r.Acks == 0:
		return false
	case is(err, kerr.NotEnoughReplicas, kerr.NotEnoughReplicasAfterAppend, kerr.RequestTimedOut):
		return r.Acks == acksAll
	case is(err, kerr.ConcurrentTransactions):
		return r.TransactionID != nil && r.Version >= 12
	}
	return !is(err, kerr.KafkaStorageError) || r.Version >= 4
}

func suitsFetch(err *kerr.Error, r *kmsg.FetchRequest) bool {
	switch {
	case len(r.Topics) == 0 || len(r.Topics[0].Partitions) == 0:
		return false // inside a session, a request may name no partition
	case concernsEpoch(err):
		return r.Version >= 9 && r.Topics[0].Partitions[0].CurrentLeaderEpoch >= 0
	case is(err, kerr.UnknownTopicID):
		return r.Version >= 13
	}
	return !is(err, kerr.KafkaStorageError) || r.Version >= 6
}

func suitsListOffsets(err *kerr.Error, r *kmsg.ListOffsetsRequest) bool {
	const earliest = -2
	if len(r.Topics) == 0 || len(r.Topics[0].Partitions) == 0 {
		return false
	}
	asked := r.Topics[0].Partitions[0]
	switch {
	case concernsEpoch(err):
		return r.Version >= 4 && asked.CurrentLeaderEpoch >= 0
	case is(err, kerr.OffsetNotAvailable):
		return r.Version >= 5 && asked.Timestamp != earliest
	case is(err, kerr.LeaderNotAvailable):
		return r.Version < 5 && asked.Timestamp != earliest
	}
	return true
}

// succeeded reports whether no part of a response has an error.
func succeeded(response kmsg.Response) bool { return !hasError(reflect.ValueOf(response).Elem()) }

func hasError(part reflect.Value) bool {
	if code := part.FieldByName("ErrorCode"); code.IsValid() && code.Int() != 0 {
		return true
	}
	for _, field := range part.Fields() {
		if field.Kind() != reflect.Slice || field.Type().Elem().Kind() != reflect.Struct {
			continue
		}
		for i := range field.Len() {
			if hasError(field.Index(i)) {
				return true
			}
		}
	}
	return false
}

// failed is the refusal that takes the place of a true response.
func failed(request kmsg.Request, response kmsg.Response, err *kerr.Error) kmsg.Response {
	switch r := response.(type) {
	case *kmsg.MetadataResponse:
		return failedMetadata(r, err)
	case *kmsg.FetchResponse:
		return failedFetch(request.(*kmsg.FetchRequest), r, err)
	}
	return refusal(request, err)
}

func inSession(r *kmsg.FetchRequest) bool { return r.SessionID != 0 && r.SessionEpoch > 0 }

// failedFetch fails the partitions that the request names, and leaves the others of its session as they are.
func failedFetch(request *kmsg.FetchRequest, fetched *kmsg.FetchResponse, err *kerr.Error) kmsg.Response {
	if fetched.ErrorCode != 0 {
		return fetched
	}
	refused := refusal(request, err).(*kmsg.FetchResponse)
	if !inSession(request) {
		return refused // it opens no session
	}
	refused.SessionID = fetched.SessionID
	type partition struct {
		topic string
		id    [16]byte
		index int32
	}
	named := map[partition]bool{}
	for _, topic := range refused.Topics {
		for _, p := range topic.Partitions {
			named[partition{topic.Topic, topic.TopicID, p.Partition}] = true
		}
	}
	for _, topic := range fetched.Topics {
		topic.Partitions = slices.DeleteFunc(topic.Partitions, func(p kmsg.FetchResponseTopicPartition) bool {
			return named[partition{topic.Topic, topic.TopicID, p.Partition}]
		})
		if len(topic.Partitions) > 0 {
			refused.Topics = append(refused.Topics, topic)
		}
	}
	return refused
}

func failedMetadata(described *kmsg.MetadataResponse, err *kerr.Error) kmsg.Response {
	for i := range described.Topics {
		topic := &described.Topics[i]
		if topic.ErrorCode == 0 && is(err, kerr.UnknownTopicOrPartition) {
			hide(topic)
		}
		for j := range topic.Partitions {
			topic.Partitions[j].ErrorCode, topic.Partitions[j].Leader = err.Code, -1
		}
	}
	return described
}

// refusal answers every part of a request with one error. As in Kafka, an offset or an id
// that the answer cannot give is -1.
func refusal(request kmsg.Request, err *kerr.Error) kmsg.Response {
	response := request.ResponseKind()
	switch r := response.(type) {
	case *kmsg.FindCoordinatorResponse:
		r.ErrorCode, r.NodeID, r.Port = err.Code, -1, -1
		for _, key := range request.(*kmsg.FindCoordinatorRequest).CoordinatorKeys {
			unknown := kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1, ErrorCode: err.Code}
			r.Coordinators = append(r.Coordinators, unknown)
		}
	case *kmsg.OffsetFetchResponse:
		asked := request.(*kmsg.OffsetFetchRequest)
		if r.Version < 2 { // it has no error for the whole
			mirror(reflect.ValueOf(asked).Elem(), reflect.ValueOf(r).Elem(), err)
		}
		r.ErrorCode = err.Code
		for _, g := range asked.Groups {
			r.Groups = append(r.Groups, kmsg.OffsetFetchResponseGroup{Group: g.Group, ErrorCode: err.Code})
		}
	case *kmsg.DeleteTopicsResponse:
		asked := request.(*kmsg.DeleteTopicsRequest)
		for _, name := range asked.TopicNames {
			r.Topics = append(r.Topics, kmsg.DeleteTopicsResponseTopic{Topic: &name, ErrorCode: err.Code})
		}
		for _, t := range asked.Topics {
			r.Topics = append(r.Topics, kmsg.DeleteTopicsResponseTopic{Topic: t.Topic, TopicID: t.TopicID, ErrorCode: err.Code})
		}
	case *kmsg.JoinGroupResponse:
		r.ErrorCode, r.MemberID = err.Code, request.(*kmsg.JoinGroupRequest).MemberID
	case *kmsg.ConsumerGroupHeartbeatResponse:
		r.ErrorCode = err.Code
	case *kmsg.StreamsGroupHeartbeatResponse:
		r.ErrorCode = err.Code
	default:
		mirror(reflect.ValueOf(request).Elem(), reflect.ValueOf(response).Elem(), err)
	}
	return response
}

// mirror gives an answer the topics and partitions of what was asked, and the innermost of them the error.
// Package kmsg names those alike in every API, but gives each a type of its own.
func mirror(asked, answer reflect.Value, err *kerr.Error) {
	if asked.Kind() == reflect.Int32 {
		answer.FieldByName("Partition").Set(asked)
	} else {
		for _, name := range []string{"Topic", "TopicID", "Partition"} {
			if from, to := asked.FieldByName(name), answer.FieldByName(name); from.IsValid() && to.IsValid() {
				to.Set(from)
			}
		}
	}
	for _, name := range []string{"Topics", "Partitions"} {
		if answers := answer.FieldByName(name); answers.IsValid() {
			mirrorEach(asked.FieldByName(name), answers, err)
			return
		}
	}
	answer.FieldByName("ErrorCode").SetInt(int64(err.Code))
	for _, name := range []string{"BaseOffset", "Offset", "HighWatermark", "LowWatermark", "ProducerID", "ProducerEpoch"} {
		if unknown := answer.FieldByName(name); unknown.IsValid() {
			unknown.SetInt(-1)
		}
	}
	if records := answer.FieldByName("RecordBatches"); records.IsValid() {
		records.SetBytes([]byte{}) // some clients cannot read a null
	}
}

func mirrorEach(asked, answers reflect.Value, err *kerr.Error) {
	answers.Set(reflect.MakeSlice(answers.Type(), asked.Len(), asked.Len()))
	for i := range asked.Len() {
		answer := answers.Index(i)
		answer.Addr().Interface().(interface{ Default() }).Default()
		mirror(asked.Index(i), answer, err)
	}
}

package answers

import (
	"encoding/binary"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
)

// cutBatch ends each partition's records at some byte after its first batch, which Kafka
// always sends whole. It reports false if no partition has a second batch.
func cutBatch(response *kmsg.FetchResponse, random *rand.Rand) (cut bool) {
	for _, topic := range response.Topics {
		for i := range topic.Partitions {
			records := &topic.Partitions[i].RecordBatches
			ends := batchEnds(*records)
			if len(ends) < 2 {
				continue
			}
			last := 1 + random.IntN(len(ends)-1)
			start, size := ends[last-1], ends[last]-ends[last-1]
			*records, cut = (*records)[:start+1+random.IntN(size-1)], true
		}
	}
	return cut
}

func batchEnds(records []byte) (ends []int) {
	const lengthStart, lengthEnd = 8, 12
	for end := 0; len(records)-end >= lengthEnd; {
		end += lengthEnd + int(binary.BigEndian.Uint32(records[end+lengthStart:]))
		if end > len(records) {
			break
		}
		ends = append(ends, end)
	}
	return ends
}

// canBeLost is true of a write that Kafka accepts before any follower has it.
func canBeLost(request kmsg.Request) bool {
	r := request.(*kmsg.ProduceRequest)
	namesTopics := len(r.Topics) > 0 && r.Topics[0].Topic != ""
	return namesTopics && (r.Acks == 0 || r.Acks == 1)
}

// loseWrite returns what the node gets in place of the write. With acks=1 that is a question for the ends
// of the logs, which only a leader answers, and at which the client is then told that its records lie.
func (w *wire) loseWrite(id exchange, write *kmsg.ProduceRequest, fault faults.Alteration) []byte {
	fault.Done()
	if write.Acks == 0 {
		fault.KillServer()
		return nil
	}
	question := endsOfLogs(write)
	w.rewrites[id] = func(reply *tap.Message) kmsg.Response {
		fault.KillServer()
		reply.Key, reply.Version = question.Key(), question.Version
		ends, err := reply.ReadResponse()
		if err != nil {
			return refusal(write, kerr.NotLeaderForPartition)
		}
		return acknowledgement(ends.(*kmsg.ListOffsetsResponse))
	}
	return tap.RequestFrame(id.correlation, question)
}

func endsOfLogs(write *kmsg.ProduceRequest) *kmsg.ListOffsetsRequest {
	const latest = -1
	question := &kmsg.ListOffsetsRequest{Version: 2, ReplicaID: -1}
	for _, t := range write.Topics {
		topic := kmsg.ListOffsetsRequestTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			asked := kmsg.ListOffsetsRequestTopicPartition{Partition: p.Partition, Timestamp: latest}
			topic.Partitions = append(topic.Partitions, asked)
		}
		question.Topics = append(question.Topics, topic)
	}
	return question
}

func acknowledgement(ends *kmsg.ListOffsetsResponse) *kmsg.ProduceResponse {
	response := kmsg.NewPtrProduceResponse()
	for _, t := range ends.Topics {
		topic := kmsg.ProduceResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			answer := kmsg.NewProduceResponseTopicPartition()
			answer.Partition, answer.ErrorCode, answer.BaseOffset = p.Partition, p.ErrorCode, p.Offset
			topic.Partitions = append(topic.Partitions, answer)
		}
		response.Topics = append(response.Topics, topic)
	}
	return response
}

package workload

import (
	"fmt"
	"strconv"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
)

// addOperator plans the admin traffic. None of it may change what other clients
// see, and so none of it is in the history.
func (r *Run) addOperator() {
	if !r.env.Values.on("admin-traffic") {
		return
	}
	r.add(&process{name: "operator", main: func(s *session) {
		for s.idle(3 * time.Second); r.phase == working; s.idle(3 * time.Second) {
			var err error
			switch random := s.h.Rand(); random.IntN(4) {
			case 0:
				size := r.number("segment-bytes") + random.IntN(256)
				err = s.client.SetTopicConfig(pick(random, r.topics).Name, "segment.bytes", strconv.Itoa(size))
			case 1:
				err = s.useScratchTopic()
			default:
				err = s.client.Inspect(pick(random, r.allPartitions()), r.group(), r.transactionalID(0))
			}
			s.tolerate(err)
		}
	}})
}

// useScratchTopic creates and grows a topic, and deletes it under an open
// transaction, which must still be able to end.
func (s *session) useScratchTopic() error {
	name := fmt.Sprintf("%sscratch-%d", s.env.Prefix, len(s.scratch)+1)
	s.scratch = append(s.scratch, name)
	if err := s.client.CreateTopics(client.Topic{Name: name, Partitions: 1}); err != nil {
		return err
	}
	if err := s.client.GrowTopic(name, 2); err != nil {
		return err
	}
	added := client.Partition{Topic: name, Index: 1}
	producer := s.client.NewProducer(s.producerConfig(s.env.Prefix + "operator"))
	defer producer.Close()
	if err := producer.Init().Err; err != nil {
		return err
	}
	producer.Send(&client.Batch{Partition: added, Records: []model.Record{{Value: []byte("scratch")}}})
	producer.Flush(0)
	if err := s.client.CommitOffsets(client.Outsider(name), []client.Offset{{Partition: added}}).Err; err != nil {
		return err
	}
	if err := s.client.DeleteTopics(name); err != nil {
		return err
	}
	s.h.Probe(probeTopicDeleted)
	s.tolerate(producer.Commit().Err)
	return s.client.DeleteGroup(name)
}

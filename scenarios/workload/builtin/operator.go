package builtin

import (
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// addOperator plans the admin traffic. None of it may change what other clients
// see, and so none of it is in the history.
func addOperator(b *workload.Builder) {
	if !b.Values.On("admin-traffic") {
		return
	}
	scratchTopics := 0
	b.Plan.LaterTopics = append(b.Plan.LaterTopics, "scratch-*")
	b.Plan.OtherRequests = append(b.Plan.OtherRequests, kmsg.IncrementalAlterConfigs, kmsg.CreatePartitions,
		kmsg.DeleteTopics, kmsg.FindCoordinator, kmsg.EndTxn, kmsg.OffsetCommit, kmsg.DeleteGroups)
	b.Add(&workload.Process{Name: "operator", Main: func(s *workload.Session) {
		for s.Idle(3 * time.Second); s.Working(); s.Idle(3 * time.Second) {
			var err error
			switch random := s.Host.Rand(); random.IntN(4) {
			case 0:
				size := b.Values.Int("segment-bytes") + random.IntN(256)
				topic := workload.Pick(random, b.Plan.Topics).Name
				err = s.Client.SetTopicConfig(topic, b.Values.SegmentConfig(), strconv.Itoa(size))
			case 1:
				scratchTopics++
				err = useScratchTopic(s, fmt.Sprintf("%sscratch-%d", b.Prefix, scratchTopics))
			default:
				p := workload.Pick(random, b.Plan.Partitions())
				err = s.Client.Inspect(p, b.Group(), transactionalID(b.Prefix, 0))
			}
			s.Tolerate(err)
		}
	}})
}

// useScratchTopic creates and grows a topic, and deletes it under an open
// transaction, which must still be able to end.
func useScratchTopic(s *workload.Session, name string) error {
	if err := s.Client.CreateTopics(client.Topic{Name: name, Partitions: 1}); err != nil {
		return err
	}
	if err := s.Client.GrowTopic(name, 2); err != nil {
		return err
	}
	added := client.Partition{Topic: name, Index: 1}
	producer := s.Client.NewProducer(s.Values.ProducerConfig(s.Env.Prefix + "operator"))
	defer producer.Close()
	if err := producer.Init().Err; err != nil {
		return err
	}
	producer.Send(&client.Batch{Partition: added, Records: []model.Record{{Value: []byte("scratch")}}})
	producer.Flush(0)
	if err := s.Client.CommitOffsets(client.Outsider(name), []client.Offset{{Partition: added}}).Err; err != nil {
		return err
	}
	if err := s.Client.DeleteTopics(name); err != nil {
		return err
	}
	s.Host.Probe(probeTopicDeleted)
	s.Tolerate(producer.Commit().Err)
	return s.Client.DeleteGroup(name)
}

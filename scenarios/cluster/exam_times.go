package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// newestRecord asks ListOffsets for the greatest timestamp.
const newestRecord = -3

// timesExam is a partition, and what a search by time may find in it.
type timesExam struct {
	*examiner
	partition client.Partition
	stored    []model.Record
	// start is the log's, and stable its last stable offset.
	start, stable int64
}

// examineTimes looks records up by time: in one of the run's own partitions, and
// then in one whose ends lie inside batches.
func (s *examiner) examineTimes(name string) error {
	if len(s.Env.Plan.Topics) > 0 {
		if err := s.examineTimesOf(workload.Pick(s.Host.Rand(), s.Env.Plan.Partitions())); err != nil {
			return err
		}
	}
	e := &timesExam{examiner: s, partition: client.Partition{Topic: name + "-times"}}
	config := examProducer(s.Values, e.partition.Topic)
	config.TransactionTimeout = time.Minute
	producer := s.Client.NewProducer(config)
	defer producer.Close()
	configs := map[string]string{"internal.segment.bytes": "250", "retention.ms": "-1"}
	err := steps(
		func() error { return s.createAndAwait(e.partition, configs) },
		e.appendBatch, e.appendBatch, e.appendBatch, e.appendBatch,
		func() error { return e.openTransaction(producer) }, e.appendBatch, e.askAll,
		func() error { return e.trim(1 + s.Host.Rand().Int64N(e.stable-1)) }, e.askAll,
		func() error { return e.trim(e.stable + 1) }, e.askAll,
	)
	return cmp.Or(err, producer.Abort().Err, s.Client.DeleteTopics(e.partition.Topic))
}

func (s *examiner) examineTimesOf(p client.Partition) error {
	stored, whole, err := s.Client.TryDump(p)
	if err != nil || !whole || len(stored) == 0 {
		return err
	}
	e := &timesExam{examiner: s, partition: p}
	for _, r := range stored {
		e.stored = append(e.stored, r.Record)
	}
	some := workload.Pick(s.Host.Rand(), stored).Timestamp
	for _, at := range []int64{newestRecord, 0, stored[len(stored)-1].Timestamp, some, some + 1} {
		if at >= 0 || at == newestRecord {
			err = cmp.Or(err, e.ask(at, false))
		}
	}
	return err
}

// examTimes is how many timestamps the records share, from 1 on, in no order.
const examTimes = 6

func (e *timesExam) draw() []model.Record {
	records := make([]model.Record, 2+e.Host.Rand().IntN(2))
	for i := range records {
		records[i] = model.Record{Offset: int64(len(e.stored) + i), Timestamp: 1 + e.Host.Rand().Int64N(examTimes)}
	}
	e.stored = append(e.stored, records...)
	return records
}

func (e *timesExam) appendBatch() error {
	_, err := e.Client.TryAppend(e.partition, e.draw())
	return err
}

func (e *timesExam) openTransaction(producer *client.Producer) error {
	if err := producer.Init().Err; err != nil {
		return err
	}
	e.stable = int64(len(e.stored))
	b := &client.Batch{Partition: e.partition, Records: e.draw()}
	producer.Send(b)
	producer.Flush(0)
	return b.Err
}

func (e *timesExam) trim(before int64) error {
	e.start, e.stable = before, max(e.stable, before)
	return e.Client.TryDeleteRecords(client.Offset{Partition: e.partition, Offset: before})
}

// askAll asks for both ends at both levels of isolation, and for some times between.
func (e *timesExam) askAll() (err error) {
	for _, at := range []int64{newestRecord, 0} {
		err = cmp.Or(err, e.ask(at, false), e.ask(at, true))
	}
	for at := int64(examTimes - 2); at <= examTimes; at++ {
		err = cmp.Or(err, e.ask(at, e.Chance(50)))
	}
	return err
}

func (e *timesExam) ask(at int64, committedOnly bool) error {
	readable := slices.DeleteFunc(slices.Clone(e.stored), func(r model.Record) bool {
		return r.Offset < e.start || committedOnly && r.Offset >= e.stable
	})
	least := max(at, 0)
	for _, r := range readable {
		if at == newestRecord {
			least = max(least, r.Timestamp)
		}
	}
	want := [2]int64{-1, -1}
	if i := slices.IndexFunc(readable, func(r model.Record) bool { return r.Timestamp >= least }); i >= 0 {
		want = [2]int64{readable[i].Offset, readable[i].Timestamp}
	}
	p := e.partition
	req := &kmsg.ListOffsetsRequest{Version: 7, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic:      p.Topic,
		Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: p.Index, CurrentLeaderEpoch: -1, Timestamp: at}},
	}}}
	if committedOnly {
		req.IsolationLevel = 1
	}
	return client.TryAtLeader(e.Client, p, req, func(resp *kmsg.ListOffsetsResponse) error {
		if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
			return client.ErrMalformed
		}
		got := resp.Topics[0].Partitions[0]
		what := fmt.Sprintf("the offset and time found for %d at isolation level %d", at, req.IsolationLevel)
		return cmp.Or(kerr.ErrorForCode(got.ErrorCode), expect(what, [2]int64{got.Offset, got.Timestamp}, want))
	})
}

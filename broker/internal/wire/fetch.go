package wire

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/batch"
)

const (
	readCommitted  = 1
	firstFetchByID = 13
	maxFetchBytes  = 16 << 20
)

// fetching is one partition of a Fetch request.
type fetching struct {
	led
	request  *kmsg.FetchRequestTopicPartition
	response *kmsg.FetchResponseTopicPartition
}

// fetch keeps no sessions. It answers with session 0, and clients then send full requests.
func (c *connection) fetch(request *kmsg.FetchRequest) kmsg.Response {
	response := kmsg.NewPtrFetchResponse()
	if request.SessionID != 0 && request.SessionEpoch > 0 {
		response.ErrorCode = kerr.FetchSessionIDNotFound.Code
		return response
	}
	deadline := c.host.Now() + min(time.Duration(request.MaxWaitMillis)*time.Millisecond, idleTimeout)
	parts, failed := c.resolveFetch(request, response)
	enough := min(int(request.MinBytes), max(fetchBudget(request), 1))
	for {
		ready, ok := c.readPartitions(request, parts)
		if failed || !ok || ready >= enough || !c.awaitRecords(parts, deadline) {
			return response
		}
	}
}

func fetchBudget(request *kmsg.FetchRequest) int { return min(int(request.MaxBytes), maxFetchBytes) }

func (c *connection) resolveFetch(request *kmsg.FetchRequest, response *kmsg.FetchResponse) (parts []fetching, failed bool) {
	response.Topics = make([]kmsg.FetchResponseTopic, len(request.Topics))
	for i, topic := range request.Topics {
		answers := make([]kmsg.FetchResponseTopicPartition, len(topic.Partitions))
		response.Topics[i] = kmsg.FetchResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: answers}
		var topicErr *kerr.Error
		if request.Version >= firstFetchByID {
			topic.Topic, topicErr = c.topicName(topic.TopicID)
		}
		for j := range topic.Partitions {
			f, err := fetching{request: &topic.Partitions[j], response: &answers[j]}, topicErr
			if err == nil {
				f.led, err = c.lead(kmsg.ACLOperationRead, topic.Topic, f.request.Partition, f.request.CurrentLeaderEpoch)
			}
			// A client resets its position on OFFSET_OUT_OF_RANGE, so a deposed
			// leader, whose log is short, must not say it.
			if err == nil && f.request.FetchOffset > f.Log.HighWatermark() && !f.Confirm(f.term) {
				err = kerr.NotLeaderForPartition
			}
			if f.reset(err); err == nil {
				parts = append(parts, f)
			}
			failed = failed || err != nil
		}
	}
	return parts, failed
}

func (f fetching) reset(err *kerr.Error) {
	*f.response = kmsg.NewFetchResponseTopicPartition()
	f.response.Partition, f.response.ErrorCode, f.response.HighWatermark = f.request.Partition, code(err), -1
	f.response.RecordBatches = []byte{} // some clients cannot read a null
}

// readPartitions fills in the response, and reports false if a partition failed.
// As in Kafka, a partition with more than fits is ready with its whole limit.
func (c *connection) readPartitions(request *kmsg.FetchRequest, parts []fetching) (ready int, ok bool) {
	committedOnly := request.IsolationLevel == readCommitted
	budget, size, ok := fetchBudget(request), 0, true
	for _, f := range parts {
		offset := f.request.FetchOffset
		var err *kerr.Error
		if f.Group.ServingTerm() != f.term {
			err = kerr.NotLeaderForPartition
		} else if offset < f.Log.LogStart() || offset > f.Log.HighWatermark() {
			err = kerr.OffsetOutOfRange
		}
		if f.reset(err); err != nil {
			ok = false
			continue
		}
		r := f.response
		r.HighWatermark, r.LastStableOffset, r.LogStartOffset = f.Log.HighWatermark(), f.Log.LastStableOffset(), f.Log.LogStart()
		limit := min(int(f.request.PartitionMaxBytes), budget-size)
		if offset >= f.readableEnd(committedOnly) || size > 0 && limit <= 0 {
			continue
		}
		slice, readErr := f.Log.Read(offset, max(limit, 1), committedOnly)
		c.node.Check(readErr)
		// Only the response's first batch may break the limits, so that the client gets on.
		if size > 0 && len(slice.Batches) > limit {
			ready += limit
			continue
		}
		if len(slice.Batches) == 0 {
			continue
		}
		if ready += len(slice.Batches); offsetAfter(slice.Batches) < f.readableEnd(committedOnly) {
			ready += max(limit-len(slice.Batches), 0)
		}
		r.RecordBatches, size = slice.Batches, size+len(slice.Batches)
		for _, aborted := range slice.Aborted {
			r.AbortedTransactions = append(r.AbortedTransactions,
				kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: aborted.ProducerID, FirstOffset: aborted.FirstOffset})
		}
	}
	return ready, ok
}

func offsetAfter(batches []byte) (next int64) {
	for b, rest, ok := batch.Cut(batches); ok; b, rest, ok = batch.Cut(rest) {
		next = b.LastOffset() + 1
	}
	return next
}

// awaitRecords waits for a change in any partition, and reports false at the deadline.
func (c *connection) awaitRecords(parts []fetching, deadline time.Duration) bool {
	if c.host.Now() >= deadline {
		return false
	}
	self := c.host.Self()
	for _, f := range parts {
		f.Changed.Add(self)
	}
	changed := c.host.Park(deadline - c.host.Now())
	for _, f := range parts {
		f.Changed.Remove(self)
	}
	return changed
}

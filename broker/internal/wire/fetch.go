package wire

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/batch"
)

const (
	readCommitted     = 1
	firstFetchByID    = 13
	firstReplicaState = 15
	// A response holds at most fetchSlices slices of work, and building it reads
	// at most twice as many.
	fetchSlices = 16
	// longestPoll bounds the wait of a client whose hang-up lies behind more
	// requests than the host reads ahead.
	longestPoll = 30 * time.Second
)

// fetching is one partition of a Fetch request.
type fetching struct {
	led
	request  *kmsg.FetchRequestTopicPartition
	response *kmsg.FetchResponseTopicPartition
}

func (c *connection) fetch(request *kmsg.FetchRequest) kmsg.Response {
	session, err := c.sessions.begin(request, c.user)
	if err != nil {
		return &kmsg.FetchResponse{ErrorCode: err.Code}
	}
	whole := *request
	if session != nil && isIncremental(request) {
		whole.Topics = session.topics()
	}
	response := c.fetchWhole(&whole)
	if request.Version >= firstHintedFetch {
		c.hintFetchLeaders(response)
	}
	if session != nil {
		session.trim(response, isIncremental(request))
		c.sessions.end(session)
	}
	return response
}

// fetchWhole answers for every partition that the request names.
func (c *connection) fetchWhole(request *kmsg.FetchRequest) *kmsg.FetchResponse {
	response := kmsg.NewPtrFetchResponse()
	deadline := c.host.Now() + min(time.Duration(request.MaxWaitMillis)*time.Millisecond, longestPoll)
	parts, failed := c.resolveFetch(request, response)
	for {
		c.node.Work.AwaitTurn()
		read := c.readPartitions(request, parts)
		enough := read.ready >= min(int(request.MinBytes), max(read.limit, 1))
		due := failed || read.failed || enough || c.host.Now() >= deadline || !c.mayPoll()
		fits := read.size <= max(c.memory.allowance, c.held.response.size, c.memory.responses.Free())
		if due && fits {
			return response
		}
		// No records are held through a wait, since nothing has been charged for them.
		for _, f := range parts {
			f.reset(nil)
		}
		if due {
			c.held.response.take(read.size)
		} else {
			c.held.response.give()
			c.awaitRecords(parts, deadline)
		}
	}
}

// fetchLimit shrinks with the free memory, so that many readers each get some.
func (c *connection) fetchLimit(request *kmsg.FetchRequest) int {
	room := max(c.memory.allowance, c.held.response.size, c.memory.responses.Free()/8)
	return min(int(request.MaxBytes), fetchSlices*c.node.Config.WorkSliceBytes, room)
}

// resolveFetch lays out the response, and returns the partitions that this node can serve.
func (c *connection) resolveFetch(
	request *kmsg.FetchRequest, response *kmsg.FetchResponse,
) (parts []fetching, failed bool) {
	response.Topics = make([]kmsg.FetchResponseTopic, len(request.Topics))
	for i, topic := range request.Topics {
		answers := make([]kmsg.FetchResponseTopicPartition, len(topic.Partitions))
		response.Topics[i] = kmsg.FetchResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: answers}
		var topicErr *kerr.Error
		if request.Version >= firstFetchByID {
			topic.Topic, topicErr = c.topicName(topic.TopicID)
		}
		for j := range topic.Partitions {
			f := fetching{request: &topic.Partitions[j], response: &answers[j]}
			err := topicErr
			if err == nil && fromFollower(request) {
				err = c.refuseFollower(f.request)
			}
			if err == nil {
				f.led, err = c.leadFetch(topic.Topic, f.request)
			}
			f.reset(err)
			if err != nil {
				failed = true
				continue
			}
			parts = append(parts, f)
		}
	}
	return parts, failed
}

// fromFollower reports a replica id of 0 or more, with which a Kafka broker fetches.
func fromFollower(request *kmsg.FetchRequest) bool {
	if request.Version >= firstReplicaState {
		return request.ReplicaState.ID >= 0
	}
	return request.ReplicaID >= 0
}

// refuseFollower answers as Kafka does to a broker that is no replica of the partition.
func (c *connection) refuseFollower(asked *kmsg.FetchRequestTopicPartition) *kerr.Error {
	switch {
	case c.authorizeCluster(kmsg.ACLOperationClusterAction) == kerr.ClusterAuthorizationFailed:
		return kerr.TopicAuthorizationFailed
	case asked.CurrentLeaderEpoch >= 0:
		return kerr.UnknownLeaderEpoch
	}
	return kerr.NotLeaderForPartition
}

func (c *connection) leadFetch(topic string, asked *kmsg.FetchRequestTopicPartition) (led, *kerr.Error) {
	p, err := c.lead(kmsg.ACLOperationRead, topic, asked.Partition, asked.CurrentLeaderEpoch)
	// A client resets its position on OFFSET_OUT_OF_RANGE, so a deposed leader,
	// whose log is short, must not say it.
	if err == nil && asked.FetchOffset > p.Log.HighWatermark() && !p.Confirm(p.term) {
		return led{}, kerr.NotLeaderForPartition
	}
	return p, err
}

// reset empties the partition's answer.
func (f fetching) reset(err *kerr.Error) {
	*f.response = kmsg.NewFetchResponseTopicPartition()
	f.response.Partition = f.request.Partition
	f.response.ErrorCode = code(err)
	f.response.HighWatermark = -1
	f.response.RecordBatches = []byte{} // some clients cannot read a null
}

// refusal is why the partition cannot be read now, or nil.
func (f fetching) refusal() *kerr.Error {
	switch offset := f.request.FetchOffset; {
	case f.Group.ServingTerm() != f.term:
		return kerr.NotLeaderForPartition
	case offset < f.Log.LogStart(), offset > f.Log.HighWatermark():
		return kerr.OffsetOutOfRange
	}
	return nil
}

// reading is one attempt to fill a response.
type reading struct {
	committedOnly bool
	// size is the bytes of records in the response, which only its first batch may take past limit.
	size, limit int
	// ready counts toward the request's minimum. As in Kafka, a partition with
	// more than fits is ready with its whole limit.
	ready int
	// work includes what was read and did not fit.
	work   int
	failed bool
}

func (c *connection) readPartitions(request *kmsg.FetchRequest, parts []fetching) reading {
	read := reading{committedOnly: request.IsolationLevel == readCommitted, limit: c.fetchLimit(request)}
	for _, f := range parts {
		err := f.refusal()
		f.reset(err)
		if err != nil {
			read.failed = true
			continue
		}
		f.response.HighWatermark = f.Log.HighWatermark()
		f.response.LastStableOffset = f.Log.LastStableOffset()
		f.response.LogStartOffset = f.Log.LogStart()
		if f.request.FetchOffset < f.readableEnd(read.committedOnly) {
			c.readRecords(&read, f)
		}
	}
	c.node.Work.Spend(read.work + len(parts))
	return read
}

func (c *connection) readRecords(read *reading, f fetching) {
	limit := min(int(f.request.PartitionMaxBytes), read.limit-read.size)
	first := read.size == 0
	workSlice := c.node.Config.WorkSliceBytes
	if !first && (limit <= 0 || read.work >= 2*fetchSlices*workSlice) {
		read.ready += max(limit, 0)
		return
	}
	slice, err := f.Log.Read(f.request.FetchOffset, max(limit, 1), read.committedOnly)
	if refusal := f.Check(err); refusal != nil {
		f.reset(refusal)
		read.failed = true
		return
	}
	size := len(slice.Batches)
	read.work += max(size, workSlice/accessesPerSlice)
	switch {
	case size == 0:
		return
	case size > limit && !first: // the first may break the limits, so that the client gets on
		read.ready += limit
		return
	case offsetAfter(slice.Batches) < f.readableEnd(read.committedOnly):
		read.ready += max(size, limit)
	default:
		read.ready += size
	}
	read.size += size
	f.response.RecordBatches = slice.Batches
	for _, aborted := range slice.Aborted {
		listed := kmsg.FetchResponseTopicPartitionAbortedTransaction{
			ProducerID: aborted.ProducerID, FirstOffset: aborted.FirstOffset,
		}
		f.response.AbortedTransactions = append(f.response.AbortedTransactions, listed)
	}
}

func offsetAfter(batches []byte) (next int64) {
	for b, rest, ok := batch.Cut(batches); ok; b, rest, ok = batch.Cut(rest) {
		next = b.LastOffset() + 1
	}
	return next
}

// mayPoll is false once the client has gone, or others wait for the memory that its request holds.
func (c *connection) mayPoll() bool {
	return !c.conn.HungUp() && !c.held.request.wanted() && !c.held.large.wanted()
}

// awaitRecords waits for a change in any partition, for the deadline, or until mayPoll is false.
func (c *connection) awaitRecords(parts []fetching, deadline time.Duration) {
	c.poller = c.host.Self()
	for _, f := range parts {
		f.Changed.Add(c.poller)
	}
	c.host.Park(deadline - c.host.Now())
	for _, f := range parts {
		f.Changed.Remove(c.poller)
	}
	c.poller = nil
}

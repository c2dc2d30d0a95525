package wire

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/partition"
)

// Timestamps with a meaning of their own in ListOffsets.
const (
	latestOffset   = -1
	earliestOffset = -2
	newestRecord   = -3
)

const firstNewestRecord = 7

func (c *connection) listOffsets(request *kmsg.ListOffsetsRequest) kmsg.Response {
	response := kmsg.NewPtrListOffsetsResponse()
	committedOnly := request.IsolationLevel == readCommitted
	repeated := repeatedPartitions(request)
	lowestTimestamp := int64(earliestOffset)
	if request.Version >= firstNewestRecord {
		lowestTimestamp = newestRecord
	}
	for _, topic := range request.Topics {
		answered := kmsg.ListOffsetsResponseTopic{Topic: topic.Topic}
		for _, asked := range topic.Partitions {
			found := kmsg.ListOffsetsResponseTopicPartition{Partition: asked.Partition, Timestamp: -1, Offset: -1, LeaderEpoch: -1}
			p, err := c.leadNow(kmsg.ACLOperationDescribe, topic.Topic, asked.Partition, asked.CurrentLeaderEpoch)
			switch {
			case err != nil:
				found.ErrorCode = err.Code
			case repeated[topicPartition{topic.Topic, asked.Partition}]:
				found.ErrorCode = kerr.InvalidRequest.Code
			case asked.Timestamp == latestOffset:
				found.Offset, found.LeaderEpoch = p.readableEnd(committedOnly), int32(p.term)
			case asked.Timestamp == earliestOffset:
				found.Offset = p.Log.LogStart()
				found.LeaderEpoch = p.Log.EpochAt(found.Offset)
			case asked.Timestamp < lowestTimestamp:
				found.ErrorCode = kerr.UnsupportedVersion.Code
			default:
				found.ErrorCode = code(c.searchByTime(p, asked.Timestamp, committedOnly, &found))
			}
			if found.ErrorCode == 0 {
				p.Group.ObserveRead(c.arrived)
			}
			answered.Partitions = append(answered.Partitions, found)
		}
		response.Topics = append(response.Topics, answered)
	}
	return response
}

func (c *connection) searchByTime(
	p led, timestamp int64, committedOnly bool, found *kmsg.ListOffsetsResponseTopicPartition,
) *kerr.Error {
	c.memory.search.Take(1)
	defer c.memory.search.Give(1)
	// The topic may have been deleted during that wait, and its log would read as empty.
	if p.Group.ServingTerm() != p.term {
		return kerr.NotLeaderForPartition
	}
	var err error
	found.Offset, found.Timestamp, found.LeaderEpoch, err = p.Log.OffsetForTime(timestamp, committedOnly)
	return p.Check(err)
}

type topicPartition struct {
	topic string
	index int32
}

func repeatedPartitions(request *kmsg.ListOffsetsRequest) map[topicPartition]bool {
	named, repeated := seen[topicPartition]{}, map[topicPartition]bool{}
	for _, topic := range request.Topics {
		for _, asked := range topic.Partitions {
			p := topicPartition{topic.Topic, asked.Partition}
			repeated[p] = named.repeats(p)
		}
	}
	return repeated
}

// offsetForLeaderEpoch must be current, or a client would take a deposed leader's
// short log for a truncation.
func (c *connection) offsetForLeaderEpoch(request *kmsg.OffsetForLeaderEpochRequest) kmsg.Response {
	response := kmsg.NewPtrOffsetForLeaderEpochResponse()
	for _, topic := range request.Topics {
		answered := kmsg.OffsetForLeaderEpochResponseTopic{Topic: topic.Topic}
		for _, asked := range topic.Partitions {
			p, err := c.leadForEpochs(topic.Topic, asked.Partition, asked.CurrentLeaderEpoch)
			found := kmsg.OffsetForLeaderEpochResponseTopicPartition{Partition: asked.Partition, ErrorCode: code(err), LeaderEpoch: -1, EndOffset: -1}
			if err == nil {
				found.LeaderEpoch, found.EndOffset = p.Log.EndOfEpoch(asked.LeaderEpoch)
				p.Group.ObserveRead(c.arrived)
			}
			answered.Partitions = append(answered.Partitions, found)
		}
		response.Topics = append(response.Topics, answered)
	}
	return response
}

// leadForEpochs takes ClusterAction in place of Describe, as Kafka does for its followers.
func (c *connection) leadForEpochs(topic string, index, epoch int32) (led, *kerr.Error) {
	if c.authorizeCluster(kmsg.ACLOperationClusterAction) != nil {
		return c.leadNow(kmsg.ACLOperationDescribe, topic, index, epoch)
	}
	return confirmed(c.leadAnyway(topic, index, epoch))
}

func (c *connection) deleteRecords(request *kmsg.DeleteRecordsRequest) kmsg.Response {
	response := kmsg.NewPtrDeleteRecordsResponse()
	for _, topic := range request.Topics {
		answered := kmsg.DeleteRecordsResponseTopic{Topic: topic.Topic}
		for _, asked := range topic.Partitions {
			logStart, err := c.trim(topic.Topic, asked, request.TimeoutMillis)
			answered.Partitions = append(answered.Partitions,
				kmsg.DeleteRecordsResponseTopicPartition{Partition: asked.Partition, LowWatermark: logStart, ErrorCode: code(err)})
		}
		response.Topics = append(response.Topics, answered)
	}
	return response
}

func (c *connection) trim(topic string, asked kmsg.DeleteRecordsRequestTopicPartition, timeoutMillis int32) (logStart int64, err *kerr.Error) {
	p, err := c.leadNow(kmsg.ACLOperationDelete, topic, asked.Partition, anyEpoch)
	if err != nil {
		return -1, err
	}
	before := asked.Offset
	if before == latestOffset {
		before = p.Log.HighWatermark()
	}
	switch {
	case p.Topic.Internal:
		err = kerr.InvalidTopicException
	case !p.Settings.Delete:
		err = kerr.PolicyViolation
	case before < 0 || before > p.Log.HighWatermark():
		err = kerr.OffsetOutOfRange
	case before > p.Log.LogStart():
		err = p.Propose(p.term, partition.Trim{Before: before}.Encode()).Wait(requestTimeout(timeoutMillis)).Err
	}
	if err != nil {
		return -1, err
	}
	return p.Log.LogStart(), nil
}

package client

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Offset is a position in a partition.
type Offset struct {
	Partition
	Offset int64
	// Metadata is text that is committed and fetched with a group's offset.
	Metadata string
}

// Membership says in whose name offsets are committed.
type Membership struct {
	Group      string
	Generation int32
	MemberID   string
	InstanceID *string
}

// Outsider is the membership of a consumer that assigns partitions to itself.
func Outsider(group string) Membership { return Membership{Group: group, Generation: -1} }

// Bound names an offset that a partition's leader can list.
type Bound int

// The bounds of a partition.
const (
	LogStart Bound = iota
	LastStable
	HighWatermark
)

// ListOffset returns one bound of a partition.
func (c *Client) ListOffset(p Partition, bound Bound) (offset int64, err error) {
	err = c.Retry(func() error {
		offset, err = c.TryListOffset(p, bound)
		return err
	})
	return offset, err
}

// TryListOffset makes one attempt at ListOffset.
func (c *Client) TryListOffset(p Partition, bound Bound) (offset int64, err error) {
	const latest, earliest, committedOnly = -1, -2, 1
	switch bound {
	case LogStart:
		return c.tryListOffset(p, earliest, 0)
	case LastStable:
		return c.tryListOffset(p, latest, committedOnly)
	default:
		return c.tryListOffset(p, latest, 0)
	}
}

func (c *Client) tryListOffset(p Partition, timestamp int64, isolation int8) (offset int64, err error) {
	err = c.atLeader(p, func(l leader) error {
		part := kmsg.ListOffsetsRequestTopicPartition{Partition: p.Index, CurrentLeaderEpoch: l.epoch, Timestamp: timestamp}
		req := &kmsg.ListOffsetsRequest{Version: 7, ReplicaID: -1, IsolationLevel: isolation}
		req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: p.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{part}}}
		resp, err := ask[*kmsg.ListOffsetsResponse](c, l.address, req, 0)
		if err != nil {
			return err
		}
		if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
			return fmt.Errorf("%w to ListOffsets: expected one partition", ErrMalformed)
		}
		offset = resp.Topics[0].Partitions[0].Offset
		return cmp.Or(kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode), checkOffset(offset))
	})
	return offset, err
}

// TryStableOffsets makes one attempt to fetch a group's committed offsets, for
// partitions in order of topic. It fails retriably while a transaction has one
// pending. A partition without any has offset -1.
func (c *Client) TryStableOffsets(group string, partitions []Partition) ([]Offset, error) {
	req := &kmsg.OffsetFetchRequest{Version: 7, Group: group, RequireStable: true}
	byTopic(partitions, func(topic string, indexes []int32) {
		req.Topics = append(req.Topics, kmsg.OffsetFetchRequestTopic{Topic: topic, Partitions: indexes})
	})
	offsets := make([]Offset, len(partitions))
	err := c.atCoordinator(groupCoordinator(group), func(address string) error {
		resp, err := ask[*kmsg.OffsetFetchResponse](c, address, req, 0)
		if err != nil {
			return err
		}
		// Kafka gives an unknown group no offsets, and some other brokers this error. Read
		// as no offsets, it still shows up in the history if the group had committed any.
		if resp.ErrorCode == kerr.GroupIDNotFound.Code {
			for i, p := range partitions {
				offsets[i] = Offset{Partition: p, Offset: -1}
			}
			return nil
		}
		err = kerr.ErrorForCode(resp.ErrorCode)
		for _, topic := range resp.Topics {
			for _, answer := range topic.Partitions {
				err = cmp.Or(worst(err, answer.ErrorCode), checkOffset(answer.Offset))
				p := Partition{topic.Topic, answer.Partition}
				if i := slices.Index(partitions, p); i >= 0 {
					offsets[i] = Offset{Partition: p, Offset: answer.Offset}
					if answer.Metadata != nil {
						offsets[i].Metadata = *answer.Metadata
					}
				}
			}
		}
		if err == nil && slices.Contains(offsets, Offset{}) {
			return fmt.Errorf("%w: it leaves out a partition", ErrMalformed)
		}
		return err
	})
	if err == nil {
		return offsets, nil
	}
	if errors.Is(err, kerr.UnstableOffsetCommit) {
		c.h.Probe(probeUnstableOffsets)
	}
	return nil, fmt.Errorf("OffsetFetch for %s: %w", group, err)
}

// CommitOffsets commits offsets, in order of topic, outside any transaction.
func (c *Client) CommitOffsets(by Membership, offsets []Offset) Result {
	req := &kmsg.OffsetCommitRequest{
		Version: 9, Group: by.Group, Generation: by.Generation, MemberID: by.MemberID, InstanceID: by.InstanceID, RetentionTimeMillis: -1,
	}
	for _, o := range offsets {
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != o.Topic {
			req.Topics = append(req.Topics, kmsg.OffsetCommitRequestTopic{Topic: o.Topic})
		}
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitRequestTopicPartition{
			Partition: o.Index, Offset: o.Offset, LeaderEpoch: -1, Metadata: &o.Metadata,
		})
	}
	return coordinate(c, groupCoordinator(by.Group), req, func(resp *kmsg.OffsetCommitResponse) error {
		return errorOfPartitions(resp, len(offsets))
	})
}

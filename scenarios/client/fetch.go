package client

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrTruncated means that a new leader lacks records that the consumer has read.
var ErrTruncated = errors.New("the log was truncated")

var errLeftOut = fmt.Errorf("%w: it leaves out the partition", ErrMalformed)

type fetchPart struct {
	*cursor
	leader leader
}

// fetch makes one attempt at one broker, and leaves the outcome in the cursors.
func (co *Consumer) fetch(address string, parts []fetchPart) {
	parts = slices.DeleteFunc(slices.Clone(parts), func(part fetchPart) bool {
		err := co.checkEpoch(part)
		if err != nil {
			co.refused(part, err)
		}
		return err != nil
	})
	if len(parts) == 0 {
		return
	}
	call := co.c.cfg.Clock()
	resp, incremental, failure := co.askInSession(address, co.fetchRequest(parts))
	times := Fetched{Call: call, Return: co.c.cfg.Clock()}
	for _, part := range parts {
		err := failure
		if err == nil {
			err = co.take(part, resp, times)
		}
		if incremental && errors.Is(err, errLeftOut) {
			part.failures, err = 0, nil
		}
		if errors.Is(err, kerr.OffsetOutOfRange) {
			err = co.skipToStart(part)
		}
		if err != nil {
			co.refused(part, err)
		}
	}
}

func (co *Consumer) refused(part fetchPart, err error) {
	co.c.doubtLeader(part.partition, part.leader, err)
	co.setBack(part.cursor, fmt.Errorf("fetching %s at %d: %w", part.partition, part.position, err))
}

func (co *Consumer) fetchRequest(parts []fetchPart) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.ReplicaID, req.SessionEpoch = 12, -1, -1
	req.MaxWaitMillis, req.MinBytes, req.MaxBytes = millis(co.cfg.MaxWait), co.cfg.MinBytes, 50<<20
	if !co.cfg.ReadUncommitted {
		req.IsolationLevel = 1
	}
	// Only the first partition with data may exceed its limit, so they take turns.
	first := co.c.h.Rand().IntN(len(parts))
	for i := range parts {
		part := parts[(first+i)%len(parts)]
		t := slices.IndexFunc(req.Topics, func(t kmsg.FetchRequestTopic) bool { return t.Topic == part.partition.Topic })
		if t < 0 {
			t, req.Topics = len(req.Topics), append(req.Topics, kmsg.FetchRequestTopic{Topic: part.partition.Topic})
		}
		wanted := kmsg.NewFetchRequestTopicPartition()
		wanted.Partition, wanted.CurrentLeaderEpoch = part.partition.Index, part.leader.epoch
		wanted.FetchOffset, wanted.PartitionMaxBytes = part.position, co.cfg.PartitionBytes
		req.Topics[t].Partitions = append(req.Topics[t].Partitions, wanted)
	}
	return req
}

func fetchedPartition(resp *kmsg.FetchResponse, p Partition) (*kmsg.FetchResponseTopicPartition, error) {
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			if answer := &topic.Partitions[i]; topic.Topic == p.Topic && answer.Partition == p.Index {
				return answer, kerr.ErrorForCode(answer.ErrorCode)
			}
		}
	}
	return nil, errLeftOut
}

func (co *Consumer) take(part fetchPart, resp *kmsg.FetchResponse, result Fetched) error {
	answer, err := fetchedPartition(resp, part.partition)
	if err != nil {
		return err
	}
	if co.cfg.ReadUncommitted {
		answer.AbortedTransactions = nil
	}
	found, err := scanBatches(answer.RecordBatches, part.position, answer.AbortedTransactions)
	if err != nil {
		return err
	}
	part.failures = 0
	if found.next == part.position {
		return nil
	}
	if found.sawAborted {
		co.c.h.Probe(probeAbortedSkipped)
	}
	if found.sawEmpty {
		co.c.h.Probe(probeEmptyBatch)
	}
	result.Partition, result.From, result.Next, result.Records = part.partition, part.position, found.next, found.records
	result.LogStart, result.LastStable, result.HighWatermark = answer.LogStartOffset, answer.LastStableOffset, answer.HighWatermark
	part.result, part.readEpoch, part.checkedEpoch = &result, found.leaderEpoch, part.leader.epoch
	return nil
}

// skipToStart moves a cursor whose records were deleted. A cursor beyond the end
// stays, because a deposed leader may not know the end.
func (co *Consumer) skipToStart(part fetchPart) error {
	call := co.c.cfg.Clock()
	start, err := co.c.TryListOffset(part.partition, LogStart)
	if err != nil {
		return err
	}
	if start <= part.position {
		return fmt.Errorf("the offset is beyond the log's end: %w", kerr.OffsetNotAvailable)
	}
	co.c.h.Probe(probeOffsetReset)
	part.readEpoch = -1
	part.result = &Fetched{
		Partition: part.partition, From: start, Next: start, LogStart: start, LastStable: -1, HighWatermark: -1,
		Call: call, Return: co.c.cfg.Clock(),
	}
	return nil
}

// checkEpoch asks a new leader whether its log still holds what the cursor has read.
func (co *Consumer) checkEpoch(part fetchPart) error {
	if part.readEpoch < 0 || part.leader.epoch <= part.checkedEpoch {
		return nil
	}
	req := &kmsg.OffsetForLeaderEpochRequest{Version: 4, ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic: part.partition.Topic,
		Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{
			Partition: part.partition.Index, CurrentLeaderEpoch: part.leader.epoch, LeaderEpoch: part.readEpoch,
		}},
	}}}
	resp, err := ask[*kmsg.OffsetForLeaderEpochResponse](co.c, part.leader.address, req, 0)
	if errors.Is(err, ErrUnsupported) {
		part.checkedEpoch = part.leader.epoch // Java's consumer also reads on unchecked
		return nil
	}
	if err != nil {
		return err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return fmt.Errorf("%w to OffsetForLeaderEpoch: expected one partition", ErrMalformed)
	}
	answer := resp.Topics[0].Partitions[0]
	if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
		return err
	}
	co.c.h.Probe(probeEpochChecked)
	part.checkedEpoch = part.leader.epoch
	if answer.EndOffset >= 0 && answer.EndOffset < part.position {
		return fmt.Errorf("%w: leader epoch %d now ends at offset %d", ErrTruncated, part.readEpoch, answer.EndOffset)
	}
	return nil
}

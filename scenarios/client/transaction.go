package client

import (
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var errAborting = errors.New("the transaction is being aborted")

// transaction is a producer's state between one EndTxn and the next. There is
// no begin: the first write starts it.
type transaction struct {
	version2 bool
	started  bool
	enlisted []Partition
	// failure forbids a commit. Unless fatal is set too, an abort clears it.
	failure error
	fatal   bool
	// sequenceLost is true once a batch that was sent has been given up.
	sequenceLost bool
}

// TransactionVersion is the version agreed with the cluster by Init.
func (p *Producer) TransactionVersion() int {
	if p.version2 {
		return 2
	}
	return 1
}

// Fatal reports whether the producer is beyond repair by an abort.
func (p *Producer) Fatal() bool { return p.fatal }

// NeedsInit reports whether the producer gave up a batch, and must have Init
// raise its epoch before the next transaction.
func (p *Producer) NeedsInit() bool { return p.needsInit }

func (p *Producer) coordinator() coordinator { return transactionCoordinator(p.cfg.TransactionalID) }

// version returns the highest version of a request that the producer can use,
// given the one that stands for transaction version 2.
func (p *Producer) version(ofVersion2 int16) int16 {
	if p.version2 {
		return ofVersion2
	}
	return ofVersion2 - 1
}

// judge takes in a coordinator's final answer.
func (p *Producer) judge(result Result) Result {
	if result.Err == nil {
		return result
	}
	if !IsAny(result.Err, kerr.TransactionAbortable, kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed,
		kerr.UnknownMemberID, kerr.IllegalGeneration, kerr.FencedInstanceID) {
		p.fatal, p.failure = true, result.Err
	}
	p.fail(result.Err)
	return result
}

// enlist adds the batches' partitions to the transaction, where the client must.
func (p *Producer) enlist(batches []*Batch) {
	if p.failure != nil || len(batches) == 0 {
		return
	}
	p.started = true
	if p.version2 {
		return
	}
	var added []Partition
	for _, b := range batches {
		if !slices.Contains(p.enlisted, b.Partition) && !slices.Contains(added, b.Partition) {
			added = append(added, b.Partition)
		}
	}
	if len(added) == 0 {
		return
	}
	slices.SortFunc(added, Partition.Compare)
	req := &kmsg.AddPartitionsToTxnRequest{Version: 3, TransactionalID: p.cfg.TransactionalID, ProducerID: p.id, ProducerEpoch: p.epoch}
	byTopic(added, func(topic string, indexes []int32) {
		req.Topics = append(req.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: topic, Partitions: indexes})
	})
	result := p.judge(coordinate(p.c, p.coordinator(), req, func(resp *kmsg.AddPartitionsToTxnResponse) error {
		return errorOfPartitions(resp, len(added))
	}))
	if result.Err == nil {
		p.enlisted = append(p.enlisted, added...)
	}
}

// SendOffsets makes a group's offsets, in order of topic, part of the transaction.
func (p *Producer) SendOffsets(by Membership, offsets []Offset) Result {
	if p.failure != nil {
		return Result{Err: p.failure}
	}
	p.started = true
	if !p.version2 {
		add := &kmsg.AddOffsetsToTxnRequest{
			Version: 4, TransactionalID: p.cfg.TransactionalID, ProducerID: p.id, ProducerEpoch: p.epoch, Group: by.Group,
		}
		result := p.judge(coordinate(p.c, p.coordinator(), add, func(resp *kmsg.AddOffsetsToTxnResponse) error {
			return kerr.ErrorForCode(resp.ErrorCode)
		}))
		if result.Err != nil {
			return Result{Err: result.Err}
		}
	}
	req := &kmsg.TxnOffsetCommitRequest{
		Version:         p.version(version2TxnOffsetCommit),
		TransactionalID: p.cfg.TransactionalID, ProducerID: p.id, ProducerEpoch: p.epoch,
		Group: by.Group, Generation: by.Generation, MemberID: by.MemberID, InstanceID: by.InstanceID,
	}
	for _, o := range offsets {
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != o.Topic {
			req.Topics = append(req.Topics, kmsg.TxnOffsetCommitRequestTopic{Topic: o.Topic})
		}
		topic := &req.Topics[len(req.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.TxnOffsetCommitRequestTopicPartition{
			Partition: o.Index, Offset: o.Offset, LeaderEpoch: -1, Metadata: &o.Metadata,
		})
	}
	return p.judge(coordinate(p.c, groupCoordinator(by.Group), req, func(resp *kmsg.TxnOffsetCommitResponse) error {
		return errorOfPartitions(resp, len(offsets))
	}))
}

// Commit waits for the transaction's batches and commits it. After an error,
// Abort is next unless the producer is Fatal.
func (p *Producer) Commit() Result {
	p.Flush(0)
	if p.failure != nil {
		return Result{Err: p.failure}
	}
	result := p.end(true)
	// Carrying on after a commit in doubt could merge two transactions.
	p.fatal = p.fatal || result.InDoubt
	return result
}

// Forsake gives up the batches in flight, as Java's producer does when they
// expire there. They may still be appended, while the Abort that is next runs.
func (p *Producer) Forsake() {
	for _, q := range p.queues {
		for _, b := range q.batches {
			if b.inFlight {
				b.inFlight, b.InDoubt, b.forsaken = false, true, true
			}
		}
	}
	p.fail(errAborting)
}

// Abort gives up the batches not yet delivered, and aborts the transaction. Any
// error is fatal. After success, check NeedsInit.
func (p *Producer) Abort() Result {
	p.fail(errAborting)
	p.Flush(0)
	if p.fatal {
		return Result{Err: p.failure}
	}
	// Version 2 has a new epoch, and so new sequences, after every transaction.
	p.needsInit = p.sequenceLost && !p.version2
	result := p.end(false)
	if result.Err != nil {
		p.fatal, p.failure = true, result.Err
	}
	return result
}

// AbortAnyway is Abort, but in version 2 it tells the coordinator even if nothing
// was written, as franz-go does.
func (p *Producer) AbortAnyway() Result {
	p.started = p.started || p.version2
	return p.Abort()
}

func (p *Producer) endRequest(commit bool) *kmsg.EndTxnRequest {
	return &kmsg.EndTxnRequest{
		Version:         p.version(version2EndTxn),
		TransactionalID: p.cfg.TransactionalID, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: commit,
	}
}

func (p *Producer) end(commit bool) Result {
	if p.started {
		result := p.judge(coordinate(p.c, p.coordinator(), p.endRequest(commit), func(resp *kmsg.EndTxnResponse) error {
			if resp.ErrorCode == 0 && resp.Version >= version2EndTxn && resp.ProducerID >= 0 {
				p.adopt(resp.ProducerID, resp.ProducerEpoch)
			}
			return kerr.ErrorForCode(resp.ErrorCode)
		}))
		if result.Err != nil {
			return result
		}
	}
	p.transaction = transaction{version2: p.version2}
	return Result{}
}

package causes

import (
	"fmt"
	"math"
	"slices"

	"github.com/oncesim/oncesim/checker/internal/evidence"
	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/model"
)

// remembered is how many of a producer's batches a partition recognises a retry of.
const remembered = 5

type streamID struct {
	facts.PartitionID
	model.Producer
}

// A stream is the batches of one producer id and epoch for one partition.
type stream struct {
	requests []*model.Op
	// first is the index of the first request at each sequence.
	first map[int32]int
	// before is the first acknowledged batch that ends just before each sequence.
	before map[int32]*model.Op
}

func (x *Index) fileBatch(op *model.Op) {
	x.batches[op.Client] = append(x.batches[op.Client], op)
	p := *op.Asked.Producer
	if epochs := x.epochs[p.ID]; len(epochs) == 0 || epochs[len(epochs)-1].Asked.Producer.Epoch < p.Epoch {
		x.epochs[p.ID] = append(epochs, op)
	}
	s := x.streamOf(op)
	if s == nil {
		s = &stream{first: map[int32]int{}, before: map[int32]*model.Op{}}
		x.streams[streamID{partitionOf(op), p}] = s
	}
	if _, seen := s.first[op.Asked.Sequence]; !seen {
		s.first[op.Asked.Sequence] = len(s.requests)
	}
	s.requests = append(s.requests, op)
	next := (op.Asked.Sequence + op.Asked.Count) & math.MaxInt32
	if op.Outcome == model.OK && s.before[next] == nil {
		s.before[next] = op
	}
}

func (x *Index) streamOf(batch *model.Op) *stream {
	return x.streams[streamID{partitionOf(batch), *batch.Asked.Producer}]
}

func (s *stream) firstAttempt(batch *model.Op) *model.Op {
	return s.requests[s.first[batch.Asked.Sequence]]
}

// judgeIdempotentEpoch covers a producer without a transactional id, which raises its epoch by itself.
func (x *Index) judgeIdempotentEpoch(refusal *model.Op) *evidence.Finding {
	p := *refusal.Asked.Producer
	if nil != last(x.epochs[p.ID], decided(refusal), func(op *model.Op) bool { return op.Asked.Producer.Epoch > p.Epoch }) {
		return nil
	}
	return unexplained(refusal, "nobody had used a higher epoch", nil, "")
}

// judgeSequence demands that a partition takes the batch that is next, and a retry of one of the last five.
func (x *Index) judgeSequence(refusal *model.Op) *evidence.Finding {
	s, sequence := x.streamOf(refusal), refusal.Asked.Sequence
	others, overlaps := s.othersSince(refusal)
	previous := s.before[sequence]
	switch {
	case overlaps || others >= remembered || x.deleted(refusal):
		return nil
	case sequence == 0 && s.first[0] == 0 && others == 0:
		return unexplained(refusal, "it was the first batch of its epoch", nil, "")
	case previous == nil || !succeededBefore(previous, refusal) || x.mayHaveLostPlace(previous, refusal, others):
		return nil
	}
	why := fmt.Sprintf("the batch before sequence %d had been acknowledged", sequence)
	return unexplained(refusal, why, previous, "the batch before")
}

// othersSince counts, up to those that a partition remembers, the other batches that may have been appended between the
// first attempt at a batch and its refusal. overlaps is true if one of them begins at the same sequence.
func (s *stream) othersSince(refusal *model.Op) (others int, overlaps bool) {
	var seen []int32
	for _, op := range s.requests[s.first[refusal.Asked.Sequence]:] {
		if op.Call > decided(refusal) || len(seen) == remembered {
			break
		}
		switch sequence := op.Asked.Sequence; {
		case op.Outcome == model.Failed:
		case sequence == refusal.Asked.Sequence:
			overlaps = overlaps || op.Asked.Count != refusal.Asked.Count
		case !slices.Contains(seen, sequence):
			seen = append(seen, sequence)
		}
	}
	return len(seen), overlaps
}

// mayHaveLostPlace reports whether the partition was free not to know that previous was its producer's last batch.
func (x *Index) mayHaveLostPlace(previous, refusal *model.Op, others int) bool {
	first := x.streamOf(previous).firstAttempt(previous)
	if expiry := x.Header.ProducerExpiryMs; expiry > 0 && x.Outlasts(first.Call, refusal.Return, expiry) {
		return true
	}
	if x.Strict {
		return false
	}
	// Kafka may forget a producer whose records are gone, and then takes whichever batch comes first.
	p := x.PartitionAt[partitionOf(refusal)]
	overtaken := (p == nil || p.MayDropRecords()) && (others > 0 || refusal.Answer.Code == unknownProducer)
	// It also holds a transaction's batch back behind a late copy of an earlier one.
	heldBack := refusal.TransactionalID != "" && first != previous
	return overtaken || heldBack || !sameBroker(previous.Asked.Broker, refusal.Asked.Broker)
}

// batchOf returns the request that got a send its acknowledgement, or nil.
func (x *Index) batchOf(ack *model.Op) *model.Op {
	batch := last(x.batches[ack.Client], ack.Return, func(op *model.Op) bool {
		acknowledges := op.Outcome == model.OK && op.Answer.Offset == ack.Offset && op.Return <= ack.Return
		return op.Call < ack.Call || acknowledges && partitionOf(op) == partitionOf(ack)
	})
	if batch == nil || batch.Call < ack.Call {
		return nil
	}
	return batch
}

// MayOvertake reports whether the profile lets the batch of an acknowledged record pass its producer's earlier ones.
// Kafka takes any sequence from a producer that a partition does not know yet.
func (x *Index) MayOvertake(s *facts.Slot) bool {
	if x.Strict || s.Ack == nil {
		return false
	}
	batch := x.batchOf(s.Ack)
	if batch == nil || batch.Asked.Sequence == 0 || batch.TransactionalID != "" && isVersion2(batch) {
		return false
	}
	stream := x.streamOf(batch)
	return nil == last(stream.requests, batch.Call, func(op *model.Op) bool {
		return op.Outcome == model.OK && op.Asked.Sequence < batch.Asked.Sequence
	})
}

// ReusedSequence returns the request that got a record its acknowledgement, and one by which its client had given the
// same sequence to other records. Both are nil unless it did.
func (x *Index) ReusedSequence(s *facts.Slot) (batch, earlier *model.Op) {
	if s.Ack == nil {
		return nil, nil
	}
	batch = x.batchOf(s.Ack)
	if batch == nil {
		return nil, nil
	}
	earlier = last(x.streamOf(batch).requests, batch.Call, func(op *model.Op) bool {
		sameBatch := op.Call >= s.Owner.Send.Call
		return !sameBatch && op.Outcome != model.Failed && op.Asked.Sequence == batch.Asked.Sequence
	})
	if earlier == nil || earlier.Client != batch.Client {
		return nil, nil
	}
	// A producer that is handed the same epoch again is right to start its sequences again.
	if id := x.ids[batch.TransactionalID]; id != nil {
		again := func(grant *model.Op) bool { return grant.Return > earlier.Call }
		if last(id.tenure(*batch.Asked.Producer).grants, batch.Call, again) != nil {
			return nil, nil
		}
	}
	return batch, earlier
}

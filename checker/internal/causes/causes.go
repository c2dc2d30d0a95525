// Package causes looks through the requests of a history for what explains a refusal: a newer instance, a timeout that
// can have passed, a rebalance, or the client's own mistake.
//
// It knows Kafka's protocol and nothing of any broker. Every rule errs toward the broker: a request takes effect at
// some moment between its call and its answer, and a lost one at any moment after its call, but only once.
package causes

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/oncesim/oncesim/checker/internal/evidence"
	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/model"
)

// Kafka's names for the errors that the rules mention.
const (
	producerFenced   = "PRODUCER_FENCED"
	invalidEpoch     = "INVALID_PRODUCER_EPOCH"
	invalidMapping   = "INVALID_PRODUCER_ID_MAPPING"
	invalidState     = "INVALID_TXN_STATE"
	abortable        = "TRANSACTION_ABORTABLE"
	concurrent       = "CONCURRENT_TRANSACTIONS"
	outOfOrder       = "OUT_OF_ORDER_SEQUENCE_NUMBER"
	unknownProducer  = "UNKNOWN_PRODUCER_ID"
	unknownMember    = "UNKNOWN_MEMBER_ID"
	illegalGen       = "ILLEGAL_GENERATION"
	rebalancing      = "REBALANCE_IN_PROGRESS"
	fencedInstance   = "FENCED_INSTANCE_ID"
	fencedMember     = "FENCED_MEMBER_EPOCH"
	staleMember      = "STALE_MEMBER_EPOCH"
	loading          = "COORDINATOR_LOAD_IN_PROGRESS"
	offsetOutOfRange = "OFFSET_OUT_OF_RANGE"
)

// An Index holds the requests of a history by what they concern. Every list in it is in order of call.
type Index struct {
	*facts.Facts
	ids     map[string]*transactionalID
	groups  map[string]*group
	streams map[streamID]*stream
	// batches holds each client's Produce requests, and commits its commit operations.
	batches, commits map[string][]*model.Op
	// epochs holds the first Produce request of each epoch of a producer id.
	epochs map[int64][]*model.Op
	// deletedAt is when a topic was first asked to be deleted.
	deletedAt map[string]time.Duration
	// unsettledAt is the first sign that some leader or coordinator may have been deposed.
	unsettledAt time.Duration
}

// New indexes the requests.
func New(f *facts.Facts) *Index {
	x := &Index{
		Facts: f, ids: map[string]*transactionalID{}, groups: map[string]*group{}, streams: map[streamID]*stream{},
		batches: map[string][]*model.Op{}, commits: map[string][]*model.Op{}, epochs: map[int64][]*model.Op{},
		deletedAt: map[string]time.Duration{}, unsettledAt: unsettledAt(f.Requests),
	}
	for _, op := range slices.Backward(f.Requests) {
		if op.Asked.API == model.DeleteTopics {
			x.deletedAt[op.Topic] = op.Call
		}
	}
	for _, op := range f.Requests {
		if op.TransactionalID != "" {
			x.fileUnderID(op)
		}
		if op.Group != "" && op.Asked.API != model.AddOffsetsToTxn {
			x.fileUnderGroup(op)
		}
		if op.Asked.API == model.Produce {
			x.fileBatch(op)
		}
	}
	for _, op := range f.Ops {
		if op.Kind == model.Commit {
			x.commits[op.Client] = append(x.commits[op.Client], op)
		}
	}
	return x
}

// Refusals returns the refusals that need a cause, in order of answer.
func Refusals(f *facts.Facts) []*model.Op {
	var refusals []*model.Op
	for _, op := range f.Requests {
		if op.Outcome == model.Failed && ruleFor(op) != nil {
			refusals = append(refusals, op)
		}
	}
	slices.SortStableFunc(refusals, func(a, b *model.Op) int { return cmp.Compare(a.Return, b.Return) })
	return refusals
}

// Unexplained describes a refusal that nothing in the history can have caused, and is nil for any other. Ask in the
// order of [Refusals], since a lost request that explains one refusal is used up.
func (x *Index) Unexplained(refusal *model.Op) *evidence.Finding { return ruleFor(refusal)(x, refusal) }

func ruleFor(op *model.Op) func(*Index, *model.Op) *evidence.Finding {
	api := op.Asked.API
	switch op.Answer.Code {
	case producerFenced, invalidEpoch, invalidMapping, invalidState, abortable:
		if op.TransactionalID != "" {
			return (*Index).judgeTransactional
		}
		if api == model.Produce && op.Answer.Code == invalidEpoch {
			return (*Index).judgeIdempotentEpoch
		}
	case outOfOrder, unknownProducer:
		if api == model.Produce {
			return (*Index).judgeSequence
		}
	case unknownMember, illegalGen, rebalancing, fencedInstance:
		if op.Group != "" && slices.Contains(withinGeneration, api) {
			return (*Index).judgeMember
		}
	case fencedMember, staleMember:
		if op.Group != "" && op.Asked.API != model.AddOffsetsToTxn {
			return (*Index).judgeMemberEpoch
		}
	case offsetOutOfRange:
		if api == model.Fetch {
			return (*Index).judgeOffset
		}
	}
	return nil
}

// unexplained starts the description of a refusal. why ends the sentence.
func unexplained(refusal *model.Op, why string, proof *model.Op, note string) *evidence.Finding {
	f := evidence.Found("%s's %s was refused with %s, although %s.",
		refusal.Client, refusal.Asked.API, refusal.Answer.Code, why)
	return new(f.Cite(refusal, "refused").Cite(proof, note))
}

// unsettledAt finds the first request that its client gave up, or that another broker served than the last like it.
func unsettledAt(requests []*model.Op) time.Duration {
	type subject struct {
		facts.PartitionID
		group, transactionalID string
	}
	servedBy := map[subject]string{}
	for _, op := range requests {
		if op.Answer == nil && op.Return != 0 {
			return op.Call
		}
		s := subject{PartitionID: partitionOf(op), group: op.Group}
		if atCoordinator(op) {
			s = subject{transactionalID: op.TransactionalID}
		}
		if op.Outcome != model.OK || op.Asked.API == model.DeleteTopics {
			continue
		}
		if before, served := servedBy[s]; served && !sameBroker(before, op.Asked.Broker) {
			return op.Call
		}
		servedBy[s] = op.Asked.Broker
	}
	return facts.Never
}

// sameBroker is false if the history does not name them.
func sameBroker(a, b string) bool { return a == b && a != "" }

// mayBeStale reports whether the profile lets a deposed broker have given the answer, from what it last knew.
func (x *Index) mayBeStale(op *model.Op) bool { return !x.Strict && x.unsettledAt <= op.Return }

func (x *Index) deleted(op *model.Op) bool {
	at, deleted := x.deletedAt[op.Topic]
	return deleted && at <= op.Return
}

func partitionOf(op *model.Op) facts.PartitionID {
	return facts.PartitionID{Topic: op.Topic, Index: op.Partition}
}

// decided is the latest that a broker can have chosen its answer. What the client does the moment it has the answer,
// such as starting a new instance, is then no cause of it.
func decided(op *model.Op) time.Duration { return max(op.Call, op.Return-1) }

// calledBy returns the operations that were called no later than at.
func calledBy(ops []*model.Op, at time.Duration) []*model.Op {
	return ops[:sort.Search(len(ops), func(i int) bool { return ops[i].Call > at })]
}

// last returns the last operation that was called by at and matches, or nil.
func last(ops []*model.Op, at time.Duration, matches func(*model.Op) bool) *model.Op {
	for _, op := range slices.Backward(calledBy(ops, at)) {
		if matches(op) {
			return op
		}
	}
	return nil
}

// succeededBefore reports whether op's success was known when another request was called.
func succeededBefore(op, other *model.Op) bool {
	return op.Outcome == model.OK && op.Return <= other.Call
}

// lostRequests are those that may take effect at any time. Each can explain the end of one thing: K is an epoch, say.
type lostRequests[K comparable] struct {
	requests []*model.Op
	blamed   map[K]bool
}

// explain reports whether one of them, called by at, has been spent on the thing or is left to spend.
func (l *lostRequests[K]) explain(thing K, at time.Duration) bool {
	if len(calledBy(l.requests, at)) > len(l.blamed) {
		if l.blamed == nil {
			l.blamed = map[K]bool{}
		}
		l.blamed[thing] = true
	}
	return l.blamed[thing]
}

package causes

import (
	"slices"
	"time"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/model"
)

// transactionalID is the story of one transactional id.
type transactionalID struct {
	requests []*model.Op
	// inits are the answered ones that may have raised the epoch.
	inits     []*model.Op
	lostInits lostRequests[model.Producer]
	// timeoutMs is the shortest transaction timeout that any instance asked for.
	timeoutMs int64
	tenures   map[model.Producer]*tenure
}

// A tenure is the time for which one producer id and epoch hold a transactional id. It lasts one transaction in
// version 2, and any number in version 1.
type tenure struct {
	id *transactionalID
	model.Producer
	// grants are the answers that handed the producer out, and requests those that carried it.
	grants, requests []*model.Op
	// ends are its EndTxn requests.
	ends []*model.Op
}

func (x *Index) fileUnderID(op *model.Op) {
	id := x.ids[op.TransactionalID]
	if id == nil {
		id = &transactionalID{tenures: map[model.Producer]*tenure{}, timeoutMs: -1}
		x.ids[op.TransactionalID] = id
	}
	id.requests = append(id.requests, op)
	if op.Asked.Producer != nil {
		t := id.tenure(*op.Asked.Producer)
		t.requests = append(t.requests, op)
		if op.Asked.API == model.EndTxn {
			t.ends = append(t.ends, op)
		}
	}
	if op.Outcome == model.OK && op.Answer.Producer != nil {
		t := id.tenure(*op.Answer.Producer)
		t.grants = append(t.grants, op)
	}
	if op.Asked.API != model.InitProducerID {
		return
	}
	switch {
	case x.lost(op):
		id.lostInits.requests = append(id.lostInits.requests, op)
	case op.Outcome != model.Failed || op.Answer.Code == concurrent:
		// An init that finds a transaction open aborts it, and is told to try again.
		id.inits = append(id.inits, op)
	default:
		return
	}
	if asked := max(int64(op.Asked.TimeoutMs), 0); id.timeoutMs < 0 || asked < id.timeoutMs {
		id.timeoutMs = asked
	}
}

func (id *transactionalID) tenure(p model.Producer) *tenure {
	if id.tenures[p] == nil {
		id.tenures[p] = &tenure{id: id, Producer: p}
	}
	return id.tenures[p]
}

// lost reports whether a coordinator's request may take effect after all that follows it. Kafka answers a write that
// it could not replicate in time, and meets it again when it next loads its log.
func (x *Index) lost(op *model.Op) bool {
	return op.Answer == nil || op.Outcome == model.Unknown && !x.Strict
}

// mayActAfter reports whether a coordinator's request can have taken effect at or after a time.
func (x *Index) mayActAfter(op *model.Op, since time.Duration) bool {
	return op.Outcome != model.Failed && (x.lost(op) || op.Return >= since)
}

// atCoordinator reports whether a request goes to the transaction's coordinator. The others reach it through a broker.
func atCoordinator(op *model.Op) bool {
	return isAdd(op) || op.Asked.API == model.InitProducerID || op.Asked.API == model.EndTxn
}

func isAdd(op *model.Op) bool {
	return op.Asked.API == model.AddPartitionsToTxn || op.Asked.API == model.AddOffsetsToTxn
}

func isWrite(op *model.Op) bool {
	return op.Asked.API == model.Produce || op.Asked.API == model.TxnOffsetCommit
}

// isVersion2 reports whether a request's version is one of those that stand for transaction version 2.
func isVersion2(op *model.Op) bool {
	switch op.Asked.API {
	case model.Produce:
		return op.Asked.Version >= 12
	case model.TxnOffsetCommit, model.EndTxn:
		return op.Asked.Version >= 5
	default:
		return false
	}
}

// opens reports whether a request begins a transaction if none is open.
func opens(op *model.Op) bool { return isAdd(op) || isWrite(op) && isVersion2(op) }

// lastHeld returns the last request, of those that count, whose success shows that the tenure outlived its call.
func (t *tenure) lastHeld(counts func(*model.Op) bool) *model.Op {
	held := last(t.grants, facts.Never, counts)
	accepted := last(t.requests, facts.Never, func(op *model.Op) bool {
		return op.Outcome == model.OK && counts(op) && (isAdd(op) || op.Asked.API == model.EndTxn && op.Asked.Commit)
	})
	if accepted != nil && isVersion2(accepted) {
		// The success may be a retry's, which only reports what an earlier attempt did.
		accepted = t.ends[slices.IndexFunc(t.ends, func(op *model.Op) bool {
			return op.Asked.Commit && op.Outcome != model.Failed
		})]
	}
	if accepted != nil && (held == nil || accepted.Call > held.Call) {
		return accepted
	}
	return held
}

// newerInit reports whether an answered init can have ended the tenure between two times.
func (t *tenure) newerInit(since, at time.Duration) bool {
	return nil != last(t.id.inits, at, func(init *model.Op) bool {
		return init.Return >= since && !slices.Contains(t.grants, init)
	})
}

// openedAt is the earliest that a transaction which was open at a time can have begun, or Never if none was.
func (x *Index) openedAt(t *tenure, at time.Duration) time.Duration {
	var idleAt time.Duration
	ended := last(t.ends, at, func(op *model.Op) bool { return op.Outcome == model.OK && !isVersion2(op) })
	if ended != nil {
		idleAt = ended.Call
	}
	for _, op := range calledBy(t.requests, at) {
		// A write may be refused after it has opened the transaction.
		if opens(op) && (isWrite(op) || x.mayActAfter(op, idleAt)) {
			return max(op.Call, idleAt)
		}
	}
	return facts.Never
}

// mayHaveTimedOut reports whether the coordinator was free to abort a transaction of the tenure by then.
func (x *Index) mayHaveTimedOut(t *tenure, at time.Duration) bool {
	opened := x.openedAt(t, at)
	return opened != facts.Never && x.Outlasts(opened, at, t.id.timeoutMs)
}

// mayHaveExpired reports whether the coordinator was free to forget the id before it answered.
func (x *Index) mayHaveExpired(id *transactionalID, refusal *model.Op) bool {
	if x.Header.TransactionalIDExpiryMs == 0 {
		return false
	}
	// The success of an EndTxn may be a retry's, which does not count as use.
	used := last(id.requests, refusal.Call, func(op *model.Op) bool {
		return succeededBefore(op, refusal) && op.Asked.API != model.EndTxn
	})
	return used == nil || x.Outlasts(used.Call, refusal.Return, x.Header.TransactionalIDExpiryMs)
}

// MustBeOpen reports whether the transaction of an acknowledged send cannot have ended by a time, although its client
// had not asked for that. It is false if the history lacks the requests.
func (x *Index) MustBeOpen(ack *model.Op, at time.Duration) bool {
	batch := x.batchOf(ack)
	if batch == nil || batch.TransactionalID == "" {
		return false
	}
	t := x.ids[batch.TransactionalID].tenure(*batch.Asked.Producer)
	held := t.lastHeld(func(op *model.Op) bool { return op.Return <= batch.Call })
	if held == nil || t.newerInit(held.Call, at) || len(calledBy(t.id.lostInits.requests, at)) > 0 {
		return false
	}
	ending := last(t.ends, at, func(op *model.Op) bool { return x.mayActAfter(op, batch.Call) })
	return ending == nil && !x.mayHaveTimedOut(t, max(at, batch.Call))
}

package causes

import (
	"fmt"
	"slices"

	"github.com/oncesim/oncesim/checker/internal/evidence"
	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/model"
)

// judgeTransactional looks for the cause of a fencing or state error. Any of them can mean that the tenure is over, and
// a state error also that the request does not fit the transaction.
func (x *Index) judgeTransactional(refusal *model.Op) *evidence.Finding {
	if refusal.Asked.Producer == nil {
		// In Kafka an init aborts the open transaction as a producer would, and can lose a race in the same way.
		if !x.Strict {
			return nil
		}
		return unexplained(refusal, "a new instance takes the id over in any state", nil, "")
	}
	t := x.ids[refusal.TransactionalID].tenure(*refusal.Asked.Producer)
	granted := slices.ContainsFunc(t.grants, func(op *model.Op) bool { return succeededBefore(op, refusal) })
	committed := x.committedBy(refusal)
	if !granted || x.mayBeMistaken(t, refusal, committed != nil) || isStateError(refusal) && x.misfits(t, refusal) {
		return nil
	}
	// Kafka may forget, at a failover, that it fenced a producer.
	held := t.lastHeld(func(op *model.Op) bool { return x.Strict || op.Return <= refusal.Call })
	if held.Call > decided(refusal) {
		return unexplained(refusal, "the coordinator went on to accept "+t.String(), held, "accepted afterwards")
	}
	// What was committed did not time out, unless a late request has opened another transaction.
	canTimeOut := committed == nil || slices.ContainsFunc(t.requests, func(op *model.Op) bool {
		return isAdd(op) && x.lost(op)
	})
	switch {
	case t.endedItself(refusal),
		canTimeOut && x.mayHaveTimedOut(t, refusal.Return),
		x.mayHaveExpired(t.id, refusal),
		t.newerInit(held.Call, decided(refusal)),
		t.id.lostInits.explain(t.Producer, decided(refusal)):
		return nil
	case committed != nil:
		why := fmt.Sprintf("%s took effect, and no newer instance had come", committed)
		f := unexplained(refusal, why, committed.Shown, "sees the transaction as committed")
		return new(f.Cite(t.ends[0], "the first attempt"))
	}
	why := "no newer instance had come, and no transaction can have reached its timeout"
	return unexplained(refusal, why, held, "shows that "+t.String()+" holds the id")
}

func isStateError(refusal *model.Op) bool {
	return refusal.Answer.Code == invalidState || refusal.Answer.Code == abortable
}

// committedBy returns the transaction that a request asked to commit, if that took effect.
func (x *Index) committedBy(request *model.Op) *facts.Txn {
	if request.Asked.API != model.EndTxn || !request.Asked.Commit {
		return nil
	}
	commits := calledBy(x.commits[request.Client], request.Call)
	if len(commits) == 0 {
		return nil
	}
	commit, client := commits[len(commits)-1], x.ClientByName[request.Client]
	within := commit.Return == 0 || commit.Return >= request.Return
	t := client.Txns[commit.Txn]
	if within && client.TransactionalID == request.TransactionalID && t.Fate == facts.Committed {
		return t
	}
	return nil
}

// mayBeMistaken reports whether Kafka's coordinator may have answered from a state that was out of date.
func (x *Index) mayBeMistaken(t *tenure, refusal *model.Op, committed bool) bool {
	if x.Strict {
		return false
	}
	// When epochs run out, the new producer id is handed out before the markers are written, and known only after.
	if first := t.grants[0]; first.Asked.API == model.EndTxn && first.Asked.Producer.ID != t.ID {
		return true
	}
	if !atCoordinator(refusal) {
		return x.mayBeStale(refusal)
	}
	elsewhere := func(op *model.Op) bool {
		return atCoordinator(op) && op.Outcome != model.Failed && !sameBroker(op.Asked.Broker, refusal.Asked.Broker)
	}
	if last(t.grants, decided(refusal), elsewhere) != nil || last(t.requests, decided(refusal), elsewhere) != nil {
		return true
	}
	// A write may have opened the transaction at a coordinator that the client has not heard of.
	return isStateError(refusal) && !committed && x.mayBeStale(refusal)
}

// endedItself reports whether the producer's own EndTxn of version 2 may have raised the epoch. That is no reason to
// refuse a retry of it, until the next epoch is in use.
func (t *tenure) endedItself(refusal *model.Op) bool {
	return nil != last(t.ends, decided(refusal), func(end *model.Op) bool {
		switch {
		case !isVersion2(end) || end.Outcome == model.Failed:
			return false
		case refusal.Asked.API != model.EndTxn || refusal.Asked.Commit != end.Asked.Commit:
			return true
		case end.Outcome != model.OK || end.Answer.Producer == nil:
			return false
		}
		return len(calledBy(t.id.tenure(*end.Answer.Producer).requests, decided(refusal))) > 0
	})
}

// misfits reports whether a request may not have suited the state of a transaction whose producer still held the id.
func (x *Index) misfits(t *tenure, refusal *model.Op) bool {
	// undone reports whether no transaction need be open for the refusal, or one of the EndTxns may have ended it.
	undone := func(opening, ending func(*model.Op) bool) bool {
		opened := last(t.requests, refusal.Call, func(op *model.Op) bool {
			return succeededBefore(op, refusal) && opening(op)
		})
		return opened == nil || nil != last(t.ends, decided(refusal), func(end *model.Op) bool {
			return ending(end) && x.mayActAfter(end, opened.Call)
		})
	}
	switch {
	case refusal.Asked.API == model.EndTxn:
		// Version 2 can abort when nothing is open.
		needsOpen := refusal.Asked.Commit || !isVersion2(refusal)
		return needsOpen && undone(opens, func(end *model.Op) bool { return end.Asked.Commit != refusal.Asked.Commit })
	case !isWrite(refusal):
		return false
	case refusal.Answer.Code == invalidState && x.mayMeetMarker(t, refusal), x.deleted(refusal):
		return true
	}
	adds := func(op *model.Op) bool { return addsPlaceOf(op, refusal) }
	return !isVersion2(refusal) && undone(adds, func(*model.Op) bool { return true })
}

func addsPlaceOf(add, write *model.Op) bool {
	if write.Asked.API == model.TxnOffsetCommit {
		return add.Asked.API == model.AddOffsetsToTxn && add.Group == write.Group
	}
	return slices.Contains(add.Asked.Partitions, model.TopicPartition{Topic: write.Topic, Partition: write.Partition})
}

// mayMeetMarker reports whether a marker may have landed between a write's check with the coordinator and its append,
// which voids the check. Markers are sent again at will, so any earlier transaction of the id may be the source.
func (x *Index) mayMeetMarker(t *tenure, write *model.Op) bool {
	// A partition that forgets a producer meanwhile cannot tell whose marker it was.
	if expiry := x.Header.ProducerExpiryMs; expiry > 0 && x.Outlasts(write.Call, write.Return, expiry) {
		return true
	}
	return nil != last(t.id.requests, decided(write), func(op *model.Op) bool {
		return op.Asked.API == model.EndTxn || opens(op) && *op.Asked.Producer != t.Producer
	})
}

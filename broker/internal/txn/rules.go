package txn

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
)

// decision is a rule's verdict on a request.
type decision struct {
	// next is logged before the answer is given. Without it nothing changes.
	next *Entry
	// needsID asks to be judged again with a fresh producer id at hand.
	needsID bool

	err      *kerr.Error
	producer Producer
}

// facts are what a rule may know besides the entry, which is nil for a new id.
type facts struct {
	now int64
	// freshID is an unused producer id, or none.
	freshID int64
	// clusterTV2 is the version of the aborts that the coordinator begins.
	clusterTV2 bool
	firstEpoch int16
}

func refuse(err *kerr.Error) decision { return decision{err: err, producer: Producer{none, none}} }

// initProducer gives the id to a new instance or, when held names the epoch that
// the caller has, a new epoch to the same one.
func initProducer(e *Entry, f facts, held Producer, timeoutMs int32) decision {
	next := Entry{State: Empty, PreviousID: none, NextID: none, RetryEpoch: none, TimeoutMs: timeoutMs, StartedAt: none}
	fresh := held.ID == none
	switch {
	case e == nil:
		next.Producer = Producer{f.freshID, f.firstEpoch}
	case e.awaitsNewID(held):
		return refuse(kerr.ConcurrentTransactions)
	case !fresh && held.ID != e.ID && (held.ID != e.PreviousID || held.Epoch < lastEpoch):
		return refuse(kerr.ProducerFenced)
	case e.Prepared():
		return refuse(kerr.ConcurrentTransactions)
	case e.State == Ongoing:
		d := forceAbort(e, f)
		d.err, d.producer = kerr.ConcurrentTransactions, Producer{none, none}
		return d
	case fresh || held == e.Producer:
		next.Producer, next.PreviousID, next.RetryEpoch = Producer{e.ID, e.Epoch + 1}, e.PreviousID, held.Epoch
		if e.Epoch >= lastEpoch {
			next.Producer, next.PreviousID = Producer{f.freshID, 0}, e.ID
		}
	case held.Epoch == e.RetryEpoch:
		next.Producer, next.PreviousID, next.RetryEpoch = e.Producer, e.PreviousID, e.RetryEpoch
	default:
		return refuse(kerr.ProducerFenced)
	}
	return decision{next: &next, producer: next.Producer, needsID: next.ID == none}
}

// awaitsNewID reports that p has the id which EndTxn gave it when its epochs ran
// out. That id takes over only after the markers.
func (e *Entry) awaitsNewID(p Producer) bool { return e.Prepared() && p.ID == e.NextID && p.ID != none }

// checkOwner refuses all but the current producer.
func checkOwner(e *Entry, p Producer) *kerr.Error {
	switch {
	case e != nil && e.awaitsNewID(p):
		return kerr.ConcurrentTransactions
	case e == nil || p.ID != e.ID:
		return kerr.InvalidProducerIDMapping
	case p.Epoch != e.Epoch || p.Epoch > lastEpoch:
		return kerr.ProducerFenced
	}
	return nil
}

// checkWriter refuses all but a producer that may write now.
func checkWriter(e *Entry, p Producer) *kerr.Error {
	if err := checkOwner(e, p); err != nil {
		return err
	}
	if e.Prepared() {
		return kerr.ConcurrentTransactions
	}
	return nil
}

// addPartitions opens a transaction, or widens the open one.
func addPartitions(e *Entry, f facts, p Producer, partitions []Partition) decision {
	if err := checkWriter(e, p); err != nil {
		return refuse(err)
	}
	next := *e
	next.Partitions = slices.Concat(e.Partitions, partitions)
	slices.SortFunc(next.Partitions, comparePartitions)
	next.Partitions = slices.Compact(next.Partitions)
	if e.State != Ongoing {
		next.State, next.StartedAt = Ongoing, f.now
	} else if len(next.Partitions) == len(e.Partitions) {
		return decision{}
	}
	return decision{next: &next}
}

// outcome returns the two states that end a transaction one way.
func outcome(commit bool) (prepare, complete State) {
	if commit {
		return PrepareCommit, CompleteCommit
	}
	return PrepareAbort, CompleteAbort
}

// endTV1 ends a transaction and leaves the epoch alone. So it cannot tell a late
// request from one about the transaction that is open now.
func endTV1(e *Entry, p Producer, commit bool) decision {
	if err := checkOwner(e, p); err != nil {
		return refuse(err)
	}
	prepare, complete := outcome(commit)
	switch e.State {
	case Ongoing:
		next := *e
		next.State, next.TV2 = prepare, false
		return decision{next: &next, producer: p}
	case prepare:
		return refuse(kerr.ConcurrentTransactions)
	case complete:
		return decision{producer: p}
	}
	return refuse(kerr.InvalidTxnState)
}

// endTV2 ends a transaction and raises the epoch, so the epoch before marks a retry.
func endTV2(e *Entry, f facts, p Producer, commit bool) decision {
	prepare, complete := outcome(commit)
	if e != nil && e.TV2 && e.State != Empty && e.State != Ongoing && p == e.endedAs() {
		switch e.State {
		case prepare:
			return refuse(kerr.ConcurrentTransactions)
		case complete:
			return decision{producer: e.Producer}
		}
		return refuse(kerr.InvalidTxnState)
	}
	if e != nil && e.Epoch == 0 && p == (Producer{e.PreviousID, lastEpoch}) {
		return refuse(kerr.ProducerFenced)
	}
	// The owner may end its next transaction, which is empty, while the markers of
	// the last are still on their way. It then has only to wait.
	if err := checkWriter(e, p); err != nil {
		return refuse(err)
	}
	if commit && e.State != Ongoing {
		return refuse(kerr.InvalidTxnState)
	}
	return prepareTV2(e, f, prepare)
}

// endedAs is the producer before the bump that ended the last transaction.
func (e *Entry) endedAs() Producer {
	if e.Epoch == 0 {
		return Producer{e.PreviousID, lastEpoch}
	}
	return Producer{e.ID, e.Epoch - 1}
}

func prepareTV2(e *Entry, f facts, prepare State) decision {
	next := *e
	next.State, next.TV2, next.Epoch, next.RetryEpoch = prepare, true, e.Epoch+1, e.Epoch
	if e.Epoch < lastEpoch {
		return decision{next: &next, producer: next.Producer}
	}
	next.NextID = f.freshID
	return decision{next: &next, producer: Producer{f.freshID, 0}, needsID: f.freshID == none}
}

// forceAbort aborts an open transaction against its producer's will. The epoch
// rises exactly once, so that the producer cannot go on with the remainder.
func forceAbort(e *Entry, f facts) decision {
	if f.clusterTV2 {
		return prepareTV2(e, f, PrepareAbort)
	}
	next := *e
	next.State, next.TV2, next.Epoch, next.RetryEpoch = PrepareAbort, false, e.Epoch+1, none
	return decision{next: &next}
}

// completed is a prepared entry after its last marker.
func completed(e *Entry) *Entry {
	next := *e
	_, next.State = outcome(e.State == PrepareCommit)
	next.Partitions = nil
	if e.NextID != none {
		next.Producer, next.PreviousID, next.NextID = Producer{e.NextID, 0}, e.ID, none
	}
	return &next
}

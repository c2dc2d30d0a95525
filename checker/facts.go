package checker

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/oncesim/oncesim/model"
)

// never is later than any time in a history, with room to add to it.
const never = time.Duration(math.MaxInt64 / 4 * 3)

// facts is a history, indexed and with its unknown outcomes settled.
type facts struct {
	header model.Header
	strict bool
	budget int

	ops          []*model.Op // by call time
	clients      []*client
	clientByName map[string]*client
	txns         []*txn
	partitions   []*partition
	partitionAt  map[partitionID]*partition
	topics       map[string][]*partition
	cursors      []*cursor
	cursorAt     map[cursorID]*cursor
	effects      map[string][]*model.Op
	apps         []*app
}

// An action is all the attempts at one operation.
type action struct {
	// op is the attempt that succeeded, or else the first.
	op *model.Op
	// ret is the time of success, or never.
	call, ret time.Duration
	outcome   model.Outcome
}

func newAction(op *model.Op) action {
	a := action{op: op, call: op.Call, ret: never, outcome: model.Failed}
	a.attempt(op)
	return a
}

func (a *action) attempt(op *model.Op) {
	switch {
	case op.Outcome == model.OK && op.Return < a.ret:
		a.op, a.ret, a.outcome = op, op.Return, model.OK
	case op.Outcome == model.Unknown && a.outcome == model.Failed:
		a.op, a.outcome = op, model.Unknown
	}
}

type client struct {
	name            string
	transactionalID string
	txnVersion      int32
	inits           []*action
	sends           []*send
	offsetCommits   []*offsetCommit
	txns            map[int64]*txn
}

// A fate is how a transaction, or a record, ended.
type fate int

const (
	open fate = iota // the history does not tell
	committed
	aborted
)

type txn struct {
	client  *client
	number  int64
	sends   []*send
	offsets []*offsetCommit
	commit  *action // nil if never requested
	abort   *model.Op
	fate    fate
	// shown is the first operation that saw any of it as committed, and
	// hidden a record that proves by its absence that it was not.
	shown  *model.Op
	hidden *slot
}

func (t *txn) String() string { return fmt.Sprintf("transaction %d of %s", t.number, t.client.name) }

func (t *txn) acknowledged() bool { return t.commit != nil && t.commit.outcome == model.OK }

// refused reports whether the client knew that the transaction did not commit.
func (t *txn) refused() bool { return t.commit == nil || t.commit.outcome == model.Failed }

type send struct {
	action
	client    *client
	txn       *txn
	partition *partition
	records   []sent
}

// sent is one record of a send.
type sent struct {
	*model.Record
	send *send
	// slot is where it lies, if known. Any further copies follow slot.copy.
	slot *slot
}

// fate says whether the send's records count, provided that they landed.
func (s *send) fate() fate {
	switch {
	case s.outcome == model.Failed:
		return aborted
	case s.txn == nil:
		return committed
	}
	return s.txn.fate
}

// visibleFrom is the earliest time at which the records can have committed.
func (s *send) visibleFrom() time.Duration {
	if s.txn != nil && s.txn.commit != nil {
		return s.txn.commit.call
	}
	return s.call
}

type offsetCommit struct {
	action
	txn *txn
}

func (o *offsetCommit) fate() fate {
	switch {
	case o.outcome == model.Failed || o.txn != nil && o.txn.fate == aborted:
		return aborted
	case o.outcome == model.OK && (o.txn == nil || o.txn.fate == committed):
		return committed
	}
	return open
}

type cursorID struct {
	group string
	partitionID
}

// A cursor is the story of one group's offset in one partition.
type cursor struct {
	cursorID
	writes   []cursorWrite
	byOffset map[int64][]*offsetCommit
	fetches  []cursorFetch
}

type cursorWrite struct {
	*offsetCommit
	offset int64
}

type cursorFetch struct {
	op     *model.Op
	offset int64
}

// survey finds the facts of the logs and transactions.
func survey(h *model.History, opts Options) (*facts, error) {
	header := h.Header
	header.Profile = cmp.Or(opts.Profile, header.Profile)
	if err := (&model.History{Header: header, Ops: h.Ops}).Validate(); err != nil {
		return nil, err
	}
	f := &facts{
		header: header, strict: header.Profile == model.Strict, budget: cmp.Or(opts.Budget, defaultBudget),
		ops:          slices.Clone(h.Ops),
		clientByName: map[string]*client{}, partitionAt: map[partitionID]*partition{}, topics: map[string][]*partition{},
		cursorAt: map[cursorID]*cursor{}, effects: map[string][]*model.Op{},
	}
	slices.SortStableFunc(f.ops, func(a, b *model.Op) int { return cmp.Compare(a.Call, b.Call) })
	if err := f.index(); err != nil {
		return nil, err
	}
	for _, p := range f.partitions {
		p.place()
		f.attribute(p)
		p.findMisses()
	}
	f.settle()
	return f, nil
}

// gather adds those of the applications.
func gather(h *model.History, opts Options) (*facts, error) {
	f, err := survey(h, opts)
	if err != nil {
		return nil, err
	}
	for i := range f.header.Applications {
		decl := &f.header.Applications[i]
		a, err := f.newApp(decl, opts.References)
		if err != nil {
			return nil, fmt.Errorf("application %q: %w", decl.Name, err)
		}
		f.apps = append(f.apps, a)
	}
	return f, nil
}

func (f *facts) countTxns() TxnCounts {
	var n TxnCounts
	for _, t := range f.txns {
		switch {
		case t.acknowledged():
			n.Committed++
		case t.refused():
			n.Aborted++
		default:
			n.Unknown++
		}
	}
	return n
}

// outlasts reports whether a period of so many milliseconds can have passed,
// on some clock of the run, between two true times.
func (f *facts) outlasts(from, to time.Duration, periodMs int64) bool {
	return to-from >= time.Duration(periodMs)*time.Millisecond-f.header.ClockSkew
}

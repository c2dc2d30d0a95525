// Package facts works out what a history shows: which send put each record where, how each transaction ended, and
// what each application should have put out. It judges nothing.
package facts

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/oncesim/oncesim/model"
)

// Never is later than any time in a history, with room to add to it.
const Never = time.Duration(math.MaxInt64 / 4 * 3)

// Facts is a history, indexed and with its unknown outcomes settled.
type Facts struct {
	Header model.Header
	Strict bool

	Ops          []*model.Op // by call time
	Requests     []*model.Op // by call time, and not among Ops
	Clients      []*Client
	ClientByName map[string]*Client
	Txns         []*Txn
	Partitions   []*Partition
	PartitionAt  map[PartitionID]*Partition
	Topics       map[string][]*Partition
	Cursors      []*Cursor
	cursorAt     map[cursorID]*Cursor
	Effects      map[string][]*model.Op
	Apps         []*App
}

// An Action is all the attempts at one operation.
type Action struct {
	// Op is the attempt that succeeded, or else the first.
	Op *model.Op
	// Return is the time of success, or never.
	Call, Return time.Duration
	Outcome      model.Outcome
}

func newAction(op *model.Op) Action {
	a := Action{Op: op, Call: op.Call, Return: Never, Outcome: model.Failed}
	a.attempt(op)
	return a
}

func (a *Action) attempt(op *model.Op) {
	switch {
	case op.Outcome == model.OK && op.Return < a.Return:
		a.Op, a.Return, a.Outcome = op, op.Return, model.OK
	case op.Outcome == model.Unknown && a.Outcome == model.Failed:
		a.Op, a.Outcome = op, model.Unknown
	}
}

type Client struct {
	Name            string
	TransactionalID string
	TxnVersion      int32
	Inits           []*Action
	Sends           []*Send
	OffsetCommits   []*OffsetCommit
	Txns            map[int64]*Txn
}

// A Fate is how a transaction, or a record, ended.
type Fate int

const (
	Open Fate = iota // the history does not tell
	Committed
	Aborted
)

type Txn struct {
	Client  *Client
	Number  int64
	Sends   []*Send
	Offsets []*OffsetCommit
	Commit  *Action // nil if never requested
	Abort   *model.Op
	Fate    Fate
	// Shown is the first operation that saw any of it as committed, and
	// hidden a record that proves by its absence that it was not.
	Shown  *model.Op
	Hidden *Slot
}

func (t *Txn) String() string { return fmt.Sprintf("transaction %d of %s", t.Number, t.Client.Name) }

func (t *Txn) Acknowledged() bool { return t.Commit != nil && t.Commit.Outcome == model.OK }

// Refused reports whether the client knew that the transaction did not commit.
func (t *Txn) Refused() bool { return t.Commit == nil || t.Commit.Outcome == model.Failed }

type Send struct {
	Action
	Client    *Client
	Txn       *Txn
	Partition *Partition
	Records   []Sent
}

// Sent is one record of a send.
type Sent struct {
	*model.Record
	Send *Send
	// Slot is where it lies, if known. Any further copies follow slot.copy.
	Slot *Slot
}

// Fate says whether the send's records count, provided that they landed.
func (s *Send) Fate() Fate {
	switch {
	case s.Outcome == model.Failed:
		return Aborted
	case s.Txn == nil:
		return Committed
	}
	return s.Txn.Fate
}

// VisibleFrom is the earliest time at which the records can have committed.
func (s *Send) VisibleFrom() time.Duration {
	if s.Txn != nil && s.Txn.Commit != nil {
		return s.Txn.Commit.Call
	}
	return s.Call
}

type OffsetCommit struct {
	Action
	Txn *Txn
}

func (o *OffsetCommit) Fate() Fate {
	switch {
	case o.Outcome == model.Failed || o.Txn != nil && o.Txn.Fate == Aborted:
		return Aborted
	case o.Outcome == model.OK && (o.Txn == nil || o.Txn.Fate == Committed):
		return Committed
	}
	return Open
}

type cursorID struct {
	Group string
	PartitionID
}

// A Cursor is the story of one group's offset in one partition.
type Cursor struct {
	cursorID
	Writes   []CursorWrite
	ByOffset map[int64][]*OffsetCommit
	Fetches  []CursorFetch
}

type CursorWrite struct {
	*OffsetCommit
	Offset int64
}

type CursorFetch struct {
	Op     *model.Op
	Offset int64
}

// Survey finds the facts of the logs and transactions.
func Survey(h *model.History, profile model.Profile) (*Facts, error) {
	header := h.Header
	header.Profile = cmp.Or(profile, header.Profile)
	if err := (&model.History{Header: header, Ops: h.Ops}).Validate(); err != nil {
		return nil, err
	}
	f := &Facts{
		Header: header, Strict: header.Profile == model.Strict,
		Ops:          slices.Clone(h.Ops),
		ClientByName: map[string]*Client{}, PartitionAt: map[PartitionID]*Partition{}, Topics: map[string][]*Partition{},
		cursorAt: map[cursorID]*Cursor{}, Effects: map[string][]*model.Op{},
	}
	slices.SortStableFunc(f.Ops, func(a, b *model.Op) int { return cmp.Compare(a.Call, b.Call) })
	f.separateRequests()
	if err := f.index(); err != nil {
		return nil, err
	}
	for _, p := range f.Partitions {
		p.place()
		f.attribute(p)
		p.findMisses()
	}
	f.settle()
	return f, nil
}

// Gather adds those of the applications.
func Gather(h *model.History, profile model.Profile, references map[string]model.Reference) (*Facts, error) {
	f, err := Survey(h, profile)
	if err != nil {
		return nil, err
	}
	for i := range f.Header.Applications {
		decl := &f.Header.Applications[i]
		a, err := f.newApp(decl, references)
		if err != nil {
			return nil, fmt.Errorf("application %q: %w", decl.Name, err)
		}
		f.Apps = append(f.Apps, a)
	}
	return f, nil
}

// Outlasts reports whether a period of so many milliseconds can have passed,
// on some clock of the run, between two true times.
func (f *Facts) Outlasts(from, to time.Duration, periodMs int64) bool {
	return to-from >= time.Duration(periodMs)*time.Millisecond-f.Header.ClockSkew
}

// DoneAt is when a commit that took effect was first known to have.
func (o *OffsetCommit) DoneAt() time.Duration {
	switch t := o.Txn; {
	case t == nil:
		return o.Return
	case t.Shown != nil:
		return min(t.Commit.Return, t.Shown.Return)
	default:
		return t.Commit.Return
	}
}

// MayYieldTo reports whether other can lie later in the coordinator's log. A
// plain commit always can, as nothing fences a late copy of its request.
func (o *OffsetCommit) MayYieldTo(other *OffsetCommit) bool {
	return other.Txn == nil || other.Txn == o.Txn || other.Return >= o.Call
}

func (f Fate) String() string { return [...]string{"open", "committed", "aborted"}[f] }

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

	// began is the first call, before which every topic was empty.
	began    time.Duration
	matching Matching
	// options has the number of options at each choice that the matching met.
	options []int
}

// An Action is all the attempts at one operation.
type Action struct {
	// Op is the attempt that succeeded, or else the first.
	Op *model.Op
	// Return is the time of success, or Never.
	Call, Return time.Duration
	Outcome      model.Outcome
	// doubted is true if some attempt got no definite answer.
	doubted bool
}

func newAction(op *model.Op) Action {
	a := Action{Op: op, Call: op.Call, Return: Never, Outcome: model.Failed}
	a.attempt(op)
	return a
}

func (a *Action) attempt(op *model.Op) {
	a.doubted = a.doubted || op.Outcome == model.Unknown
	switch {
	case op.Outcome == model.OK && op.Return < a.Return:
		a.Op, a.Return, a.Outcome = op, op.Return, model.OK
	case op.Outcome == model.Unknown && a.Outcome == model.Failed:
		a.Op, a.Outcome = op, model.Unknown
	}
}

// A Client is one life of one client.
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

// The fates.
const (
	Open Fate = iota // the history does not tell
	Committed
	Aborted
)

// A Txn is one transaction of one client.
type Txn struct {
	Client  *Client
	Number  int64
	Sends   []*Send
	Offsets []*OffsetCommit
	Commit  *Action // nil if never requested
	// Abort is the first attempt to abort it that succeeded, or else the first.
	Abort *model.Op
	Fate  Fate
	// Shown is the first operation that saw any of it as committed, and
	// Hidden a record that proves by its absence that it was not.
	Shown  *model.Op
	Hidden *Slot
}

func (t *Txn) String() string { return fmt.Sprintf("transaction %d of %s", t.Number, t.Client.Name) }

// Acknowledged reports whether the client was told that the transaction committed.
func (t *Txn) Acknowledged() bool { return t.Commit != nil && t.Commit.Outcome == model.OK }

// Refused reports whether the client knew that the transaction did not commit.
func (t *Txn) Refused() bool {
	return t.Commit == nil || t.Commit.Outcome == model.Failed || t.AbortedFirst()
}

// AbortedFirst reports whether an abort was acknowledged before any commit that could win was asked for. That is final.
func (t *Txn) AbortedFirst() bool {
	if t.Abort == nil || t.Abort.Outcome != model.OK {
		return false
	}
	return t.Commit == nil || t.Abort.Return <= t.Commit.Call && t.Abort.Call < t.Commit.Call
}

// Empty reports whether the transaction has no write that can have arrived. A client may end such a one by itself.
func (t *Txn) Empty() bool {
	return !slices.ContainsFunc(t.Sends, func(s *Send) bool { return s.Outcome != model.Failed }) &&
		!slices.ContainsFunc(t.Offsets, func(o *OffsetCommit) bool { return o.Outcome != model.Failed })
}

// A Send is all the attempts at one batch.
type Send struct {
	Action
	Client    *Client
	Txn       *Txn
	Partition *Partition
	Records   []Sent
	// Torn is a record of it that lies where the rest of the batch cannot lie around it.
	Torn *Slot
}

// Sent is one record of a send.
type Sent struct {
	*model.Record
	Send *Send
	// Slot is where it lies, if known. Any further copies follow Slot.Copy.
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

// Survey finds the facts of the logs and transactions.
func Survey(h *model.History, profile model.Profile) (*Facts, error) {
	return survey(h, profile, Matching{})
}

func survey(h *model.History, profile model.Profile, matching Matching) (*Facts, error) {
	header := h.Header
	header.Profile = cmp.Or(profile, header.Profile)
	if err := (&model.History{Header: header, Ops: h.Ops}).Validate(); err != nil {
		return nil, err
	}
	f := &Facts{
		Header: header, Strict: header.Profile == model.Strict,
		Ops:          slices.Clone(h.Ops),
		ClientByName: map[string]*Client{}, PartitionAt: map[PartitionID]*Partition{},
		Topics:   map[string][]*Partition{},
		cursorAt: map[cursorID]*Cursor{}, Effects: map[string][]*model.Op{},
		matching: matching,
	}
	slices.SortStableFunc(f.Ops, func(a, b *model.Op) int { return cmp.Compare(a.Call, b.Call) })
	f.separateRequests()
	if err := f.index(); err != nil {
		return nil, err
	}
	if len(f.Ops) > 0 {
		f.began = f.Ops[0].Call
	}
	f.traceCommits(h.Ops)
	for _, p := range f.Partitions {
		p.Recorded = slices.ContainsFunc(f.Topics[p.Topic], func(p *Partition) bool { return len(p.Sends) > 0 })
		p.place()
		p.joinReads()
	}
	f.attribute()
	return f, nil
}

// Gather adds those of the applications.
func Gather(
	h *model.History, profile model.Profile, references map[string]model.Reference, m Matching,
) (*Facts, error) {
	f, err := survey(h, profile, m)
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

func (f Fate) String() string { return [...]string{"open", "committed", "aborted"}[f] }

package model

import (
	"cmp"
	"io"
	"slices"
	"sync"
	"time"
)

// A Recorder collects a history in memory. Goroutines may share it.
type Recorder struct {
	now func() time.Duration

	mu     sync.Mutex
	header Header
	ops    []*Op
	lastID int64
}

// NewRecorder returns a Recorder that stamps operations with now, the true
// time of the run.
func NewRecorder(header Header, now func() time.Duration) *Recorder {
	return &Recorder{header: header, now: now}
}

// Call records that op begins, and gives it an ID. Call it before the request
// leaves. The caller sets the results on the returned Op and then passes it to
// Return; until then its outcome is Unknown. Slices are kept, not copied.
func (r *Recorder) Call(op Op) *Op {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastID++
	op.ID, op.Call, op.Outcome = r.lastID, r.now(), Unknown
	r.ops = append(r.ops, &op)
	return &op
}

// Return records how op ended. err may be nil.
func (r *Recorder) Return(op *Op, outcome Outcome, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	op.Return, op.Outcome = r.now(), outcome
	if err != nil {
		op.Error = err.Error()
	}
}

// Done records an operation that began at call and has just ended: in success,
// unless op has another outcome. It suits those that change nothing, such as reads.
func (r *Recorder) Done(call time.Duration, op Op) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastID++
	op.ID = r.lastID
	op.Call, op.Return = call, r.now()
	op.Outcome = cmp.Or(op.Outcome, OK)
	r.ops = append(r.ops, &op)
}

// Now returns the time on the Recorder's clock.
func (r *Recorder) Now() time.Duration { return r.now() }

// Merge adds the operations that another process wrote: lines of the history
// format, without a header or an end line. That process may have been killed,
// so a broken last line is dropped if it lacks its newline.
func (r *Recorder) Merge(part io.Reader) error {
	ops, err := decodePart(part)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ops = append(r.ops, ops...)
	return nil
}

// Amend changes what has been recorded so far, for a setting that only the run itself reveals.
func (r *Recorder) Amend(change func(*History)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := History{Header: r.header, Ops: r.ops}
	change(&h)
	r.header, r.ops = h.Header, h.Ops
}

// History returns what was recorded. Call it once the clients have stopped.
func (r *Recorder) History() *History {
	r.mu.Lock()
	defer r.mu.Unlock()
	return &History{Header: r.header, Ops: slices.Clone(r.ops)}
}

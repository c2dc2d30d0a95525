package checker

import (
	"cmp"
	"slices"
	"time"

	"github.com/oncesim/oncesim/model"
)

// A step is what an application did as one unit: a transaction, or a batch of
// output together with the plain offset commit that followed it.
type step struct {
	client    *client
	txn       *txn // nil for a batch
	offsetsOp *model.Op
	offsets   []stepOffset
	outputs   []*output
	call, ret time.Duration
	// certain is false if the step may never have happened.
	certain bool
}

type stepOffset struct {
	input  *input
	offset int64
}

// collectSteps divides the application's commits and outputs into steps, in
// order of call.
func (f *facts) collectSteps(a *app) {
	byTxn, plain := map[*txn]*step{}, map[*client][]*step{}
	for _, c := range f.clients {
		for _, o := range c.offsetCommits {
			offsets := f.offsetsOf(a, o)
			if len(offsets) == 0 {
				continue
			}
			s := byTxn[o.txn]
			if s == nil {
				s = &step{client: c, txn: o.txn, call: o.call, ret: o.ret, certain: o.fate() == committed}
				a.steps = append(a.steps, s)
				if t := o.txn; t != nil {
					s.call, s.ret, s.certain, byTxn[t] = t.commit.call, t.commit.ret, t.fate == committed, s
				} else {
					plain[c] = append(plain[c], s)
				}
			}
			s.offsetsOp = o.op
			s.advance(offsets)
		}
	}
	unfinished := map[*client]*step{}
	for _, o := range a.outputs {
		if o.send == nil {
			continue
		}
		c, s := o.send.client, byTxn[o.send.txn]
		if s == nil {
			if s = nextCommit(plain[c], o.send); s == nil {
				s = cmp.Or(unfinished[c], &step{client: c, call: never})
				if unfinished[c] == nil {
					unfinished[c], a.steps = s, append(a.steps, s)
				}
				s.ret = max(s.ret, o.knownAt())
			}
			s.call, s.certain = min(s.call, o.send.call), s.certain || o.certain
		}
		s.outputs = append(s.outputs, o)
	}
	slices.SortStableFunc(a.steps, func(x, y *step) int { return cmp.Compare(x.call, y.call) })
	for _, s := range a.steps {
		for _, to := range s.offsets {
			to.input.perhapsConsumed = max(to.input.perhapsConsumed, to.offset)
			if s.certain {
				to.input.consumed = max(to.input.consumed, to.offset)
			}
		}
	}
}

// offsetsOf returns the part of a commit that may have moved the application.
func (f *facts) offsetsOf(a *app, o *offsetCommit) []stepOffset {
	if o.op.Group != a.Group || o.fate() == aborted {
		return nil
	}
	var offsets []stepOffset
	for _, at := range o.op.Offsets {
		if !slices.Contains(a.Inputs, at.Topic) {
			continue
		}
		id := partitionID{at.Topic, at.Partition}
		in := a.inputAt[id]
		if in == nil {
			in = a.input(&partition{partitionID: id})
		}
		offsets = append(offsets, stepOffset{in, at.Offset})
	}
	return offsets
}

// advance adds offsets to the step; a later one replaces an earlier.
func (s *step) advance(offsets []stepOffset) {
	for _, to := range offsets {
		if i := slices.IndexFunc(s.offsets, func(o stepOffset) bool { return o.input == to.input }); i >= 0 {
			s.offsets[i] = to
		} else {
			s.offsets = append(s.offsets, to)
		}
	}
}

// nextCommit returns the first of a client's plain commits after its send.
func nextCommit(commits []*step, snd *send) *step {
	i, _ := slices.BinarySearchFunc(commits, snd, func(s *step, snd *send) int {
		return cmp.Or(cmp.Compare(s.offsetsOp.Call, snd.call), cmp.Compare(s.offsetsOp.ID, snd.op.ID))
	})
	if i == len(commits) {
		return nil
	}
	return commits[i]
}

// knownAt is when a sent output was known to be visible, or never.
func (o *output) knownAt() time.Duration {
	at := o.send.ret
	if t := o.send.txn; t != nil {
		at = never
		if t.commit != nil {
			at = t.commit.ret
		}
	}
	if o.slot != nil && o.slot.shown != nil {
		at = min(at, o.slot.shown.Return)
	}
	return at
}

// op returns the operation that stands for the step.
func (s *step) op() *model.Op {
	switch {
	case s.txn != nil:
		return s.txn.commit.op
	case s.offsetsOp != nil:
		return s.offsetsOp
	}
	return s.outputs[0].op
}

func (s *step) String() string {
	if s.txn != nil {
		return s.txn.String()
	}
	return "a batch of " + s.client.name
}

package facts

import (
	"cmp"
	"slices"
	"time"

	"github.com/oncesim/oncesim/model"
)

// A Step is what an application did as one unit: a transaction, or a batch of
// output together with the plain offset commit that followed it.
type Step struct {
	Client       *Client
	Txn          *Txn // nil for a batch
	LastCommit   *OffsetCommit
	OffsetsOp    *model.Op
	Offsets      []StepOffset
	Outputs      []*Output
	Call, Return time.Duration
	// Certain is false if the step may never have happened.
	Certain bool
}

// A StepOffset is how far a step moves one input.
type StepOffset struct {
	Input  *Input
	Offset int64
}

// collectSteps divides the application's commits and outputs into steps, in
// order of call.
func (f *Facts) collectSteps(a *App) {
	byTxn, plain := make(map[*Txn]*Step, len(f.Txns)), map[*Client][]*Step{}
	for _, c := range f.Clients {
		for _, o := range c.OffsetCommits {
			offsets := f.offsetsOf(a, o)
			if len(offsets) == 0 {
				continue
			}
			s := byTxn[o.Txn]
			if s == nil {
				s = &Step{Client: c, Txn: o.Txn, Call: o.Call, Return: o.Return, Certain: o.Fate() == Committed}
				a.Steps = append(a.Steps, s)
				if t := o.Txn; t != nil {
					s.Call, s.Return = t.Commit.Call, t.Commit.Return
					s.Certain = t.Fate == Committed
					byTxn[t] = s
				} else {
					plain[c] = append(plain[c], s)
				}
			}
			s.LastCommit, s.OffsetsOp = o, o.Op
			s.advance(offsets)
		}
	}
	unfinished := map[*Client]*Step{}
	for _, o := range a.Produced {
		if o.Send == nil {
			continue
		}
		c, s := o.Send.Client, byTxn[o.Send.Txn]
		if s == nil {
			s = nextCommit(plain[c], o.Send)
			if s == nil {
				s = cmp.Or(unfinished[c], &Step{Client: c, Call: Never})
				if unfinished[c] == nil {
					unfinished[c] = s
					a.Steps = append(a.Steps, s)
				}
				s.Return = max(s.Return, o.knownAt())
			}
			s.Call, s.Certain = min(s.Call, o.Send.Call), s.Certain || o.Certain
		}
		s.Outputs = append(s.Outputs, o)
	}
	slices.SortStableFunc(a.Steps, func(x, y *Step) int { return cmp.Compare(x.Call, y.Call) })
	for _, s := range a.Steps {
		for _, to := range s.Offsets {
			to.Input.PerhapsConsumed = max(to.Input.PerhapsConsumed, to.Offset)
			if s.Certain {
				to.Input.Consumed = max(to.Input.Consumed, to.Offset)
			}
		}
	}
}

// offsetsOf returns the part of a commit that may have moved the application.
func (f *Facts) offsetsOf(a *App, o *OffsetCommit) []StepOffset {
	if o.Op.Group != a.Group || o.Fate() == Aborted {
		return nil
	}
	var offsets []StepOffset
	for _, at := range o.Op.Offsets {
		if !slices.Contains(a.Inputs, at.Topic) {
			continue
		}
		id := PartitionID{at.Topic, at.Partition}
		in := a.InputAt[id]
		if in == nil {
			in = a.input(&Partition{PartitionID: id})
		}
		offsets = append(offsets, StepOffset{in, at.Offset})
	}
	return offsets
}

// advance adds offsets to the step; a later one replaces an earlier.
func (s *Step) advance(offsets []StepOffset) {
	for _, to := range offsets {
		if i := slices.IndexFunc(s.Offsets, func(o StepOffset) bool { return o.Input == to.Input }); i >= 0 {
			s.Offsets[i] = to
		} else {
			s.Offsets = append(s.Offsets, to)
		}
	}
}

// nextCommit returns the first of a client's plain commits after its send.
func nextCommit(commits []*Step, snd *Send) *Step {
	i, _ := slices.BinarySearchFunc(commits, snd, func(s *Step, snd *Send) int {
		return cmp.Or(cmp.Compare(s.OffsetsOp.Call, snd.Call), cmp.Compare(s.OffsetsOp.ID, snd.Op.ID))
	})
	if i == len(commits) {
		return nil
	}
	return commits[i]
}

// knownAt is when a sent output was known to be visible, or never.
func (o *Output) knownAt() time.Duration {
	at := o.Send.Return
	if t := o.Send.Txn; t != nil {
		at = Never
		if t.Commit != nil {
			at = t.Commit.Return
		}
	}
	if o.Slot != nil && o.Slot.Shown != nil {
		at = min(at, o.Slot.Shown.Return)
	}
	return at
}

// Op returns the operation that stands for the step.
func (s *Step) Op() *model.Op {
	switch {
	case s.Txn != nil:
		return s.Txn.Commit.Op
	case s.OffsetsOp != nil:
		return s.OffsetsOp
	}
	return s.Outputs[0].Op
}

func (s *Step) String() string {
	if s.Txn != nil {
		return s.Txn.String()
	}
	return "a batch of " + s.Client.Name
}

// Effective returns what the step put out, supposing that it happened.
func (s *Step) Effective() []*Output {
	if s.Txn != nil {
		return s.Outputs
	}
	return slices.DeleteFunc(slices.Clone(s.Outputs), func(o *Output) bool {
		return !o.Certain && o.Send.Outcome != model.OK
	})
}

// Package search drives Porcupine over histories of any length.
package search

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/oncesim/oncesim/checker/internal/evidence"
	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/model"
)

// An Operation is one operation on a model.
type Operation struct {
	Op           *model.Op
	Input        any
	Call, Return time.Duration
	// Optional events may never have happened.
	Optional bool
}

// A Search asks Porcupine whether some order of the events, each placed between
// its call and its return, is legal in a model.
//
// Porcupine's memory is quadratic, so it gets a window of events at a time. An
// event that spans the end of a window, or is optional, is carried into the
// next unless this one needs it.
type Search struct {
	Subject string // what is modelled, such as "partition orders/0"
	Promise string
	Events  []*Operation

	// Init is the first state, and Step returns the next, or false if e is illegal there. It must not change state.
	// All that follows them is optional.
	Init  any
	Step  func(state any, e *Operation) (any, bool)
	Equal func(a, b any) bool
	// obsolete, if set, reports that waiting longer cannot help an event.
	Obsolete func(state any, e *Operation) bool
	// Known reports whether the events before time t leave one possible state.
	Known func(t time.Duration) bool

	// Explain says why e cannot follow the events that led to state. It
	// returns false if e is only waiting for another event.
	Explain   func(state any, done []*Operation, e *Operation) (evidence.Finding, bool)
	ShowState func(state any) string
	ShowEvent func(e *Operation) string

	// scratch holds the trail of the last firstTry.
	scratch []trail
}

const (
	windowEvents    = 256
	maxWindowEvents = 20_000
)

// A cut is a point between two windows.
type cut struct {
	time    time.Duration
	next    int // the first event after it
	carried []*Operation
	state   any
}

// A trail is a legal order of events, from its end backwards.
type trail struct {
	before *trail
	event  *Operation
	state  any
	length int
}

func (t *trail) extend(e *Operation, state any) *trail { return &trail{t, e, state, t.length + 1} }

// path returns the trail from its start, which has no event.
func (t *trail) path() []*trail {
	path := make([]*trail, t.length+1)
	for ; t != nil; t = t.before {
		path[t.length] = t
	}
	return path
}

// An Answer is what a search found. If it has neither Illegal nor GaveUp, there is a legal order.
type Answer struct {
	// Illegal describes why no order is legal.
	Illegal func() evidence.Finding
	// GaveUp says why the search could not tell.
	GaveUp string
	// Excerpt is the stretch that is illegal, or else the first.
	Excerpt *Excerpt
}

// Run searches. budget bounds the model steps in each window.
func Run(s *Search, budget int) Answer {
	var answer Answer
	s = s.withDefaults()
	slices.SortStableFunc(s.Events, func(a, b *Operation) int { return cmp.Compare(a.Call, b.Call) })
	cuts := []cut{{state: s.Init}}
	for end := 0; end < len(s.Events); {
		end = min(end+windowEvents, len(s.Events))
		w := s.solve(cuts[len(cuts)-1], end, budget)
		if w.outcome == illegal && len(cuts) > 1 {
			cuts = s.retreat(cuts, w)
			if end-cuts[len(cuts)-1].next > maxWindowEvents {
				answer.GaveUp = fmt.Sprintf("%s has no known state within %d operations of a doubtful one",
					s.Subject, maxWindowEvents)
				return answer
			}
			w = s.solve(cuts[len(cuts)-1], end, budget)
		}
		switch w.outcome {
		case overBudget:
			answer.GaveUp = fmt.Sprintf("the search for an order of %s spent its budget of %d steps", s.Subject, budget)
			return answer
		case illegal:
			return Answer{Illegal: func() evidence.Finding { return s.diagnose(w) }, Excerpt: s.excerptOf(w)}
		case ordered:
			if answer.Excerpt == nil {
				answer.Excerpt = s.excerptOf(w)
			}
			cuts = append(cuts, s.cutAfter(w, end))
		}
	}
	return answer
}

// withDefaults fills in the optional functions.
func (s Search) withDefaults() *Search {
	if s.Equal == nil {
		s.Equal = reflect.DeepEqual
	}
	if s.Known == nil {
		s.Known = func(time.Duration) bool { return false }
	}
	if s.ShowState == nil {
		s.ShowState = func(state any) string { return fmt.Sprint(state) }
	}
	if s.ShowEvent == nil {
		s.ShowEvent = func(e *Operation) string { return show.Op(e.Op) }
	}
	if s.Explain == nil {
		s.Explain = func(state any, _ []*Operation, e *Operation) (evidence.Finding, bool) {
			f := evidence.Found("No order of the operations on %s is legal.", s.Subject)
			return f.Cite(e.Op, "cannot follow the state "+s.ShowState(state)), true
		}
	}
	return &s
}

type outcome int

const (
	ordered outcome = iota
	illegal
	overBudget
)

// retreat drops cuts after w failed. The fault may lie in a choice made for an
// earlier window, so it goes back to a state that no choice could have changed,
// before the call of any event that was left over.
func (s *Search) retreat(cuts []cut, w *window) []cut {
	left := w.without(w.trail.path())
	since := left[slices.IndexFunc(left, w.requires)].Call
	for {
		cuts = cuts[:len(cuts)-1]
		if last := cuts[len(cuts)-1]; len(cuts) == 1 || last.time < since && s.Known(last.time) {
			return cuts
		}
	}
}

// A window is the result of one call of Porcupine.
type window struct {
	outcome outcome
	events  []*Operation
	horizon time.Duration
	// trail is the order that was found, or else the longest.
	trail *trail
}

func (w *window) requires(e *Operation) bool { return !e.Optional && e.Return < w.horizon }

func (s *Search) solve(from cut, end, budget int) *window {
	w := &window{outcome: ordered, horizon: facts.Never + 1, trail: &trail{state: from.state}}
	w.events = slices.Concat(from.carried, s.Events[from.next:end])
	if end < len(s.Events) {
		w.horizon = s.Events[end].Call
	}
	// Most windows of a long history need no search, and to set one up costs far more than their steps.
	if len(s.Events) > windowEvents {
		if t := s.firstTry(w, budget); t != nil {
			w.trail = t
			return w
		}
	}
	// A last operation at the horizon ends the search: whatever Porcupine
	// places after it is not part of this window.
	ops := make([]porcupine.Operation, 0, len(w.events)+1)
	for _, e := range w.events {
		ret := e.Return
		if !w.requires(e) {
			ret = w.horizon + 1
		}
		ops = append(ops, porcupine.Operation{Input: e, Call: int64(e.Call), Return: int64(ret)})
	}
	ops = append(ops, porcupine.Operation{Input: (*Operation)(nil), Call: int64(w.horizon), Return: int64(w.horizon)})

	start, solved := w.trail, false
	// Porcupine compares each new state with all others that the same operations led to. Where
	// those are many, the steps alone would not bound its work.
	const comparisonsPerStep = 2
	comparisons := comparisonsPerStep * budget
	porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return start },
		Step: func(state, input, _ any) (bool, any) {
			t, e := state.(*trail), input.(*Operation)
			if solved {
				return true, t
			}
			if budget--; budget < 0 {
				return false, nil
			}
			if e == nil {
				w.trail, solved = t, true
				return true, t
			}
			next, ok := s.Step(t.state, e)
			if !ok {
				return false, nil
			}
			if t = t.extend(e, next); t.length > w.trail.length {
				w.trail = t
			}
			return true, t
		},
		Equal: func(a, b any) bool {
			comparisons--
			if comparisons < 0 {
				budget = -1
			}
			return !solved && s.Equal(a.(*trail).state, b.(*trail).state)
		},
	}, ops)
	switch {
	case solved:
		w.outcome = ordered
	case budget < 0:
		w.outcome = overBudget
	default:
		w.outcome = illegal
	}
	return w
}

// cutAfter keeps of a window's order only what it could not do without, so as
// to leave the next window every choice.
func (s *Search) cutAfter(w *window, end int) cut {
	if end == len(s.Events) {
		return cut{}
	}
	path := w.trail.path()
	for i := len(path) - 1; i > 0; i-- {
		if !w.requires(path[i].event) && !s.Equal(path[i-1].state, path[i].state) {
			if shorter := s.replay(path[i-1], path[i+1:]); shorter != nil {
				path = shorter.path()
			}
		}
	}
	next := cut{time: w.horizon, next: end, state: path[len(path)-1].state}
	for _, e := range w.without(path) {
		if e.Return == facts.Never && s.Obsolete != nil && s.Obsolete(next.state, e) {
			if e.Optional {
				continue
			}
			e.Return = w.horizon // it happened by now, if ever
		}
		next.carried = append(next.carried, e)
	}
	return next
}

// replay extends t by the events of rest, or returns nil if one is illegal.
func (s *Search) replay(t *trail, rest []*trail) *trail {
	for _, r := range rest {
		state, ok := s.Step(t.state, r.event)
		if !ok {
			return nil
		}
		t = t.extend(r.event, state)
	}
	return t
}

// without returns the window's events that are not on path.
func (w *window) without(path []*trail) []*Operation {
	if path[len(path)-1].length == len(w.events) {
		return nil
	}
	placed := make(map[*Operation]bool, len(path))
	for _, t := range path {
		placed[t.event] = true
	}
	var rest []*Operation
	for _, e := range w.events {
		if !placed[e] {
			rest = append(rest, e)
		}
	}
	return rest
}

// diagnose explains the event that the longest legal order could not take.
func (s *Search) diagnose(w *window) evidence.Finding {
	path := w.trail.path()
	var done []*Operation
	for _, t := range path[1:] {
		done = append(done, t.event)
	}
	pending := slices.DeleteFunc(w.without(path), func(e *Operation) bool { return e.Optional })
	first := slices.MinFunc(pending, func(a, b *Operation) int { return cmp.Compare(a.Return, b.Return) })
	for _, e := range slices.Concat([]*Operation{first}, pending) {
		if _, legal := s.Step(w.trail.state, e); !legal && e.Call <= first.Return {
			if f, ok := s.Explain(w.trail.state, done, e); ok {
				return f
			}
		}
	}
	f, _ := s.Explain(w.trail.state, done, first)
	return f
}

// LastOp returns the operation of the last event that matches, or nil.
func LastOp(events []*Operation, matches func(*Operation) bool) *model.Op {
	for _, e := range slices.Backward(events) {
		if matches(e) {
			return e.Op
		}
	}
	return nil
}

func Same(a, b any) bool { return a == b }

func Always(time.Duration) bool { return true }

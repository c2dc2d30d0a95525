package checker

import (
	"cmp"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/oncesim/oncesim/model"
)

// An event is one operation on a model.
type event struct {
	op        *model.Op
	input     any
	call, ret time.Duration
	// optional events may never have happened.
	optional bool
}

// A search asks Porcupine whether some order of the events, each placed between
// its call and its return, is legal in a model.
//
// Porcupine's memory is quadratic, so it gets a window of events at a time. An
// event that spans the end of a window, or is optional, is carried into the
// next unless this one needs it.
type search struct {
	subject string // what is modelled, such as "partition orders/0"
	promise string
	events  []*event

	init  any
	step  func(state any, e *event) (any, bool)
	equal func(a, b any) bool
	// obsolete, if set, reports that waiting longer cannot help an event.
	obsolete func(state any, e *event) bool
	// known reports whether the events before time t leave one possible state.
	known func(t time.Duration) bool

	// explain says why e cannot follow the events that led to state. It
	// returns false if e is only waiting for another event.
	explain   func(state any, done []*event, e *event) (finding, bool)
	showState func(state any) string
	showEvent func(e *event) string
}

const (
	windowEvents    = 256
	maxWindowEvents = 20_000
)

// A cut is a point between two windows.
type cut struct {
	time    time.Duration
	next    int // the first event after it
	carried []*event
	state   any
}

// A trail is a legal order of events, from its end backwards.
type trail struct {
	before *trail
	event  *event
	state  any
	length int
}

func (t *trail) extend(e *event, state any) *trail { return &trail{t, e, state, t.length + 1} }

// path returns the trail from its start, which has no event.
func (t *trail) path() []*trail {
	path := make([]*trail, t.length+1)
	for ; t != nil; t = t.before {
		path[t.length] = t
	}
	return path
}

// linearize runs a search, and reports its result.
func (c *check) linearize(s *search) {
	if len(s.events) == 0 {
		return
	}
	c.Ops += len(s.events)
	slices.SortStableFunc(s.events, func(a, b *event) int { return cmp.Compare(a.call, b.call) })
	cuts := []cut{{state: s.init}}
	for end := 0; end < len(s.events); {
		end = min(end+windowEvents, len(s.events))
		w := s.solve(cuts[len(cuts)-1], end, c.budget)
		if w.verdict == Violated && len(cuts) > 1 {
			cuts = s.retreat(cuts, w)
			if end-cuts[len(cuts)-1].next > maxWindowEvents {
				c.undecided("%s has no known state within %d operations of a doubtful one", s.subject, maxWindowEvents)
				return
			}
			w = s.solve(cuts[len(cuts)-1], end, c.budget)
		}
		switch w.verdict {
		case Undecided:
			c.undecided("the search for an order of %s spent its budget of %d steps", s.subject, c.budget)
			return
		case Violated:
			c.report(NotLinearizable, s.promise, func() finding { return s.diagnose(w) })
			c.offerExcerpt(s, w)
			return
		case OK:
			c.offerExcerpt(s, w)
			cuts = append(cuts, s.cutAfter(w, end))
		}
	}
}

// retreat drops cuts after w failed. The fault may lie in a choice made for an
// earlier window, so it goes back to a state that no choice could have changed,
// before the call of any event that was left over.
func (s *search) retreat(cuts []cut, w *window) []cut {
	left := w.without(w.trail.path())
	since := left[slices.IndexFunc(left, w.requires)].call
	for {
		cuts = cuts[:len(cuts)-1]
		if last := cuts[len(cuts)-1]; len(cuts) == 1 || last.time < since && s.known(last.time) {
			return cuts
		}
	}
}

// A window is the result of one call of Porcupine.
type window struct {
	verdict Verdict
	events  []*event
	horizon time.Duration
	// trail is the order that was found, or else the longest.
	trail *trail
}

func (w *window) requires(e *event) bool { return !e.optional && e.ret < w.horizon }

func (s *search) solve(from cut, end, budget int) *window {
	w := &window{events: slices.Concat(from.carried, s.events[from.next:end]), horizon: never + 1, trail: &trail{state: from.state}}
	if end < len(s.events) {
		w.horizon = s.events[end].call
	}
	// A last operation at the horizon ends the search: whatever Porcupine
	// places after it is not part of this window.
	ops := make([]porcupine.Operation, 0, len(w.events)+1)
	for _, e := range w.events {
		ret := e.ret
		if !w.requires(e) {
			ret = w.horizon + 1
		}
		ops = append(ops, porcupine.Operation{Input: e, Call: int64(e.call), Return: int64(ret)})
	}
	ops = append(ops, porcupine.Operation{Input: (*event)(nil), Call: int64(w.horizon), Return: int64(w.horizon)})

	start, solved := w.trail, false
	porcupine.CheckOperations(porcupine.Model{
		Init: func() any { return start },
		Step: func(state, input, _ any) (bool, any) {
			t, e := state.(*trail), input.(*event)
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
			next, ok := s.step(t.state, e)
			if !ok {
				return false, nil
			}
			if t = t.extend(e, next); t.length > w.trail.length {
				w.trail = t
			}
			return true, t
		},
		Equal: func(a, b any) bool { return !solved && s.equal(a.(*trail).state, b.(*trail).state) },
	}, ops)
	switch {
	case solved:
		w.verdict = OK
	case budget < 0:
		w.verdict = Undecided
	default:
		w.verdict = Violated
	}
	return w
}

// cutAfter keeps of a window's order only what it could not do without, so as
// to leave the next window every choice.
func (s *search) cutAfter(w *window, end int) cut {
	if end == len(s.events) {
		return cut{}
	}
	path := w.trail.path()
	for i := len(path) - 1; i > 0; i-- {
		if !w.requires(path[i].event) && !s.equal(path[i-1].state, path[i].state) {
			if shorter := s.replay(path[i-1], path[i+1:]); shorter != nil {
				path = shorter.path()
			}
		}
	}
	next := cut{time: w.horizon, next: end, state: path[len(path)-1].state}
	for _, e := range w.without(path) {
		if e.ret == never && s.obsolete != nil && s.obsolete(next.state, e) {
			if e.optional {
				continue
			}
			e.ret = w.horizon // it happened by now, if ever
		}
		next.carried = append(next.carried, e)
	}
	return next
}

// replay extends t by the events of rest, or returns nil if one is illegal.
func (s *search) replay(t *trail, rest []*trail) *trail {
	for _, r := range rest {
		state, ok := s.step(t.state, r.event)
		if !ok {
			return nil
		}
		t = t.extend(r.event, state)
	}
	return t
}

// without returns the window's events that are not on path.
func (w *window) without(path []*trail) []*event {
	placed := make(map[*event]bool, len(path))
	for _, t := range path {
		placed[t.event] = true
	}
	var rest []*event
	for _, e := range w.events {
		if !placed[e] {
			rest = append(rest, e)
		}
	}
	return rest
}

// diagnose explains the event that the longest legal order could not take.
func (s *search) diagnose(w *window) finding {
	path := w.trail.path()
	var done []*event
	for _, t := range path[1:] {
		done = append(done, t.event)
	}
	pending := slices.DeleteFunc(w.without(path), func(e *event) bool { return e.optional })
	first := slices.MinFunc(pending, func(a, b *event) int { return cmp.Compare(a.ret, b.ret) })
	for _, e := range slices.Concat([]*event{first}, pending) {
		if _, legal := s.step(w.trail.state, e); !legal && e.call <= first.ret {
			if f, ok := s.explain(w.trail.state, done, e); ok {
				return f
			}
		}
	}
	f, _ := s.explain(w.trail.state, done, first)
	return f
}

// lastOp returns the operation of the last event that matches, or nil.
func lastOp(events []*event, matches func(*event) bool) *model.Op {
	for _, e := range slices.Backward(events) {
		if matches(e) {
			return e.op
		}
	}
	return nil
}

func same(a, b any) bool { return a == b }

func always(time.Duration) bool { return true }

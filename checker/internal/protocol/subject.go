package protocol

import (
	"fmt"
	"slices"

	"github.com/oncesim/oncesim/checker/internal/evidence"
	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/search"
	"github.com/oncesim/oncesim/checker/internal/show"
)

// A rule returns the states that an item can leave behind, given its answer. There are none if a subject in this
// state cannot give that answer.
type rule[S comparable] func(S) []S

func only[S any](legal bool, states ...S) []S {
	if legal {
		return states
	}
	return nil
}

// subjects are the state machines of one kind. Each starts in the zero state.
type subjects[K, S comparable] struct {
	keys  []K
	steps map[K][]*search.Operation
}

type step[S comparable] struct {
	*item
	rule rule[S]
	// mayLag lets the answer come from any earlier state.
	mayLag bool
}

// change adds the step of a request that writes. In doubt, it may be taken at any later time, or never.
func (all *subjects[K, S]) change(key K, it *item, r rule[S]) {
	if len(it.faults) == 0 && !it.is(busy...) && !it.denied() {
		all.add(key, step[S]{it, r, !it.strict && !it.ok() && !it.inDoubt()})
	}
}

// observe adds what an answer tells of a subject. Kafka may tell it from a cache, or as a deposed leader.
func (all *subjects[K, S]) observe(key K, it *item, holds func(S) bool) {
	all.learn(key, it, func(s S) []S { return only(holds(s), s) })
}

// learn is observe for an answer that may fill in what the state leaves open.
func (all *subjects[K, S]) learn(key K, it *item, r rule[S]) {
	if !it.transient() && !it.denied() {
		all.add(key, step[S]{it, r, !it.strict})
	}
}

func (all *subjects[K, S]) add(key K, s step[S]) {
	e := &search.Operation{Op: s.op, Input: s, Call: s.op.Call, Return: s.op.Return}
	if s.inDoubt() {
		e.Optional, e.Return = true, facts.Never
	}
	all.addOperation(key, e)
}

func (all *subjects[K, S]) addOperation(key K, e *search.Operation) {
	if all.steps == nil {
		all.steps = map[K][]*search.Operation{}
	}
	if all.steps[key] == nil {
		all.keys = append(all.keys, key)
	}
	all.steps[key] = append(all.steps[key], e)
}

// possible has the states that a subject can be in and, where answers may lag, those that it can have been in.
type possible[S comparable] struct{ now, earlier []S }

func union[S comparable](set, more []S) []S {
	for _, s := range more {
		if !slices.Contains(set, s) {
			set = append(slices.Clip(set), s)
		}
	}
	return set
}

func sameSet[S comparable](a, b []S) bool {
	return len(a) == len(b) && !slices.ContainsFunc(a, func(s S) bool { return !slices.Contains(b, s) })
}

func (s step[S]) take(before possible[S]) (after possible[S], legal bool) {
	for _, state := range before.now {
		after.now = union(after.now, s.rule(state))
	}
	if len(after.now) == 0 {
		return before, s.mayLag && slices.ContainsFunc(before.earlier, func(old S) bool { return len(s.rule(old)) > 0 })
	}
	if !s.strict {
		after.earlier = union(before.earlier, before.now)
	}
	// A lost request that would change nothing here may as well wait, which spares the search that choice.
	return after, !s.inDoubt() || !sameSet(before.now, after.now)
}

func (all *subjects[K, S]) search(j *judge, name string) {
	for _, key := range all.keys {
		subject := fmt.Sprintf(name, key)
		showState := func(state any) string {
			return show.List(state.(possible[S]).now, func(s S) string { return fmt.Sprintf("%+v", s) })
		}
		j.out.Linearize(&search.Search{
			Subject: subject, Events: all.steps[key], ShowState: showState,
			Init: possible[S]{now: make([]S, 1)},
			Step: func(state any, e *search.Operation) (any, bool) {
				return e.Input.(step[S]).take(state.(possible[S]))
			},
			Equal: func(a, b any) bool {
				x, y := a.(possible[S]), b.(possible[S])
				return sameSet(x.now, y.now) && sameSet(x.earlier, y.earlier)
			},
			Explain: func(state any, done []*search.Operation, e *search.Operation) (evidence.Finding, bool) {
				const recent = 4
				f := evidence.Found("No order of the requests on %s explains the answer for %s.",
					subject, e.Input.(step[S]).name)
				for _, before := range done[max(0, len(done)-recent):] {
					if before.Op != e.Op {
						f = f.Cite(before.Op, "came before")
					}
				}
				return f.Cite(e.Op, "cannot follow the state "+showState(state)), true
			},
		})
	}
}

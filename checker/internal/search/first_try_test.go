package search

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/oncesim/oncesim/checker/internal/facts"
)

// Porcupine is the judge here: a search this short never takes the first try.
func TestFirstTryAcceptsOnlyWhatPorcupineDoes(t *testing.T) {
	const rounds, events, budget = 2000, 6, 10_000
	r := rand.New(rand.NewPCG(1, 1))
	accepted, refused := 0, 0
	for round := range rounds {
		// A counter, in which each event needs the state that is its input.
		s := &Search{Init: 0, Step: func(state any, e *Operation) (any, bool) { return state.(int) + 1, state == e.Input }}
		for i := range events {
			call := time.Duration(2*i + r.IntN(6))
			s.Events = append(s.Events, &Operation{
				Input: i, Call: call, Return: call + time.Duration(r.IntN(3)), Optional: r.IntN(8) == 0,
			})
		}
		legal := Run(s, budget).Illegal == nil
		w := &window{events: s.Events, horizon: facts.Never + 1, trail: &trail{state: s.Init}}
		// No state has two legal events, so the first try must find every order that there is.
		if found := s.firstTry(w, budget) != nil; found != legal {
			t.Fatalf("round %d: the first try says %v, and Porcupine %v", round, found, legal)
		}
		if legal {
			accepted++
		} else {
			refused++
		}
	}
	if accepted < rounds/10 || refused < rounds/10 {
		t.Errorf("%d were legal and %d were not", accepted, refused)
	}
}

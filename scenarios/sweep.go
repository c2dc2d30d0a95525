package scenarios

import (
	"fmt"
	"iter"
	"strconv"
	"strings"
	"sync"
)

// Seeds is a range of seeds, with both ends included.
type Seeds struct {
	First, Last uint64
}

// ParseSeeds reads "A..B", or a single seed.
func ParseSeeds(text string) (Seeds, error) {
	first, last, isRange := strings.Cut(text, "..")
	if !isRange {
		last = first
	}
	a, errFirst := strconv.ParseUint(strings.TrimSpace(first), 10, 64)
	b, errLast := strconv.ParseUint(strings.TrimSpace(last), 10, 64)
	switch {
	case errFirst != nil || errLast != nil:
		return Seeds{}, fmt.Errorf("expected a seed such as 7 or a range such as 1..50, found %q", text)
	case a > b:
		return Seeds{}, fmt.Errorf("expected the lower seed first, found %q", text)
	}
	return Seeds{a, b}, nil
}

// All yields the seeds in order.
func (s Seeds) All() iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for seed := s.First; seed <= s.Last; seed++ {
			if !yield(seed) || seed == s.Last {
				return
			}
		}
	}
}

// Sweep calls run for each seed, jobs at a time, and yields the outcomes in
// seed order. It works only a little ahead of its caller, so memory stays flat.
func Sweep(seeds Seeds, jobs int, run func(seed uint64) (*Result, error)) iter.Seq2[*Result, error] {
	type task struct {
		seed   uint64
		result *Result
		err    error
		done   chan struct{}
	}
	jobs = max(jobs, 1)
	return func(yield func(*Result, error) bool) {
		const aheadPerJob = 4
		ordered, work, stop := make(chan *task, aheadPerJob*jobs), make(chan *task), make(chan struct{})
		var running sync.WaitGroup
		defer running.Wait()
		defer close(stop)
		running.Go(func() {
			defer close(ordered)
			defer close(work)
			for seed := range seeds.All() {
				t := &task{seed: seed, done: make(chan struct{})}
				for _, queue := range []chan *task{ordered, work} {
					select {
					case queue <- t:
					case <-stop:
						return
					}
				}
			}
		})
		for range jobs {
			running.Go(func() {
				for t := range work {
					t.result, t.err = run(t.seed)
					close(t.done)
				}
			})
		}
		for t := range ordered {
			<-t.done
			if !yield(t.result, t.err) {
				return
			}
		}
	}
}

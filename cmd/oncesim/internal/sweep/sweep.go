// Package sweep runs a range of seeds in parallel, and sums their results up.
package sweep

import (
	"iter"
	"sync"

	"github.com/oncesim/oncesim/scenarios"
)

// Run calls run for each seed, jobs at a time, and yields the outcomes in
// seed order. It works only a little ahead of its caller, so memory stays flat.
func Run(seeds scenarios.Seeds, jobs int, run func(seed uint64) (*scenarios.Result, error)) iter.Seq2[*scenarios.Result, error] {
	type task struct {
		seed   uint64
		result *scenarios.Result
		err    error
		done   chan struct{}
	}
	jobs = max(jobs, 1)
	return func(yield func(*scenarios.Result, error) bool) {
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

// Package sweep does many runs in parallel, and sums their results up.
package sweep

import (
	"iter"
	"sync"
)

// InOrder calls do for each item, jobs at a time, and yields the outcomes in the
// items' order. It works at most ahead items ahead of its caller, so that memory
// stays flat.
func InOrder[In, Out any](items iter.Seq[In], jobs, ahead int, do func(In) (Out, error)) iter.Seq2[Out, error] {
	type task struct {
		item   In
		result Out
		err    error
		done   chan struct{}
	}
	return func(yield func(Out, error) bool) {
		ordered, work, stop := make(chan *task, ahead), make(chan *task), make(chan struct{})
		var running sync.WaitGroup
		defer running.Wait()
		defer close(stop)
		running.Go(func() {
			defer close(ordered)
			defer close(work)
			for item := range items {
				t := &task{item: item, done: make(chan struct{})}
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
					t.result, t.err = do(t.item)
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

package guest

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
)

// steerTime bounds how long healing waits for Steer.
const steerTime = 10 * time.Minute

// steering is the state of the test's own Steer function.
type steering struct {
	active  bool
	waiters []*waiter
	// allowHealing ends the wait for Steer.
	allowHealing func()
}

type waiter struct {
	what    string
	matches func(*model.Op) bool
	found   chan Acknowledgement
}

// Acknowledgement is a write that has succeeded, and the instance that made it.
type Acknowledgement struct {
	Instance  string
	Partition int32
}

func (r *Run) startSteering() {
	if r.app.Steer == nil {
		return
	}
	r.steering.active = true
	r.steering.allowHealing = r.env.Runner.PostponeHealing()
	r.env.World.After(steerTime, func() {
		if s := &r.steering; s.active {
			what := "had not returned"
			if len(s.waiters) > 0 {
				what = "was still waiting for " + s.waiters[0].what
			}
			r.blameTest(fmt.Errorf("after %v, Steer %s", steerTime, what))
			s.end()
		}
	})
	go func() {
		defer func() {
			var err error
			if value := recover(); value != nil {
				err = fmt.Errorf("panic in Steer: %v\n%s", value, debug.Stack())
			}
			r.env.Driver.Post(func() {
				r.blameTest(err)
				r.steering.end()
			})
		}()
		r.app.Steer(r)
	}()
}

func (s *steering) end() {
	if s.active {
		s.active = false
		s.allowHealing()
	}
}

func (s *steering) notify(w *worker, op *model.Op) {
	s.waiters = slices.DeleteFunc(s.waiters, func(x *waiter) bool {
		if !x.matches(op) {
			return false
		}
		x.found <- Acknowledgement{w.name, op.Partition}
		return true
	})
}

// steer runs fn in the world. If fn fails or the run is over, it ends the calling goroutine.
func (r *Run) steer(fn func() error) {
	var err error
	ran := r.env.Driver.Do(func() {
		if r.steering.active {
			err = fn()
		} else {
			err = errors.New("a call to the cluster came after Steer had returned")
		}
		r.blameTest(err)
	})
	if !ran || err != nil {
		runtime.Goexit()
	}
}

// Await waits until the cluster acknowledges a write that matches.
func (r *Run) Await(what string, matches func(*model.Op) bool) (found Acknowledgement) {
	w := &waiter{what, matches, make(chan Acknowledgement, 1)}
	r.steer(func() error {
		r.steering.waiters = append(r.steering.waiters, w)
		return nil
	})
	select {
	case found = <-w.found:
	case <-r.env.Driver.Closed():
		runtime.Goexit()
	}
	return found
}

// Inject arms a line of a script, counting from now. Without a trigger it strikes at once.
func (r *Run) Inject(line string) {
	r.steer(func() error {
		f, err := parseFault(r.app.Language, line)
		if err == nil {
			err = r.env.Runner.Inject(f)
		}
		if err != nil {
			return fmt.Errorf("injecting %q: %w", line, err)
		}
		return nil
	})
}

func parseFault(language *faults.Language, line string) (faults.Fault, error) {
	if words := strings.Fields(strings.ToLower(line)); len(words) > 0 && words[0] != "on" && words[0] != "at" {
		line = "at 0s: " + line
	}
	script, err := language.Parse("", strings.NewReader(fmt.Sprintf("version %d\n%s", faults.Version, line)))
	switch {
	case err != nil:
		return faults.Fault{}, errors.New(strings.TrimPrefix(err.Error(), "line 2: "))
	case len(script.Faults) != 1 || len(script.Settings) > 0:
		return faults.Fault{}, errors.New("expected one fault")
	}
	script.Faults[0].Line = 0
	return script.Faults[0], nil
}

// Strike injects a fault now. A client is named as its instances are, and
// replace gives its name to a new instance as well.
func (r *Run) Strike(f faults.Fault, replace bool) {
	r.steer(func() error {
		if f.Target.Role != faults.Client {
			return r.env.Runner.Inject(f)
		}
		i := slices.IndexFunc(r.workers, func(w *worker) bool { return w.name == f.Target.Name && !w.replaced })
		if i < 0 {
			return fmt.Errorf("there is no instance %q; expected worker-1 to worker-%d", f.Target.Name, r.Values.Int("workers"))
		}
		f.Target.Name = r.workers[i].machine.Name()
		if replace {
			r.replace(r.workers[i])
		}
		return r.env.Runner.Inject(f)
	})
}

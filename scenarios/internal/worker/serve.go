package worker

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/internal/search"
	"github.com/oncesim/oncesim/scenarios/internal/stacks"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/sim"
)

// Runner is the part of a [scenarios.Suite] that a worker needs.
type Runner interface {
	Parse(name string, text io.Reader) (*faults.Script, error)
	Run(*faults.Script, scenarios.Options) (*scenarios.Result, error)
}

// Saver is a Runner whose results cannot get their reports' timelines by themselves.
type Saver interface {
	Save(r *scenarios.Result, dir string) error
}

// ServeIfAsked returns at once, unless this process was started as a worker.
// Then it serves its parent, and never returns.
func ServeIfAsked(runner Runner) {
	if os.Getenv(environmentKey) == "" {
		return
	}
	// On Ctrl-C it is the parent that decides. The end of its pipe ends us.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	fmt.Print(greeting)
	// A stray print must not pass for an outcome, even from a logger that already has the file.
	stdout := *os.Stdout
	*os.Stdout = *os.Stderr
	s := &server{runner: runner, out: json.NewEncoder(&stdout)}
	in := json.NewDecoder(os.Stdin)
	var limits Limits
	if in.Decode(&limits) != nil {
		os.Exit(2)
	}
	scenarios.CollectSeldom(1)
	debug.SetMaxStack(64 << 20)
	requests := make(chan Request)
	go s.guard(limits)
	go func() {
		for request := range requests {
			s.busy.Store(true)
			outcome := s.run(request)
			s.busy.Store(false)
			s.reply(outcome)
		}
	}()
	s.reply(&Outcome{})
	for {
		var request Request
		if in.Decode(&request) != nil {
			os.Exit(0)
		}
		requests <- request
	}
}

type server struct {
	runner Runner

	busy atomic.Bool
	// runs and events tell the guard that there is progress.
	runs, events atomic.Uint64

	mu       sync.Mutex
	out      *json.Encoder
	reported time.Duration
}

func (s *server) reply(outcome *Outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	used := CPUTime()
	if outcome.Verdict != "" {
		outcome.CPU, s.reported = used-s.reported, used
		outcome.Memory = Memory()
	}
	if s.out.Encode(outcome) != nil || outcome.Died {
		os.Exit(1)
	}
}

func (s *server) run(request Request) *Outcome {
	s.runs.Add(1)
	s.events.Store(0)
	script, err := s.runner.Parse("", strings.NewReader(request.Script))
	if err != nil {
		return &Outcome{Refused: err.Error()}
	}
	var options scenarios.Options
	var kept *trail
	if request.TrailTo != "" {
		kept = new(trail)
		options.Trace = &kept.trace
	}
	var observer search.Observer
	options.Listen = func(world *sim.World) (listeners []tap.Listener) {
		if kept != nil {
			listeners = append(listeners, kept.listener(world))
		}
		if request.Traced {
			listeners = append(listeners, tap.Listener{Event: func(sim.TraceEvent) {}})
		}
		if request.ObserveUntil > 0 {
			listeners = append(listeners, observer.Listener(world, request.ObserveUntil))
		}
		return listeners
	}
	options.Watch = func(world *sim.World) {
		s.events.Store(world.Events())
		if kept != nil {
			kept.watch(world)
		}
	}
	result, err := s.runner.Run(script, options)
	if err != nil {
		return &Outcome{Refused: err.Error()}
	}
	outcome := outcomeOf(result)
	if request.ObserveUntil > 0 {
		outcome.Observation = observer.Observation(result.Outcomes)
	}
	if kept != nil {
		err = kept.write(request.TrailTo, result)
	}
	if request.SaveTo != "" && err == nil {
		// Saving simulates once more, out of the guard's sight.
		s.busy.Store(false)
		err = s.save(result, request.SaveTo)
	}
	if err != nil {
		outcome.Error = err.Error()
	}
	return outcome
}

func (s *server) save(result *scenarios.Result, dir string) error {
	if saver, ok := s.runner.(Saver); ok {
		return saver.Save(result, dir)
	}
	return result.Save(dir)
}

func outcomeOf(r *scenarios.Result) *Outcome {
	o := &Outcome{
		Verdict: r.Verdict, Signature: r.Signature, Explanation: r.Explain(),
		Digest: r.Digest, Events: r.Events, SimSeconds: r.SimSeconds, Txns: r.Txns, Faults: r.Faults, Probes: r.Probes,
	}
	o.Stuck = slices.ContainsFunc(r.Violations, func(v checker.Violation) bool { return v.Kind == checker.Stuck })
	if len(r.Violations) > 0 {
		first := r.Violations[0]
		o.Check, o.Kind, o.Summary = first.Check, string(first.Kind), first.Summary
	} else if r.Verdict == checker.Undecided {
		o.Summary = strings.TrimSpace(o.Explanation)
	}
	for i, fault := range r.Outcomes {
		if !fault.Fired {
			o.Unfired = append(o.Unfired, i)
		}
	}
	return o
}

// death is the outcome of a run that ends its process.
func death(kind, cause, summary, stack string) *Outcome {
	const check = "process"
	o := &Outcome{Verdict: checker.Violated, Died: true, Check: check, Kind: kind, Signature: check + "/" + kind, Summary: summary}
	if cause != "" {
		o.Signature += ": " + cause
	}
	o.Explanation = fmt.Sprintf("%s (%s): %s\n  promise: Every run ends, in bounded time and memory.\n", kind, check, summary)
	for _, call := range stacks.Calls(stack) {
		o.Explanation += "    in " + call + "\n"
	}
	return o
}

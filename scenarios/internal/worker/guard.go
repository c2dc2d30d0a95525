package worker

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"time"
)

// guard ends the process, with an outcome that says why, when a run passes a
// limit. It counts CPU time, so a busy machine causes no finding.
func (s *server) guard(limits Limits) {
	const (
		period = 100 * time.Millisecond
		// A run that is blocked uses no CPU, and gets this many times the limit.
		patience = 10
	)
	memory := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	var seen [2]uint64
	var cpuThen, waited time.Duration
	for range time.Tick(period) {
		cpu, event := CPUTime(), s.events.Load()
		waited += period
		if now := [2]uint64{s.runs.Load(), event}; now != seen || !s.busy.Load() {
			seen, cpuThen, waited = now, cpu, 0
		}
		if !s.busy.Load() {
			continue
		}
		inUse := func() uint64 {
			metrics.Read(memory)
			return memory[0].Value.Uint64() + memory[1].Value.Uint64()
		}
		switch {
		case inUse() > limits.Memory:
			// Garbage is no finding. Collecting it lets the run go on, so look first.
			stack := busyStack()
			if runtime.GC(); inUse() > limits.Memory {
				s.giveUp("out-of-memory", fmt.Sprintf("the run held over %d MiB", limits.Memory>>20), stack)
			}
		case cpu-cpuThen > limits.Spin:
			s.giveUp("spin", fmt.Sprintf("the run made no progress in %v of CPU time", limits.Spin), busyStack())
		case waited > patience*limits.Spin:
			s.giveUp("spin", fmt.Sprintf("the run was blocked for %v", patience*limits.Spin), busyStack())
		}
	}
}

func (s *server) giveUp(kind, summary, stack string) {
	event := s.events.Load()
	outcome := death(kind, "", fmt.Sprintf("%s, after event %d", summary, event), stack)
	outcome.Events = event
	s.reply(outcome)
}

// busyStack returns the stack of the goroutine that the guard interrupted.
func busyStack() string {
	buffer := make([]byte, 16<<20)
	all := strings.Split(string(buffer[:runtime.Stack(buffer, true)]), "\n\n")
	working := functionsAtWork()
	for _, stack := range all[1:] {
		state, calls, _ := strings.Cut(stack, "\n")
		inBubble := strings.Contains(state, "[runnable") && strings.Contains(state, "synctest bubble")
		isInnermost := func(function string) bool { return strings.HasPrefix(calls, function+"(") }
		if inBubble && slices.ContainsFunc(working, isInnermost) && !strings.Contains(calls, "bridge.(*Driver).Step") {
			return stack // one of an application's own, for which the world waits
		}
	}
	for _, stack := range all[1:] {
		state, _, _ := strings.Cut(stack, "\n")
		simulates := strings.Contains(stack, "sim.(*task).run") || strings.Contains(stack, "(*server).run")
		if simulates && !strings.Contains(state, "[coroutine") {
			return stack
		}
	}
	return ""
}

// functionsAtWork names the innermost function of each goroutine that has started and is not parked.
// A stack dump calls others runnable too: those that have been woken, and await their turn.
func functionsAtWork() (functions []string) {
	const spare, unstartedDepth = 64, 2
	records := make([]runtime.StackRecord, runtime.NumGoroutine()+spare)
	n, _ := runtime.GoroutineProfile(records)
	for _, record := range records[:min(n, len(records))] {
		frames := runtime.CallersFrames(record.Stack())
		for more := len(record.Stack()) > unstartedDepth; more; {
			var frame runtime.Frame
			frame, more = frames.Next()
			if frame.Function == "runtime.gopark" {
				break
			}
			if !strings.HasPrefix(frame.Function, "runtime.") {
				functions = append(functions, frame.Function)
				break
			}
		}
	}
	return functions
}

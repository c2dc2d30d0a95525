package builtin

import (
	"time"

	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// step is a moment in a worker's transaction.
type step int

const (
	never step = iota
	consumed
	sending
	sent
	offsetsSent
	committing
	committed
)

// planTrouble decides whether the worker misbehaves in its next transaction, and where.
func (w *worker) planTrouble() {
	w.trouble = never
	if w.s.Working() && w.s.Chance(w.s.Values.Int("crash-percent")+w.s.Values.Int("stall-percent")) {
		w.trouble = consumed + step(w.s.Host.Rand().IntN(int(committed)))
	}
}

// pass marks a step, at which a script may strike, or the worker crash or freeze as planned.
func (w *worker) pass(at step) {
	switch at {
	case sent:
		w.s.Host.ProbeStall(probeSent)
	case offsetsSent:
		w.s.Host.ProbeStall(probeOffsetsSent)
	case committed:
		w.s.Host.Probe(probeCommitted)
	default:
	}
	if at != w.trouble || !w.s.Working() {
		return
	}
	crashes, stalls := w.s.Values.Int("crash-percent"), w.s.Values.Int("stall-percent")
	switch {
	case w.s.Host.Rand().IntN(crashes+stalls) >= crashes:
		w.stall()
	case at == committing:
		// Die with the commit on its way.
		w.s.Host.Go("crash", func() {
			w.s.Host.Sleep(w.s.Around(time.Millisecond))
			w.s.Crash(false)
		})
	default:
		w.s.Crash(w.s.Chance(30))
	}
}

// stall freezes the worker for about as long as it takes to be given up on.
func (w *worker) stall() {
	timeout := w.s.Values.TransactionTimeout()
	if w.member != nil {
		timeout = w.s.Values.Millis("session-timeout-ms")
	}
	if w.crew.replaces && w.seat.holder == w.s.Process {
		w.s.Host.Probe(probeReplaced)
		w.crew.fill(w.seat, w.s.Around(workload.Glance))
		lengths := []time.Duration{workload.Glance, timeout / 2, timeout}
		w.s.Freeze(w.s.Around(workload.Pick(w.s.Host.Rand(), lengths)))
		return
	}
	w.s.Freeze(w.s.Around(timeout) + timeout/4)
}

// abortsInHaste sometimes gives up on the output while that is in flight, so
// that the abort races with it.
func (w *worker) abortsInHaste() bool {
	may := w.s.Values.On("hasty-aborts") && w.writer.Transactional() && w.writer.Open() && w.s.Working()
	if !may || !w.s.Chance(w.s.Values.Int("abort-percent")) {
		return false
	}
	delays := []time.Duration{time.Millisecond, 5 * time.Millisecond, 25 * time.Millisecond}
	w.s.Host.Sleep(w.s.Around(workload.Pick(w.s.Host.Rand(), delays)))
	w.writer.Producer.Forsake()
	w.s.Host.Probe(probeHasty)
	return true
}

// sometimesAbortNothing ends an empty transaction while the markers of the last
// are still on their way.
func (w *worker) sometimesAbortNothing() error {
	may := w.s.Values.On("empty-aborts") && w.writer.Transactional() && w.s.Working()
	if !may || !w.s.Chance(w.s.Values.Int("abort-percent")) {
		return nil
	}
	return w.writer.Producer.AbortAnyway().Err
}

// takeBreak sometimes closes the worker's tasks cleanly between transactions. A
// member leaves its group for a while, and any other worker opens them again.
func (w *worker) takeBreak() {
	if !w.s.Working() || !w.s.Chance(w.s.Values.IntOr("leave-percent", 0)) {
		return
	}
	owned := make([]client.Partition, len(w.tasks))
	for i, t := range w.tasks {
		owned[i] = t.stream().partition
	}
	w.adopt(nil, nil)
	if w.member == nil {
		w.adopt(owned, nil)
		return
	}
	w.member.StepAway()
	w.s.Idle(2 * time.Second)
}

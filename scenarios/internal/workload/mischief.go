package workload

import (
	"time"

	"github.com/oncesim/oncesim/scenarios/client"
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
	if w.phase == working && w.chance(w.number("crash-percent")+w.number("stall-percent")) {
		w.trouble = consumed + step(w.h.Rand().IntN(int(committed)))
	}
}

// pass marks a step, at which a script may strike, or the worker crash or freeze as planned.
func (w *worker) pass(at step) {
	switch at {
	case sent:
		w.h.ProbeStall(probeSent)
	case offsetsSent:
		w.h.ProbeStall(probeOffsetsSent)
	case committed:
		w.h.Probe(probeCommitted)
	default:
	}
	if at != w.trouble || w.phase != working {
		return
	}
	crashes, stalls := w.number("crash-percent"), w.number("stall-percent")
	switch {
	case w.h.Rand().IntN(crashes+stalls) >= crashes:
		w.stall()
	case at == committing:
		// Die with the commit on its way.
		w.h.Go("crash", func() {
			w.h.Sleep(w.around(time.Millisecond))
			w.crash(false)
		})
	default:
		w.crash(w.chance(30))
	}
}

// stall freezes the worker for about as long as it takes to be given up on.
func (w *worker) stall() {
	patience := w.txnTimeout()
	if w.member != nil {
		patience = w.env.Values.millis("session-timeout-ms")
	}
	if w.replaces && w.slot.holder == w.process {
		w.h.Probe(probeReplaced)
		w.addWorker(w.slot, w.around(glance))
		w.freeze(w.around(pick(w.h.Rand(), []time.Duration{glance, patience / 2, patience})))
		return
	}
	w.freeze(w.around(patience) + patience/4)
}

// abortsInHaste sometimes gives up on the output while that is in flight, so
// that the abort races with it.
func (w *worker) abortsInHaste() bool {
	if !w.env.Values.on("hasty-aborts") || w.id == "" || !w.open || w.phase != working || !w.chance(w.number("abort-percent")) {
		return false
	}
	w.h.Sleep(w.around(pick(w.h.Rand(), []time.Duration{time.Millisecond, 5 * time.Millisecond, 25 * time.Millisecond})))
	w.producer.Forsake()
	w.h.Probe(probeHasty)
	return true
}

// takeBreak sometimes closes the worker's tasks cleanly between transactions. A
// member leaves its group for a while, and any other worker opens them again.
func (w *worker) takeBreak() {
	if w.phase != working || !w.chance(w.number("leave-percent")) {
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
	w.member.Leave()
	w.idle(2 * time.Second)
}

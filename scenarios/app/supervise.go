package app

import (
	"fmt"
	"slices"
	"time"

	"github.com/oncesim/oncesim/scenarios/internal/child"
)

const (
	// hungTime is how long an instance may live on without a connection. Kafka Streams
	// does that after a fatal error, until a health check ends it.
	hungTime = 15 * time.Second
	// lastingFaultTime is how long a fault without an end may block the work.
	lastingFaultTime = 20 * time.Second
)

// supervise keeps the run's clock of working time, and looks after the instances.
func (r *run) supervise() {
	for ; !r.ended; r.host.Sleep(tick) {
		if slices.ContainsFunc(r.lives, (*life).isAwake) {
			r.worked += tick
		} else if r.hasLastingFault() && r.env.World.Now()-r.lastAwake() > lastingFaultTime {
			r.endFaults()
		}
		for _, l := range r.lives {
			r.mind(l)
		}
		r.demandProgress()
	}
}

func (l *life) isAwake() bool { return l.process.Alive() && !l.exited && !l.worker.machine.Paused() }

func (r *run) lastAwake() (at time.Duration) {
	for _, l := range r.lives {
		at = max(at, l.awakeAt)
	}
	return at
}

// isStarting reports whether some instance has yet to connect.
func (r *run) isStarting() bool {
	return slices.ContainsFunc(r.workers, func(w *worker) bool {
		return !w.retired && !w.finished && (w.last == nil || !w.last.connected)
	})
}

func (r *run) mind(l *life) {
	now := r.env.World.Now()
	if frozen := l.process.Alive() && l.worker.machine.Paused(); frozen != l.frozen {
		l.frozen, l.thawedAt = frozen, now
		if frozen {
			l.signal((*child.Process).Freeze)
		} else {
			l.signal((*child.Process).Thaw)
		}
	}
	if !l.isAwake() {
		if limit := r.Values.Millis("evict-after-ms"); limit > 0 && now-l.awakeAt >= limit {
			r.evict(l)
		}
		return
	}
	l.awakeAt = now
	silence := now - max(l.gateway.LastUsed(), l.thawedAt)
	if l.connected && !l.stopping && !l.hung && silence > hungTime*time.Duration(r.Speed) {
		l.hung = true
		r.note("%s was killed, since it had closed its connections and stayed alive", l.name)
		l.signal((*child.Process).Kill)
	}
}

// demandProgress ends the wait for a program that gets nowhere. That is never a
// violation, since a busy machine looks the same.
func (r *run) demandProgress() {
	if starts := r.tap.NewestStarts; !r.hasRead && len(starts) > 0 && slices.Contains(r.inputs, starts[0].Topic) {
		r.giveUp(r.lives[0], "the program skips the input that is in %s when it starts; "+
			"expected it to start at the beginning, as with auto.offset.reset=earliest", starts[0].Topic)
	}
	if r.isOver() || len(r.ledger.behind()) == 0 && !r.isStarting() {
		return
	}
	idle, patience := r.idle(), r.patience()
	switch {
	case r.reference == nil || !r.hasRead:
		if idle >= patience {
			r.explainIdleness()
		}
	case idle >= lastingFaultTime && r.hasLastingFault() && !r.healed:
		r.endFaults()
	case idle >= patience/2 && r.revivedAt <= r.movedAt:
		r.revive()
	case idle < patience*3/2:
	case !r.healed:
		r.endFaults()
	default:
		r.stalled = fmt.Sprintf("after healing the program got no further for %v, even when restarted: %s",
			idle, r.ledger.lag())
	}
}

// revive restarts every instance, as a health check would. Some client libraries hang after a failover.
func (r *run) revive() {
	r.revivedAt = r.worked
	r.note("the instances were restarted, since the program had got no further for %v", r.idle())
	for _, w := range r.workers {
		r.env.Processes.Crash(w.machine.Name(), downTime, false)
	}
}

func (r *run) note(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf("at %.1fs ", r.env.World.Now().Seconds())+fmt.Sprintf(format, args...))
}

func (r *run) explainIdleness() {
	last, waited := r.lives[len(r.lives)-1], r.seconds("patience-seconds")
	if !r.hasRead && !last.connected {
		r.giveUp(last, "the program did not connect within %v; expected it to take its brokers from "+
			"{bootstrap} or ONCESIM_BOOTSTRAP, or to have the address of --listen", waited)
		return
	}
	r.giveUp(last, "the program got no further for %v: %s; expected it to read every --input, "+
		"without TLS or SASL, and to need no topic that no flag names%s", waited, r.ledger.lag(), r.sharingHint())
}

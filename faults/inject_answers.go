package faults

import (
	"slices"
	"time"

	"github.com/oncesim/oncesim/sim"
)

// An Alteration is a fault that is due to change a message.
type Alteration struct {
	Fault
	injector *Injector
	strike   *strike
	conn     *sim.Conn
}

// Alter lists the faults that are due at a client's message, before [Injector.Message]
// hears of it. One that is not marked [Alteration.Done] is due again at the next
// message of its API, since not every error suits every request.
func (in *Injector) Alter(c *sim.Conn, dir sim.Direction, key int16) (due []Alteration) {
	watch := in.byMessage[messageFor(key, dir)]
	if watch == nil || in.disarmed || in.isNode(c.Client.Machine()) {
		return nil
	}
	for _, s := range watch.strikes {
		if s.Fault.alters() && !s.triggered && s.due <= uint64(watch.seen+1) {
			s.Reason = "from then on, no client's message was one that Kafka could treat so"
			due = append(due, Alteration{Fault: s.Fault, injector: in, strike: s, conn: c})
		}
	}
	return due
}

// WillFailReply reports whether a reply of this API may yet be failed, for which its request must be kept.
func (in *Injector) WillFailReply(key int16) bool {
	watch := in.byMessage[messageFor(key, sim.Reply)]
	waits := func(s *strike) bool { return s.Fault.Kind == Fail && !s.triggered }
	return watch != nil && !in.disarmed && slices.ContainsFunc(watch.strikes, waits)
}

// Done records that the message was changed.
func (a Alteration) Done() {
	a.strike.triggered = true
	a.injector.fired(a.strike, a.conn.Server.Machine())
}

// KillServer ends the node that serves the message, straight after the event in hand.
func (a Alteration) KillServer() {
	in, node := a.injector, []*sim.Machine{a.conn.Server.Machine()}
	in.later(0, func() {
		in.cluster.Crashing(node)
		in.hold(a.strike, a.For, in.cluster.KeepDown(node[0])).keepsDown = node[0]
		node[0].Kill()
	})
}

func (in *Injector) freezeMetadata(s *strike, targets []*sim.Machine) error {
	in.fired(s, targets...)
	for _, m := range targets {
		in.hold(s, s.Fault.For, func() {}).keepsStale = m
	}
	return nil
}

// StaleSince returns the time from which a node must hide changes of the metadata, if it must.
func (in *Injector) StaleSince(node *sim.Machine) (since time.Duration, stale bool) {
	for _, e := range in.effects {
		if e.keepsStale == node {
			return e.strike.Start, true
		}
	}
	return 0, false
}

package faults

import "math"

// never is the occurrence at which a fault is due while the line above it has not struck.
const never = math.MaxUint64

// occurrences is how often the trigger of s has happened so far.
func (in *Injector) occurrences(s *strike) int {
	switch t := s.Fault.Trigger; {
	case t.OnCall():
		return in.calls[callWay{t.Kind, t.Name}]
	case t.Kind == OnRaft:
		return in.raftSeen(s)
	case t.onMessage():
		return in.byMessage[messageOf(t)].seen
	default:
		return in.probeHits[t.Name]
	}
}

// startCount lets a fault that begins with "then" count its trigger. It waits
// for the event in hand to end, so that two lines never strike one message.
func (in *Injector) startCount(s *strike) {
	in.world.After(0, func() { s.due = uint64(in.occurrences(s)) + s.Fault.Trigger.Count })
}

package faults

import "time"

// StopClock holds back the faults that are set for a time, and start has their
// times count from then. Call it before the world's first event.
func (in *Injector) StopClock() (start func()) {
	var timed []*strike
	for _, s := range in.strikes {
		if s.timer != nil {
			s.timer.Stop()
			timed = append(timed, s)
		}
	}
	return func() {
		for _, s := range timed {
			in.setTimer(s, in.world.Now()+s.Fault.Trigger.Time)
		}
	}
}

func (in *Injector) setTimer(s *strike, at time.Duration) {
	in.busyUntil = max(in.busyUntil, at)
	s.timer = in.world.At(at, func() {
		s.triggered = true
		in.attempt(s)
	})
}

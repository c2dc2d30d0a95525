package faults

// WontPause returns a function for the world's hook of that name.
func (in *Injector) WontPause() func() bool {
	builtin := Builtin()
	mayPause := func(s *strike) bool {
		trigger := s.Fault.Trigger
		inHook := trigger.Kind != AtTime && trigger.Kind != AtEvent && trigger.Time == 0
		if s.triggered || !inHook {
			return false
		}
		_, known := builtin.spec(s.Fault.Kind)
		return s.Fault.Kind == Pause || !known
	}
	// No strike before this one can pause any more.
	first := 0
	return func() bool {
		for first < len(in.strikes) && !mayPause(in.strikes[first]) {
			first++
		}
		return first == len(in.strikes) || in.disarmed
	}
}

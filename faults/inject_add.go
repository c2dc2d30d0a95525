package faults

// Add arms one more fault, before healing. Its time and count start from now,
// and its outcome follows those of the script.
func (in *Injector) Add(f Fault) {
	f.Trigger.Then = false
	switch t := &f.Trigger; t.Kind {
	case AtTime:
		t.Time += in.world.Now()
	case AtEvent:
		t.Count += in.world.Events()
	case OnProbe:
		t.Count += uint64(in.world.Probes()[t.Name])
	case OnCall, OnReturn:
		t.Count += uint64(in.calls[callWay{t.Kind, t.Name}])
	case OnRaft: // each has a count of its own
	case OnRequest, OnReply:
		if watch := in.byMessage[messageOf(*t)]; watch != nil {
			t.Count += uint64(watch.seen)
		}
	}
	in.arm(f)
}

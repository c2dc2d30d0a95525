package faults

import (
	"errors"
	"slices"
	"time"

	"github.com/oncesim/oncesim/sim"
)

// callWay is the calls to one service outside Kafka, or their returns.
type callWay struct {
	kind TriggerKind
	name string
}

// CallFate is what faults do to a call on one of its ways.
type CallFate struct {
	Hold  time.Duration
	Fails bool
}

// OnCall reports whether the trigger is a call to a service outside Kafka, or its return.
func (t Trigger) OnCall() bool { return t.Kind == OnCall || t.Kind == OnReturn }

func checkCallFail(f Fault) error {
	if f.Error != "" {
		return errors.New(`a call fails with no error of Kafka's; expected "fail", or "fail for TIME"`)
	}
	return nil
}

// Call hears that a client calls a service outside Kafka, or with [OnReturn] that the service has done
// its part. The client may be dead or frozen afterwards.
func (in *Injector) Call(client *sim.Machine, kind TriggerKind, name string) (fate CallFate) {
	way := callWay{kind, name}
	onWay := func(s *strike) bool { return s.Fault.Trigger.Kind == kind && s.Fault.Trigger.Name == name }
	fate.Fails = slices.ContainsFunc(in.effects, func(e *effect) bool {
		return e.strike.Fault.Kind == Fail && onWay(e.strike)
	})
	if in.disarmed {
		return fate
	}
	in.calls[way]++
	for _, s := range in.strikes {
		if !onWay(s) || s.due != uint64(in.calls[way]) {
			continue
		}
		switch s.Fault.Kind {
		case Hold:
			in.fired(s, client)
			fate.Hold = max(fate.Hold, s.Fault.For)
		case Fail:
			in.fired(s, client)
			fate.Fails = true
			if s.Fault.For > 0 {
				in.hold(s, s.Fault.For, func() {})
			}
		default:
			in.trigger(s, client)
		}
	}
	return fate
}

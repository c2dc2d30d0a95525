package guest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/bridge"
)

// ErrCallFailed is what a fault makes a call return, whether or not it took effect.
var ErrCallFailed = errors.New("the connection was lost (a fault of the simulation)")

// A Service is the test's fake of something outside Kafka. It returns the effects that it had.
type Service func() ([]model.Message, error)

// Outside runs service in the instance's process, at once and beyond the reach of faults.
func (in *Instance) Outside(service Service) error {
	return in.Do(func() { _ = in.serve(service) })
}

// Call has a named service run after a short way there, and returns after the way back.
// If ctx ends first, the call goes on without its caller.
func (in *Instance) Call(ctx context.Context, name string, service Service) error {
	answered := make(chan error, 1)
	err := in.Do(func() {
		if ctx.Err() == nil {
			in.send(name, service, answered)
		}
	})
	if err != nil {
		return err
	}
	select {
	case err := <-answered:
		return err
	case <-in.Context().Done():
		return bridge.ErrDead
	case <-ctx.Done():
	}
	// Time must pass in a loop that retries, and a frozen process notices nothing until it wakes.
	time.Sleep(time.Millisecond)
	_ = in.Do(func() {})
	return ctx.Err()
}

func (in *Instance) send(name string, service Service, answered chan<- error) {
	if !slices.Contains(in.run.app.Calls, name) {
		in.run.blameTest(fmt.Errorf("a call to %q; expected one of the application's Calls %q", name, in.run.app.Calls))
		return
	}
	failure := fmt.Errorf("%s: %w", name, ErrCallFailed)
	in.travel(faults.OnCall, name, func(lost bool) {
		if lost {
			answered <- failure
			return
		}
		err := in.serve(service)
		in.travel(faults.OnReturn, name, func(lost bool) {
			if lost {
				err = failure
			}
			answered <- err
		})
	})
}

// travel is one way of a call. It arrives only while the process is alive and awake.
func (in *Instance) travel(way faults.TriggerKind, name string, arrive func(lost bool)) {
	const least, spread = 200 * time.Microsecond, 3 * time.Millisecond
	h := in.process.Host()
	delay := least + time.Duration(h.Rand().Int64N(int64(spread)))
	h.Trace("call", "service", name, "returning", way == faults.OnReturn)
	fate := in.run.env.Runner.Call(in.process.Machine(), way, name)
	if in.process.Alive() {
		h.After(delay+fate.Hold, func() { arrive(fate.Fails) })
	}
}

// serve runs a service, and records its effects.
func (in *Instance) serve(service Service) error {
	r := in.run
	effects, err := service()
	for _, m := range effects {
		if !slices.Contains(r.app.Effects, m.Topic) {
			r.blameTest(fmt.Errorf("an effect has Topic %q; expected one of the application's Effects", m.Topic))
			continue
		}
		r.view.effects = append(r.view.effects, m)
		record := model.Record{Key: m.Key, Value: m.Value, Headers: m.Details.Headers, Timestamp: m.Details.Timestamp}
		r.env.World.Observe(fmt.Appendf(nil, "%q %q %q %q %d", m.Topic, m.Key, m.Value, record.Headers, record.Timestamp))
		r.env.Recorder.Done(r.env.Recorder.Now(), model.Op{
			Kind: model.Effect, Client: in.Client, Topic: m.Topic, Records: []model.Record{record},
		})
	}
	return err
}

func (a *Application) drawCallFaults(r *rand.Rand, v workload.Values) string {
	if len(a.Calls) == 0 || wantsNoFaults(v) {
		return "0"
	}
	return workload.Between(2, 6)(r, v)
}

// callFaults strikes on both sides of calls. Some outlast the sessions and leases that services usually have.
func (a *Application) callFaults(seed uint64, count int) (list []faults.Fault) {
	const long = 70 * time.Second
	this := faults.Target{Role: faults.This}
	choices := []faults.Fault{
		{Kind: faults.Fail}, {Kind: faults.Fail}, {Kind: faults.Fail},
		{Kind: faults.Fail, For: time.Second}, {Kind: faults.Fail, For: 8 * time.Second},
		{Kind: faults.Hold, For: 300 * time.Millisecond}, {Kind: faults.Hold, For: 12 * time.Second},
		{Kind: faults.Hold, For: long},
		{Kind: faults.Kill, Target: this, For: time.Second}, {Kind: faults.Kill, Target: this, For: 7 * time.Second},
		{Kind: faults.Pause, Target: this, For: 12 * time.Second}, {Kind: faults.Pause, Target: this, For: long},
		{Kind: faults.Pause, Target: this, For: long},
	}
	// A service may be called for each batch, for each record, or several times for each.
	records := max(len(a.Input), a.bursts())
	reaches := []int{8, a.bursts() / 2, a.bursts(), records, 3 * records}
	streams := sim.NewStreams(seed)
	for i := 0; i < count && len(a.Calls) > 0; i++ {
		r := streams.Rand("call fault " + strconv.Itoa(i))
		f := workload.Pick(r, choices)
		f.Trigger = faults.Trigger{
			Kind: workload.Pick(r, []faults.TriggerKind{faults.OnCall, faults.OnReturn}), Name: workload.Pick(r, a.Calls),
			Count: 1 + r.Uint64N(uint64(max(1, workload.Pick(r, reaches)))),
		}
		list = append(list, f)
		if f.Kind == faults.Hold && f.For > time.Second && r.IntN(2) == 0 {
			list = append(list, crashDuring(r, f.Trigger))
		}
	}
	return list
}

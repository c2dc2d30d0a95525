package scenarios

import (
	"io"
	"maps"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/internal/ballast"
	"github.com/oncesim/oncesim/scenarios/internal/guest"
	"github.com/oncesim/oncesim/scenarios/internal/trace"
)

func init() { guest.Runner = guestRunner{} }

// guestRunner runs a user's own application in place of a scenario.
type guestRunner struct{}

func prepareGuest(a *guest.Application, script *faults.Script) (plan, error) {
	p, err := prepareAs(guest.Prepare(script), a.Scenario())
	p.references = map[string]model.Reference{a.Name: a.Expect}
	return p, err
}

func (guestRunner) Generate(a *guest.Application, seed uint64, given ...faults.Setting) (*faults.Script, error) {
	p, err := prepareGuest(a, &faults.Script{Seed: seed, Settings: given})
	if err != nil {
		return nil, err
	}
	// The generator aims at transactions in a scenario that has this setting.
	values := maps.Clone(p.values)
	values["txn-timeout-ms"] = "unknown"
	p.script.Faults = append(faults.Generate(seed, profile(values)),
		guest.InstanceFaults(seed, values.Int("instance-faults"), values.Int("transactions"))...)
	return p.script, nil
}

func (guestRunner) Run(a *guest.Application, script *faults.Script, watching guest.Watching) (any, error) {
	p, err := prepareGuest(a, script)
	if err != nil {
		return nil, err
	}
	defer ballast.Hold()()
	Build() // reads a file the first time, which has no place in the bubble
	var result *Result
	if err := a.Bubble(p.script.Seed, func() (err error) {
		result, err = simulateGuest(a, p, watching)
		return err
	}); err != nil {
		return nil, err
	}
	return result, nil
}

func simulateGuest(a *guest.Application, p plan, watching guest.Watching) (*Result, error) {
	var run *guest.Run
	p.newWork = func(s *simulation) work {
		run = a.New(guest.Stage{
			World: s.world, Cluster: s.cluster, Injector: s.injector, Values: s.values,
			CheckFault: func(f faults.Fault) error { return checkFault(f, allProbes(), s.values.Int("nodes")) },
		})
		s.step, s.beforeHealing = run.Step, run.WhenSteered
		return run
	}
	s, timeline := newSimulation(p), trace.NewTimeline()
	if watching.Replay != "" {
		s.listeners = append(s.listeners, timeline.Listener())
	} else if watching.Trace != nil {
		text := trace.NewText(s.world, watching.Trace)
		s.listeners = append(s.listeners, text.Listener())
		defer text.Flush()
	}
	s.run(0)
	r, end := s.result(), s.world.Now()
	r.report = func(w io.Writer) error {
		return checker.WriteReport(w, r.History, &r.Result, r.forReport(a.Name, watching.Replay, timeline.Events(end, r.Outcomes)))
	}
	return r, run.Close()
}

package apptest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/internal/bubbled"
	"github.com/oncesim/oncesim/scenarios/internal/guest"
)

var (
	topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)
	callName  = regexp.MustCompile(`^[a-z][a-z0-9._-]{0,63}$`)
)

// application checks the App, and puts it in the simulator's terms.
func (app App) application() (*guest.Application, error) {
	if app.Main == nil {
		return nil, errors.New("an App needs Main")
	}
	a := &guest.Application{
		Input: messages(app.Input), Calls: app.Calls, Done: app.Done,
		Main: func(ctx context.Context, life *guest.Instance) error {
			log := bubbled.Lines(life.Client)
			return app.Main(ctx, &Instance{Name: life.Name, Brokers: life.Brokers, Log: log, life: life})
		},
	}
	if app.Steer != nil {
		a.Steer = func(r *guest.Run) { app.Steer(&Cluster{r}) }
	}
	if app.Compare != nil {
		a.Compare = func(m model.Message) model.Message { return message(app.Compare(record(m))) }
	}
	if app.Invariant != nil {
		a.Invariant = func(contents guest.Contents) error { return app.Invariant(Topics{a, contents}) }
	}
	for _, step := range []func(*guest.Application) error{app.addStages, app.addRules, checkNames, tryExpect} {
		if err := step(a); err != nil {
			return nil, err
		}
	}
	return a, a.CheckInput()
}

func (app App) addStages(a *guest.Application) error {
	for i, r := range app.Input {
		if r.Topic == "" {
			return fmt.Errorf("an input record needs a Topic, but Input[%d] has none", i)
		}
		a.Topics = guest.Union(a.Topics, []string{r.Topic})
	}
	fed := a.Topics
	only := Stage{app.Group, fed, app.Outputs, app.Effects, app.Expect, app.ExpectWithState}
	stages := app.Stages
	switch {
	case len(stages) == 0:
		stages = []Stage{only}
	case only.Group != "" || only.expects() || len(only.Outputs)+len(only.Effects) > 0:
		return errors.New("an App with Stages has Group, Outputs, Effects and Expect in those, and not beside them")
	}
	for _, s := range stages {
		a.Topics, a.Effects = guest.Union(a.Topics, s.Outputs), guest.Union(a.Effects, s.Effects)
		a.Stages = append(a.Stages, s.inGuestTerms())
	}
	for i, s := range stages {
		name := "an App"
		if len(app.Stages) > 0 {
			name = fmt.Sprintf("Stages[%d]", i)
		}
		if err := app.checkStage(s, fed, a.Topics); err != nil {
			return fmt.Errorf("%s %w", name, err)
		}
	}
	return nil
}

func (s Stage) expects() bool { return s.Expect != nil || s.ExpectWithState != nil }

func (app App) checkStage(s Stage, fed, topics []string) error {
	switch {
	case s.Expect != nil && s.ExpectWithState != nil, !s.expects() && app.Invariant == nil:
		return errors.New("needs either Expect or ExpectWithState, or else an Invariant")
	case s.expects() && len(s.Outputs)+len(s.Effects) == 0:
		return errors.New("needs Outputs or Effects for its expected results")
	case len(s.Inputs) == 0 && (s.expects() || s.Group != ""):
		return errors.New("needs input for its Group or Expect; without any, use Invariant and Done")
	case !s.expects() && s.Group == "" && app.Done == nil:
		return errors.New("needs Done, since neither a Group nor Expect tells when its work is done")
	}
	for _, input := range s.Inputs {
		if !slices.Contains(topics, input) {
			return fmt.Errorf("reads %q, which is neither a topic of Input nor an output", input)
		}
	}
	for _, output := range s.Outputs {
		if slices.Contains(fed, output) {
			return fmt.Errorf("needs for each output a name of its own, but found %q in Input too", output)
		}
	}
	return nil
}

func (s Stage) inGuestTerms() guest.Stage {
	stage := guest.Stage{
		Group: s.Group, Inputs: guest.Union(nil, s.Inputs), Outputs: guest.Union(nil, slices.Concat(s.Outputs, s.Effects)),
		Stateless: s.ExpectWithState == nil,
	}
	if !s.expects() {
		return stage
	}
	stage.Expect = func() func(model.Message) []model.Message {
		expect := s.Expect
		if expect == nil {
			expect = s.ExpectWithState()
		}
		return func(in model.Message) []model.Message { return messages(expect(record(in))) }
	}
	return stage
}

func (app App) addRules(a *guest.Application) error {
	a.Rules = map[string]guest.Rule{}
	for _, stage := range a.Stages {
		for _, output := range stage.Outputs {
			rule := app.Rules[output]
			a.Rules[output] = guest.Rule{
				AtLeastOnce: app.AtLeastOnce || rule&AtLeastOnce != 0, AnyOrder: app.AnyOrder || rule&AnyOrder != 0,
				Timestamps: rule&Timestamps != 0, Unchecked: rule&Unchecked != 0,
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(app.Rules)) {
		if _, known := a.Rules[name]; !known {
			return fmt.Errorf("there is a rule for %q, which is in neither Outputs nor Effects", name)
		}
	}
	checked := func(rule guest.Rule) bool { return !rule.Unchecked }
	if app.Invariant == nil && !slices.ContainsFunc(slices.Collect(maps.Values(a.Rules)), checked) {
		return errors.New("an App whose outputs are all Unchecked needs an Invariant")
	}
	return nil
}

func checkNames(a *guest.Application) error {
	for _, topic := range a.Topics {
		if !topicName.MatchString(topic) {
			return fmt.Errorf("expected a topic name of 1 to 249 letters, digits, dots, dashes and underscores, found %q", topic)
		}
	}
	for _, name := range a.Effects {
		if name == "" || slices.Contains(a.Topics, name) {
			return fmt.Errorf("each input topic, output and effect needs a name of its own, but found %q", name)
		}
	}
	for _, name := range a.Calls {
		if !callName.MatchString(name) {
			return fmt.Errorf("expected in Calls up to 64 lower-case letters, digits, dots, dashes and underscores, "+
				"starting with a letter, found %q", name)
		}
	}
	return nil
}

// tryExpect finds a misspelt topic now, which would otherwise look like lost output.
func tryExpect(a *guest.Application) (err error) {
	for _, stage := range a.Stages {
		if stage.Expect == nil {
			continue
		}
		results := stage.Results()
		for i, in := range a.Input {
			if !slices.Contains(stage.Inputs, in.Topic) {
				continue
			}
			if _, misspelt := results(in); misspelt != nil {
				err = cmp.Or(err, fmt.Errorf("the expected result of Input[%d] %w", i, misspelt))
			}
		}
	}
	return err
}

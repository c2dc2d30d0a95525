// Package apptest tests your own Kafka application against a simulated cluster,
// under faults and in virtual time. The application needs no change beyond
// taking its brokers and its dialer from outside: oncesim watches the wire.
//
// Run the tests with "oncesim test", under which a seed replays exactly, or
// with "go test -tags synctests", under which it fixes the faults but not the
// order of goroutines. docs/applications.md has a tutorial.
//
// The package may import anything of ours.
package apptest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/internal/guest"
)

// App is an application that consumes, transforms and produces, and what it should do.
type App struct {
	// Main runs one instance until ctx ends, which it does when the instance
	// crashes and when the work is done. If Main returns earlier, with or without
	// an error, it is started again, as under a supervisor.
	Main func(ctx context.Context, instance *Instance) error
	// Group is the consumer group under which it commits its input offsets.
	Group string

	// Input is fed to it over the run. Each record names its Topic. Records with
	// one key go to one partition, in order.
	Input []Record
	// Outputs are the topics that it writes, and Effects the kinds of thing that
	// it does outside Kafka, as reported through [Instance.Outside].
	Outputs, Effects []string

	// Expect gives the results of one input record. A result without a Topic is
	// expected in every one of Outputs and Effects.
	Expect func(in Record) []Record
	// ExpectWithState takes the place of Expect if results depend on earlier
	// input. It is called once for each input partition, and the function that
	// it returns is given that partition's records in order.
	ExpectWithState func() func(in Record) []Record
	// AtLeastOnce allows results to be repeated, though never lost. With
	// ExpectWithState a repeat changes later results, so each must follow from
	// a replay of its key's input, or the run is undecided.
	AtLeastOnce bool

	// Seeds is a range such as "1..50", the default. Each seed chooses a cluster
	// and its faults. ONCESIM_SEED or ONCESIM_SEEDS overrides it.
	Seeds string
	// Settings override what the seeds choose, each as KEY=VALUE.
	Settings []string
	// Script, if set, is the text of a script, which runs in place of the seeds.
	// ONCESIM_SCRIPT names a file that overrides both.
	Script string
	// Steer, if set, runs beside the instances and adds faults of its own.
	Steer func(*Cluster)

	// Reset, if set, is called before each run, to empty the test's own fakes.
	// One seed may be run many times.
	Reset func()
}

// Record is a record of a topic, or an effect of the kind that Topic names.
type Record struct {
	Topic      string
	Key, Value []byte
}

// Instance is one life of one process of the application.
type Instance struct {
	// Name is worker-1, worker-2 and so on. It stays the same across restarts, and
	// a zombie shares it with its replacement, so it suits a transactional id.
	Name string
	// Brokers are the addresses to bootstrap from.
	Brokers []string

	life *guest.Instance
}

// Dial is net.Dialer.DialContext on the simulated network.
func (in *Instance) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return in.life.Dial(ctx, network, address)
}

// Outside is a call from this instance to a service outside Kafka. service is
// the test's fake of it, and returns the effects that the call had, if any.
// Services run one at a time, so they need no locks, and must not block.
//
// A frozen instance's call waits. A crashed one's fails, and service is not run.
func (in *Instance) Outside(service func() []Record) error {
	return in.life.Outside(func() []model.Message { return messages(service()) })
}

func messages(records []Record) []model.Message {
	all := make([]model.Message, len(records))
	for i, r := range records {
		all[i] = model.Message{Topic: r.Topic, Key: r.Key, Value: r.Value}
	}
	return all
}

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// application checks the App, and puts it in the simulator's terms.
func (app App) application() (*guest.Application, error) {
	switch {
	case app.Main == nil || app.Group == "" || len(app.Input) == 0:
		return nil, errors.New("an App needs Main, Group and Input")
	case (app.Expect == nil) == (app.ExpectWithState == nil):
		return nil, errors.New("an App needs either Expect or ExpectWithState")
	case len(app.Outputs)+len(app.Effects) == 0:
		return nil, errors.New("an App needs Outputs or Effects")
	}
	a := &guest.Application{
		Application: model.Application{Name: app.Group, Group: app.Group, Outputs: slices.Concat(app.Outputs, app.Effects), Reference: "custom"},
		Input:       messages(app.Input),
		Expect:      app.reference,
		Main: func(ctx context.Context, life *guest.Instance) error {
			return app.Main(ctx, &Instance{Name: life.Name, Brokers: life.Brokers, life: life})
		},
	}
	if app.Expect != nil {
		a.Params = map[string]string{"state": "none"}
	}
	if app.AtLeastOnce {
		a.Guarantee = model.AtLeastOnce
	}
	if app.Steer != nil {
		a.Steer = func(r *guest.Run) { app.Steer(&Cluster{r}) }
	}
	for i, r := range app.Input {
		if r.Topic == "" {
			return nil, fmt.Errorf("an input record needs a Topic, but Input[%d] has none", i)
		}
		if !slices.Contains(a.Inputs, r.Topic) {
			a.Inputs = append(a.Inputs, r.Topic)
		}
	}
	a.Topics = slices.Concat(a.Inputs, app.Outputs)
	for _, topic := range a.Topics {
		if !topicName.MatchString(topic) {
			return nil, fmt.Errorf("expected a topic name of 1 to 249 letters, digits, dots, dashes and underscores, found %q", topic)
		}
	}
	names := slices.Concat(a.Topics, app.Effects)
	for i, name := range names {
		if name == "" || slices.Contains(names[:i], name) {
			return nil, fmt.Errorf("each input topic, output and effect needs a name of its own, but found %q", name)
		}
	}
	return a, cmp.Or(a.CheckInput(), app.tryExpect(a.Outputs))
}

func (app App) reference() func(model.Message) []model.Message {
	expect := app.Expect
	if expect == nil {
		expect = app.ExpectWithState()
	}
	return func(in model.Message) []model.Message {
		// The history must survive a function that changes its argument.
		return messages(expect(Record{in.Topic, slices.Clone(in.Key), slices.Clone(in.Value)}))
	}
}

// tryExpect finds a misspelt topic now, which would otherwise look like lost output.
func (app App) tryExpect(sinks []string) error {
	expect := app.reference()
	for i, in := range messages(app.Input) {
		for _, out := range expect(in) {
			if !slices.Contains(sinks, cmp.Or(out.Topic, sinks[0])) {
				return fmt.Errorf("the expected result of Input[%d] has Topic %q, which is in neither Outputs nor Effects", i, out.Topic)
			}
		}
	}
	return nil
}

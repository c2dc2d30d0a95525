package guest

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/oncesim/oncesim/model"
)

// Stage is one step from input to results.
type Stage struct {
	// Group is empty if the stage commits no offsets to Kafka.
	Group string
	// Outputs include its effects.
	Inputs, Outputs []string
	// Expect is nil if only the invariant judges the results.
	Expect    model.Reference
	Stateless bool
}

// Rule says how an output is compared with what is expected.
type Rule struct {
	AtLeastOnce, AnyOrder, Timestamps, Unchecked bool
}

// Results starts the stage's reference. Each result names its output, and one that the stage lacks is an error.
func (s *Stage) Results() func(model.Message) ([]model.Message, error) {
	expect := s.Expect()
	return func(in model.Message) (results []model.Message, err error) {
		for _, m := range expect(in) {
			topics := []string{m.Topic}
			if m.Topic == "" {
				topics = s.Outputs
			} else if !slices.Contains(s.Outputs, m.Topic) {
				return nil, fmt.Errorf("has Topic %q, which is in neither Outputs nor Effects", m.Topic)
			}
			for _, m.Topic = range topics {
				results = append(results, m)
			}
		}
		return results, nil
	}
}

// judging puts the stages in the checker's terms, for one run. There, an application has one guarantee and
// outputs of its own. So the outputs that have the same writers and the same rule make one application.
type judging struct {
	*Comparer
	applications []model.Application
	references   map[string]model.Reference
	// misspelt is the first expected result that has no output to go to.
	misspelt error
}

// A bundle is some outputs, and the stages that write them.
type bundle struct {
	writers []*Stage
	rule    Rule
	outputs []string
}

func (a *Application) newJudging() *judging {
	j := &judging{Comparer: a.NewComparer(), references: map[string]model.Reference{}}
	bundles := a.bundles()
	for i := range a.Stages {
		// A stage with no output of its own to check must still get through its input.
		alone := []*Stage{&a.Stages[i]}
		hasOwn := slices.ContainsFunc(bundles, func(b *bundle) bool { return slices.Equal(b.writers, alone) })
		if !hasOwn && len(a.Stages[i].Inputs) > 0 {
			bundles = append(bundles, &bundle{writers: alone})
		}
	}
	for _, b := range bundles {
		j.declare(b)
	}
	return j
}

func (a *Application) bundles() (bundles []*bundle) {
	for _, output := range slices.Concat(a.Topics, a.Effects) {
		var writers []*Stage
		for i := range a.Stages {
			if slices.Contains(a.Stages[i].Outputs, output) {
				writers = append(writers, &a.Stages[i])
			}
		}
		rule := a.Rules[output]
		unpredicted := slices.ContainsFunc(writers, func(s *Stage) bool { return s.Expect == nil })
		if len(writers) == 0 || rule.Unchecked || unpredicted {
			continue
		}
		i := slices.IndexFunc(bundles, func(b *bundle) bool { return b.rule == rule && slices.Equal(b.writers, writers) })
		if i < 0 {
			i = len(bundles)
			bundles = append(bundles, &bundle{writers: writers, rule: rule})
		}
		bundles[i].outputs = append(bundles[i].outputs, output)
	}
	return bundles
}

func (j *judging) declare(b *bundle) {
	app := model.Application{
		Outputs: b.outputs, Reference: "custom", Params: map[string]string{"state": "none"},
		Order: model.KeyOrder, Compared: j.Actual, LooseSteps: true,
	}
	for _, stage := range b.writers {
		app.Inputs = Union(app.Inputs, stage.Inputs)
		if !stage.Stateless && len(b.outputs) > 0 {
			app.Params = nil
		}
	}
	if len(b.writers) == 1 {
		app.Group = b.writers[0].Group
	}
	app.Opaque = app.Group == ""
	if b.rule.AtLeastOnce {
		app.Guarantee = model.AtLeastOnce
	}
	if b.rule.AnyOrder {
		app.Order = model.AnyOrder
	}
	app.Name = cmp.Or(app.Group, strings.Join(app.Inputs, ", "))
	for j.references[app.Name] != nil {
		app.Name += " to " + cmp.Or(strings.Join(b.outputs, ", "), "elsewhere")
	}
	j.applications = append(j.applications, app)
	j.references[app.Name] = func() func(model.Message) []model.Message { return j.startReference(b) }
}

func (j *judging) startReference(b *bundle) func(model.Message) []model.Message {
	if len(b.outputs) == 0 {
		return func(model.Message) []model.Message { return nil }
	}
	var stages []func(model.Message) ([]model.Message, error)
	for _, stage := range b.writers {
		stages = append(stages, stage.Results())
	}
	return func(in model.Message) (expected []model.Message) {
		for i, stage := range b.writers {
			if !slices.Contains(stage.Inputs, in.Topic) {
				continue
			}
			results, err := stages[i](in)
			if err != nil && j.misspelt == nil {
				j.misspelt = fmt.Errorf("the expected result of a record of %s %w", in.Topic, err)
			}
			for _, m := range results {
				if slices.Contains(b.outputs, m.Topic) {
					expected = append(expected, j.Expected(m))
				}
			}
		}
		return expected
	}
}

// Union returns the names of a, and then those of b that it lacks.
func Union(a, b []string) []string {
	a = slices.Clone(a)
	for _, name := range b {
		if !slices.Contains(a, name) {
			a = append(a, name)
		}
	}
	return a
}

// A Comparer writes all that counts of a result into its key and value, which is what the checker compares.
type Comparer struct {
	app *Application
	// headers has, for each output, the names that some expected result has. Other headers do not count.
	headers map[[2]string]bool
}

// NewComparer must be given the expected results before the actual ones.
func (a *Application) NewComparer() *Comparer { return &Comparer{a, map[[2]string]bool{}} }

// Expected reduces a result that should be put out.
func (c *Comparer) Expected(m model.Message) model.Message {
	m = c.reduce(m)
	for _, h := range m.Details.Headers {
		c.headers[[2]string{m.Topic, h.Key}] = true
	}
	return c.flatten(m)
}

// Actual reduces a result that was put out.
func (c *Comparer) Actual(m model.Message) model.Message { return c.flatten(c.reduce(m)) }

func (c *Comparer) reduce(m model.Message) model.Message {
	if c.app.Compare == nil {
		return m
	}
	reduced := c.app.Compare(m)
	reduced.Topic = m.Topic
	return reduced
}

func (c *Comparer) flatten(m model.Message) model.Message {
	byName := func(a, b model.RecordHeader) int { return cmp.Compare(a.Key, b.Key) }
	var rest []byte
	for _, h := range slices.SortedStableFunc(slices.Values(m.Details.Headers), byName) {
		if c.headers[[2]string{m.Topic, h.Key}] {
			rest = fmt.Appendf(rest, " [%s: %s]", h.Key, h.Value)
		}
	}
	if c.app.Rules[m.Topic].Timestamps {
		rest = fmt.Appendf(rest, " [at %d]", m.Details.Timestamp)
	}
	flat := model.Message{Topic: m.Topic, Key: m.Key, Value: m.Value}
	switch {
	case rest != nil && m.Value == nil:
		flat.Value = append([]byte("(null)"), rest...)
	case rest != nil:
		flat.Value = append(bytes.Clone(m.Value), rest...)
	}
	return flat
}

// missing counts the results that the input so far gives, and that are not there yet.
func (j *judging) missing(contents Contents) (missing int) {
	for _, app := range j.applications {
		identify := model.Message.Digest
		if app.Guarantee == model.AtLeastOnce && app.Params == nil {
			// With state, a repeat changes later values.
			identify = func(m model.Message) model.Digest { return model.Message{Topic: m.Topic, Key: m.Key}.Digest() }
		}
		due := map[model.Digest]int{}
		for _, topic := range app.Inputs {
			var expect func(model.Message) []model.Message
			for i, in := range contents[topic] {
				if i == 0 || in.Details.Partition != contents[topic][i-1].Details.Partition {
					expect = j.references[app.Name]()
				}
				for _, m := range expect(in) {
					due[identify(m)]++
				}
			}
		}
		for _, output := range app.Outputs {
			for _, m := range contents[output] {
				due[identify(j.Actual(m))]--
			}
		}
		for _, n := range due {
			missing += max(n, 0)
		}
	}
	return missing
}

// demandAtomicSteps holds each stage that keeps all that it does in transactions to the exactly-once model too.
// That finds a result in the wrong transaction without waiting for a crash there.
func (r *Run) demandAtomicSteps() {
	unchecked := func(topic string) bool { return r.app.Rules[topic].Unchecked }
	if len(r.tap.Created()) > 0 || slices.ContainsFunc(r.app.Topics, unchecked) {
		return // results may wait there as state, and come in a later step
	}
	r.env.Recorder.Amend(func(h *model.History) {
		for i := range h.Header.Applications {
			app := &h.Header.Applications[i]
			writes := func(op *model.Op) bool { return op.Kind == model.Send && slices.Contains(app.Outputs, op.Topic) }
			plain := func(op *model.Op) bool {
				return op.Txn == 0 && (writes(op) || op.Kind == model.CommitOffsets && op.Group == app.Group)
			}
			app.LooseSteps = !slices.ContainsFunc(h.Ops, writes) || slices.ContainsFunc(h.Ops, plain)
		}
	})
}

package checker

import (
	"cmp"
	"slices"
	"strings"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/search"
	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/model"
)

const promiseExactlyOnce = "The application behaves like one processor that never fails: " +
	"each step consumes the next input and puts out exactly its results."

// checkExactlyOnce runs the exactly-once model on each application.
func checkExactlyOnce(c *check) {
	for _, a := range c.Apps {
		switch {
		case a.Opaque || a.LooseSteps || a.Guarantee == model.AtLeastOnce:
		case a.Doubt != "":
			c.Undecided("application %q cannot be judged: %s", a.Name, a.Doubt)
		default:
			for _, p := range c.processors(a) {
				c.Linearize(p.search())
			}
		}
	}
}

// A processor is the model of those inputs that some chain of steps ties
// together. Others are independent of them, and are searched apart.
type processor struct {
	app    *facts.App
	inputs []*facts.Input
	model  model.Processor
	events []*Operation
}

// A move is the input of an event: a step, or else a fetch of the offsets.
type move struct {
	step    *facts.Step
	cursors []model.Cursor
	output  model.Digest
}

func moveOf(e *Operation) *move { return e.Input.(*move) }

func (c *check) processors(a *facts.App) []*processor {
	processors, of := connect(a)
	index := map[*facts.Input]int{}
	for _, p := range processors {
		for i, in := range p.inputs {
			index[in] = i
			p.model = append(p.model, c.modelInput(in))
		}
	}
	committedOffsets := certainOffsets(a)
	// Output without offsets is illegal in any state. It goes where its
	// client's last step went.
	if len(processors) == 0 {
		processors = []*processor{{app: a}}
	}
	latest := map[*facts.Client]*processor{}
	for _, s := range a.Steps {
		p, m := cmp.Or(latest[s.Client], processors[0]), &move{step: s}
		for _, to := range s.Offsets {
			after := int64(-1)
			if i, _ := slices.BinarySearch(committedOffsets[to.Input], to.Offset); i > 0 {
				after = committedOffsets[to.Input][i-1]
			}
			p = of[to.Input]
			m.cursors = append(m.cursors, model.Cursor{Input: index[to.Input], Offset: to.Offset, After: after})
		}
		for _, o := range s.Effective() {
			m.output += o.Digest()
		}
		latest[s.Client] = p
		p.events = append(p.events, &Operation{
			Op: s.Op(), Input: m, Call: s.Call, Return: s.Return, Optional: !s.Certain,
		})
	}
	for _, op := range c.Ops {
		if op.Kind != model.FetchOffsets || op.Outcome != model.OK || op.Group != a.Group || !c.Strict && !op.Final {
			continue
		}
		for _, at := range op.Offsets {
			in := a.InputAt[facts.PartitionID{Topic: at.Topic, Index: at.Partition}]
			if in == nil {
				continue
			}
			p := of[in]
			if n := len(p.events); n == 0 || p.events[n-1].Op != op {
				p.events = append(p.events, &Operation{Op: op, Input: &move{}, Call: op.Call, Return: op.Return})
			}
			m := moveOf(p.events[len(p.events)-1])
			m.cursors = append(m.cursors, model.Cursor{Input: index[in], Offset: at.Offset})
		}
	}
	return processors
}

// connect groups the inputs that share a step.
func connect(a *facts.App) ([]*processor, map[*facts.Input]*processor) {
	var processors []*processor
	of := map[*facts.Input]*processor{}
	for _, in := range a.Sources {
		of[in] = &processor{app: a, inputs: []*facts.Input{in}}
		processors = append(processors, of[in])
	}
	for _, s := range a.Steps {
		for _, to := range s.Offsets {
			if p, other := of[s.Offsets[0].Input], of[to.Input]; p != other {
				for _, in := range other.inputs {
					of[in] = p
				}
				p.inputs, other.inputs = append(p.inputs, other.inputs...), nil
			}
		}
	}
	return slices.DeleteFunc(processors, func(p *processor) bool { return len(p.inputs) == 0 }), of
}

// modelInput leaves effects out: they are no part of any atomic step.
func (c *check) modelInput(in *facts.Input) *model.Input {
	m := &model.Input{}
	for _, r := range in.Records {
		var results model.Digest
		for _, result := range r.Results {
			if c.Effects[result.Topic] == nil {
				results += result.Digest()
			}
		}
		m.Add(r.Slot.Offset, results)
	}
	return m
}

func certainOffsets(a *facts.App) map[*facts.Input][]int64 {
	offsets := map[*facts.Input][]int64{}
	for _, s := range a.Steps {
		for _, to := range s.Offsets {
			if s.Certain {
				offsets[to.Input] = append(offsets[to.Input], to.Offset)
			}
		}
	}
	for _, in := range a.Sources {
		slices.Sort(offsets[in])
	}
	return offsets
}

func (p *processor) search() *Search {
	return &Search{
		Subject: "application " + show.Bytes([]byte(p.app.Name)), Promise: promiseExactlyOnce, Events: p.events,
		Init: slices.Repeat([]int64{-1}, len(p.inputs)), Known: search.Always,
		Equal: func(a, b any) bool { return slices.Equal(a.([]int64), b.([]int64)) },
		Step: func(state any, e *Operation) (any, bool) {
			m := moveOf(e)
			if m.step == nil {
				return state, p.model.Fetch(state.([]int64), m.cursors)
			}
			return p.model.Process(state.([]int64), m.cursors, m.output)
		},
		Obsolete: func(state any, e *Operation) bool {
			offsets, cursors := state.([]int64), moveOf(e).cursors
			passed := func(c model.Cursor) bool { return c.Offset < offsets[c.Input] }
			return slices.ContainsFunc(cursors, passed) || p.model.Fetch(offsets, cursors)
		},
		Explain: func(state any, done []*Operation, e *Operation) (Finding, bool) {
			return p.explain(state.([]int64), done, e)
		},
		ShowState: func(state any) string {
			var places []string
			for i, offset := range state.([]int64) {
				places = append(places, p.place(i, offset))
			}
			return "offsets: " + strings.Join(places, ", ")
		},
		ShowEvent: p.showEvent,
	}
}

func (p *processor) place(input int, offset int64) string {
	return show.Place(p.inputs[input].Partition.At(offset))
}
